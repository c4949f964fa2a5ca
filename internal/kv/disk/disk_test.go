package disk

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/raft/wal"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func attach(t *testing.T, dir, node string) (*Store, error) {
	log := must.Get(wal.Open(wal.Options{Dir: t.TempDir(), Logger: slog.Default(), Fatal: func(error) {}}))
	s := New()
	t.Cleanup(func() { must.OK(t, errors.Join(s.Close(), log.Close())) })
	return s, s.Attach(group.AnnexHost{Dir: filepath.Join(dir, "maps"), NodeID: node, Logger: slog.Default(), Log: log})
}

func open(t *testing.T) *Store {
	s, err := attach(t, t.TempDir(), "n1")
	must.OK(t, err)
	return s
}

func slots(numbers ...int) (set *command.SlotSet) {
	set = new(command.SlotSet)
	for _, slot := range numbers {
		set.Add(slot)
	}
	return set
}

func keyOn(slot int) string {
	return string(binary.BigEndian.AppendUint64(nil, command.FirstOrder(slot)))
}

func hold(t *testing.T, s *Store, id group.ID, claim *Claim) *Claim {
	must.OK(t, s.Hold(id, bytes.NewReader(claim.Encode())))
	return claim
}

// fill gives slots 1 to 3 of a claim's spaces a value.
func fill(t *testing.T, s *Store, id group.ID, claim *Claim, value string) error {
	return s.Write(t.Context(), id, claim, func(w table.Writer) {
		for _, space := range claim.Spaces {
			for slot := 1; slot <= 3; slot++ {
				if claim.Slots.Has(slot) {
					w.Set(space, keyOn(slot), []byte(value))
				}
			}
		}
	})
}

func want(t *testing.T, rows table.Rows, space table.Space, want string) {
	t.Helper()
	var got []string
	for key, value := range rows.Range(space, "", "\xff\xff", false) {
		got = append(got, fmt.Sprint(table.RowSlot(key), string(value[:min(len(value), 8)])))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("the rows are %v, not %s", got, want)
	}
}

func sweep(t *testing.T, s *Store) { must.OK(t, s.write(t.Context(), (*writer).sweep)) }

func TestTheHalvesOfASplitWriteOnlyOnceTheParentHasLetGo(t *testing.T) {
	s, spaces := open(t), []table.Space{7}
	whole := hold(t, s, 1, s.Claim(spaces, nil))
	must.OK(t, fill(t, s, 1, whole, "old"))
	child := hold(t, s, 2, s.Claim(spaces, slots(2)))
	if err := fill(t, s, 2, child, "early"); !errors.Is(err, ErrNotNow) {
		t.Errorf("the child wrote what the parent would replay over: %v", err)
	}
	hold(t, s, 1, s.Claim(spaces, slots(1, 3)))
	must.OK(t, fill(t, s, 2, child, "new"))
	must.OK(t, s.Hold(2, nil))
	if err := fill(t, s, 1, whole, "late"); !errors.Is(err, ErrNotNow) {
		t.Errorf("an earlier snapshot was flushed: %v", err)
	}
	before := s.Pin()
	sweep(t, s)
	want(t, s, 7, "1old 3old")
	want(t, before, 7, "1old 2new 3old")
}

func TestASnapshotTakesItsRowsAlongAsTheyWere(t *testing.T) {
	from, to := open(t), open(t)
	must.OK(t, fill(t, from, 1, hold(t, from, 1, from.Claim([]table.Space{7, 8}, nil)), "sent....."+strings.Repeat("x", api.MaxValue)))
	claim, send := hold(t, from, 1, from.Claim([]table.Space{7, 8}, slots(1, 3))), from.Export()
	must.OK(t, fill(t, from, 1, claim, "later"))
	var stream bytes.Buffer
	must.OK(t, send(&stream, bytes.NewReader(append(claim.Encode(), "state"...))))
	must.OK(t, fill(t, to, 1, hold(t, to, 1, to.Claim([]table.Space{7}, nil)), "own"))

	_, done, err := to.Import(1, bufio.NewReader(bytes.NewReader(stream.Bytes()[:stream.Len()/2])))
	if done(); err == nil {
		t.Error("half a stream passed")
	}
	state, done, err := to.Import(1, bufio.NewReader(&stream))
	must.OK(t, err)
	stored := must.Get(io.ReadAll(state))
	sweep(t, to)
	must.OK(t, to.Hold(1, bytes.NewReader(stored)))
	sweep(t, to)
	want(t, to, 7, "1own 2own 3own") // the old state may still be read
	done()
	sweep(t, to)
	want(t, to, 7, "")

	rest := bufio.NewReader(bytes.NewReader(stored))
	spaces := must.Get(ReadClaim(rest)).Spaces
	for _, space := range spaces {
		want(t, to, space, "1sent.... 3sent....")
	}
	if to.spaceAfter(1) != spaces[0] || to.spaceAfter(0) != spaces[1] || to.spaceAfter(spaces[0])+to.spaceAfter(spaces[1]) != 0 {
		t.Error("the rows of the broken stream are still there")
	}
	if state := string(must.Get(io.ReadAll(rest))); state != "state" {
		t.Errorf("the state is %q", state)
	}
}

func TestARangeHasItsStartAndNotItsEndEitherWay(t *testing.T) {
	s := open(t)
	must.OK(t, s.write(t.Context(), func(w *writer) {
		for _, key := range []string{"a", "b", "b\x00", "c", "ca", "d"} {
			w.Set(5, key, nil)
			w.Set(7, key, nil)
			w.Set(9, key, nil)
		}
	}))
	for ends, want := range map[[2]string]string{{"b", "ca"}: "b b\x00 c", {"", "\xff"}: "a b b\x00 c ca d", {"c", "c\xff"}: "c ca", {"c", "c"}: "", {"d", "a"}: ""} {
		for _, backward := range []bool{false, true} {
			var got []string
			for key := range s.Range(7, ends[0], ends[1], backward) {
				got = append(got, key)
			}
			if backward {
				slices.Reverse(got)
			}
			if strings.Join(got, " ") != want {
				t.Errorf("%q, backward %v: got %q", ends, backward, got)
			}
		}
	}
}

func TestAFolderThatCannotBeTrustedIsRefused(t *testing.T) {
	dir := t.TempDir()
	s, _ := attach(t, dir, "n1")
	must.OK(t, s.write(t.Context(), func(w *writer) {
		for i := range 5000 {
			w.Set(7, fmt.Sprint(i), []byte(rand.Text()))
		}
	}))
	must.OK(t, s.Close())
	other, err := attach(t, dir, "n2")
	if must.OK(t, other.Close()); !errors.Is(err, wal.ErrDamaged) {
		t.Errorf("another node's folder: %v", err)
	}

	path := must.Get(filepath.Glob(filepath.Join(dir, "maps", "rows", "*.sst")))[0]
	data := must.Get(os.ReadFile(path))
	data[len(data)/2] ^= 1
	must.OK(t, os.WriteFile(path, data, 0o600))
	s, err = attach(t, dir, "n1")
	must.OK(t, err)
	if s.scrub(s.dbs[1]); !errors.Is(s.host.Log.Err(), wal.ErrDamaged) {
		t.Errorf("a damaged block: %v", s.host.Log.Err())
	}
}
