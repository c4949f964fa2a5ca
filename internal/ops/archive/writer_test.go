package archive_test

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/base/keyid"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/archive"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/node"
)

const oneShard = "cluster: {shards: 1}\n"

func noGaps(t *testing.T, status api.ArchiveStatus) {
	t.Helper()
	if slices.ContainsFunc(status.Shards, func(s api.ArchiveShard) bool { return s.Gaps > 0 }) {
		t.Fatalf("there is a gap: %+v", status.Shards)
	}
}

func TestEveryMomentSurvivesNewLeadersRestartsAndSplits(t *testing.T) {
	s := start(t, newPlace(t), 3, oneShard+"maps: {cold: {storage: disk}}")
	followed, positions, err := restore(s.place.open(key), time.Time{})
	must.OK(t, err)

	var moments []moment
	work := func() {
		s.write("warm", 20, 100, 40)
		s.write("cold", 20, 100, 40)
		moments = append(moments, s.moment())
	}
	work()
	s.place.losesAnswer.Store(true)
	work()

	// The next leader has to send what this one could not.
	s.place.down.Store(true)
	work()
	lost := s.Leader("warm", "k1")
	lost.Kill()
	s.place.down.Store(false)
	work()
	lost.Restart()
	s.Settle()

	s.resize(3)
	work()
	s.await(api.ArchiveWriting)
	for _, n := range s.Nodes() {
		n.Stop()
		work()
		n.Restart()
	}
	s.verify(moments...)
	noGaps(t, s.status())

	a := s.place.open(key)
	var tails []*archive.Source
	for _, at := range positions {
		tails = append(tails, a.Tail(at))
	}
	if ends, err := followed.replay(t.Context(), tails); err != nil || len(ends) != 3 || !maps.Equal(followed, s.model) {
		t.Errorf("a tail from the start found %d shards and %d of %d entries: %v", len(ends), len(followed), len(s.model), err)
	}
	if report := must.Get(a.Check(t.Context())); len(report.Damage)+len(report.Gaps) > 0 || report.Earliest.After(moments[0].at) {
		t.Errorf("%+v", report)
	}
	if f := s.finding(); f.Level != api.Fine {
		t.Errorf("%+v", f)
	}
}

func TestMapsOnDiskGoWholeOnlyOnceAndPruningKeepsWhatIsNeeded(t *testing.T) {
	const definitions = oneShard + "maps: {cold: {storage: disk}, later: {%s}}"
	p := newPlace(t)
	s := start(t, p, 1, strings.Replace(definitions, "%s", "", 1))
	s.write("cold", 1000, 100_000, 200)
	s.write("later", 10, 10, 20)
	wholes := func() []string { return p.files("--000000_0000_0000") }
	for !slices.ContainsFunc(wholes(), func(name string) bool { return must.Get(os.Stat(filepath.Join(p.dir, name))).Size() > 50_000 }) {
		s.snapshot()
	}
	whole, first := slices.Max(wholes()), s.moment()

	var moments []moment
	day := func() {
		for range 2 {
			s.write("cold", 10, 20, 20)
			s.write("later", 3, 10, 20)
			s.write("warm", 3, 10, 20)
			moments = append(moments, s.moment())
		}
		s.snapshot()
	}
	day()
	s.resize(2)
	moments = append(moments, s.moment())
	s.verify(moments...)
	must.Get(s.Reload(settings(p, strings.Replace(definitions, "%s", "storage: disk", 1))))
	for range 4 {
		day()
		s.verify(moments[len(moments)-2:]...)
	}

	// Two days back is the middle of the day before the last, which needs the snapshot from its start.
	gridtest.Eventually(t, "pruning", func() bool { return len(p.files("/snapshots/")) == 2*3 })
	s.verify(moments[len(moments)-4:]...)
	if now := wholes(); slices.Max(now) != whole {
		t.Errorf("%s should serve both shards, and there are %v", whole, now)
	}
	if _, _, err := restore(p.open(key), first.at); !errors.As(err, new(*archive.Unreachable)) {
		t.Errorf("a pruned time gave %v", err)
	}
	if report := must.Get(p.open(key).Check(t.Context())); len(report.Damage) > 0 {
		t.Errorf("%+v", report)
	}

	// A map that leaves the disk must not come back from an old part.
	must.Get(s.Reload(settings(p, strings.Replace(definitions, "%s", "", 1))))
	day()
	s.verify()
	gridtest.Eventually(t, "the old parts to go", func() bool {
		s.snapshot()
		return !slices.Contains(wholes(), whole)
	})
	s.verify()

	// Changes that cannot be read back are not left out.
	before := p.files("/log/")
	s.write("cold", 10, 20, 20)
	s.await(api.ArchiveWriting)
	for _, name := range p.files("/log/") {
		if !slices.Contains(before, name) {
			must.OK(t, os.Truncate(filepath.Join(p.dir, name), 40))
		}
	}
	s.snapshot()
	s.verify()
}

func TestAnOutageBlocksNoWriteAndLeavesAGapOnlyPastTheBacklog(t *testing.T) {
	s := start(t, newPlace(t), 1, oneShard)
	s.place.down.Store(true)
	s.write("m", 10, 10, 20)
	short := s.moment()
	s.await(api.ArchiveFailing)
	s.advance(time.Minute)
	if shard, f := s.status().Shards[0], s.finding(); shard.LagSeconds < 60 || f.Level != api.Problem || !strings.Contains(f.Detail, errDown.Error()) {
		t.Errorf("%+v\n%+v", shard, f)
	}
	s.place.down.Store(false)
	s.advance(time.Minute)
	s.verify(short)
	noGaps(t, s.status())
	_, positions, _ := restore(s.place.open(key), time.Time{})

	s.place.down.Store(true)
	s.write("m", 1, 10, 20)
	within := s.moment()
	for range 4 {
		s.write("m", 5, 1000, 100_000)
	}
	s.place.down.Store(false)
	s.advance(time.Minute)
	s.verify(short)
	if shard, f := s.status().Shards[0], s.finding(); shard.Gaps != 1 || !strings.Contains(shard.LastError, errDown.Error()) || f.Level != api.Warning {
		t.Errorf("%+v\n%+v", shard, f)
	}
	a := s.place.open(key)
	_, _, err := restore(a, within.at)
	if u, ok := errors.AsType[*archive.Unreachable](err); !ok {
		t.Errorf("a time in the gap gave %v", err)
	} else if got, _, err := restore(a, u.Latest); err != nil || !maps.Equal(got, short.contents) {
		t.Errorf("the time that it offers has %d entries: %v", len(got), err)
	}
	if _, err := (contents{}).replay(t.Context(), []*archive.Source{a.Tail(positions[0])}); !errors.Is(err, archive.ErrGap) {
		t.Errorf("a tail got %v", err)
	}
	if report := must.Get(a.Check(t.Context())); len(report.Gaps) != 1 || len(report.Damage) > 0 {
		t.Errorf("%+v", report)
	}
}

func TestDamageIsNamedWithTheLatestTimeThatIsLeft(t *testing.T) {
	p := newPlace(t)
	s := start(t, p, 1, oneShard)
	var moments []moment
	var pieces []string
	for range 4 {
		s.await(api.ArchiveWriting)
		before := len(p.files("/log/"))
		must.OK(t, grid.NewMap[string, int](s.Grid(), "m").Put(t.Context(), "secret-key", len(moments)))
		s.model["m/secret-key"] = string(rune('0' + len(moments)))
		s.await(api.ArchiveWriting)
		moments, pieces = append(moments, s.moment()), append(pieces, p.files("/log/")[before])
	}
	s.snapshot()
	s.Node(0).Kill()
	snapshots := p.files("/snapshots/")
	last := filepath.Join(p.dir, snapshots[len(snapshots)-1])
	for _, name := range p.files("") {
		if bytes.Contains(must.Get(os.ReadFile(filepath.Join(p.dir, name))), []byte("secret-key")) {
			t.Errorf("%s is in clear", name)
		}
	}
	if _, _, err := restore(p.open(bytes.Repeat([]byte{8}, 32)), time.Time{}); !errors.Is(err, archive.ErrKey) {
		t.Errorf("another key gave %v", err)
	}

	flip := func(data []byte, at int) []byte {
		data = bytes.Clone(data)
		data[at] ^= 1
		return data
	}
	whole := must.Get(os.ReadFile(last))
	must.OK(t, os.WriteFile(last, flip(whole, len(whole)-9), 0o600))
	a := p.open(nil, key)
	if _, _, err := restore(a, time.Time{}); !errors.As(err, new(*archive.Damage)) {
		t.Errorf("a damaged snapshot gave %v", err)
	} else if got, _, err := restore(a, time.Time{}); err != nil || !maps.Equal(got, s.model) {
		t.Errorf("the second try should use the snapshot before, and has %v: %v", got, err)
	}
	must.OK(t, os.Remove(last))

	path := filepath.Join(p.dir, pieces[2])
	whole = must.Get(os.ReadFile(path))
	for how, data := range map[string][]byte{
		"missing": nil, "empty": {}, "cut": whole[:len(whole)-1], "header": flip(whole, 30), "body": flip(whole, len(whole)-9),
		"another": must.Get(os.ReadFile(filepath.Join(p.dir, pieces[1]))),
	} {
		if must.OK(t, os.WriteFile(path, data, 0o600)); data == nil {
			must.OK(t, os.Remove(path))
		}
		if _, _, err := restore(p.open(key), time.Time{}); err == nil || !strings.Contains(err.Error(), pieces[2]) {
			t.Errorf("%s: a restore gave %v", how, err)
		}
		report := must.Get(p.open().Check(t.Context()))
		if len(report.Damage) != 1 || report.Damage[0].Object != pieces[2] || !slices.Equal(report.LackingKeys, []string{keyid.Of(key)}) {
			t.Errorf("%s: %+v", how, report)
		}
		if got, _, err := restore(p.open(key), report.Latest); err != nil || !maps.Equal(got, moments[1].contents) {
			t.Errorf("%s: the latest time has %v: %v", how, got, err)
		}
	}

	// The writer gets past a last piece that it cannot read.
	must.OK(t, os.WriteFile(filepath.Join(p.dir, slices.Max(p.files("/log/"))), nil, 0o600))
	s.Node(0).Restart()
	s.write("m", 3, 10, 20)
	s.verify()
}

func TestOnlyTheSuccessorThatAMarkNamesMayWriteAfterIt(t *testing.T) {
	p := newPlace(t)
	old := start(t, p, 1, "")
	old.write("m", 20, 100, 20)
	before := old.moment()
	old.verify(before)

	next := launch(t, p, 1, oneShard)
	next.advance(time.Minute)
	next.write("m", 5, 100, 20)
	if status, f := next.await(api.ArchiveRefused), next.finding(); !status.Latest.IsZero() || f.Level != api.Problem || !strings.Contains(f.Detail, "archive of cluster") {
		t.Errorf("%+v\n%+v", status, f)
	}

	a := p.open(key)
	_, positions, _ := restore(a, time.Time{})
	var successor api.ClusterStatus
	next.call("GET", "/v1/cluster", "", &successor)
	for range 2 {
		must.OK(t, a.Mark(t.Context(), positions[0].History, successor.ID))
	}
	old.advance(2 * time.Minute)
	gridtest.Eventually(t, "an idle primary to notice", func() bool { return old.status().Shards[0].State == api.ArchiveFenced })
	old.write("m", 20, 100, 20)
	old.await(api.ArchiveFenced)
	if f := old.finding(); f.Level != api.Problem || !strings.Contains(f.Detail, successor.ID) {
		t.Errorf("%+v", f)
	}
	tail := contents{}
	if _, err := tail.replay(t.Context(), []*archive.Source{a.Tail(positions[0]), a.Tail(positions[1])}); !errors.Is(err, archive.ErrFenced) || len(tail) > 0 {
		t.Errorf("past the mark there are %d entries, and %v", len(tail), err)
	}

	next.advance(2 * time.Minute)
	next.verify(before)
	old.Node(0).Restart()
	old.await(api.ArchiveFenced)
	if err := a.Mark(t.Context(), positions[0].History, "a-third"); !errors.Is(err, api.ErrConflict) {
		t.Errorf("a mark on a history that has a successor gave %v", err)
	}
}

func TestAClusterThatWentBackInTimeDoesNotGoOnWithItsHistory(t *testing.T) {
	p := newPlace(t)
	s := start(t, p, 1, oneShard)
	n, copied := s.Node(0), t.TempDir()
	s.write("m", 10, 100, 20)
	early := s.moment()
	n.Stop()
	must.OK(t, os.CopyFS(copied, os.DirFS(n.DataDir())))
	n.Restart()
	for range 5 {
		s.write("m", 10, 100, 20)
	}
	s.verify(early)
	late := moment{s.status().Latest, maps.Clone(s.model)}
	n.Stop()

	must.OK(t, os.RemoveAll(n.DataDir()), os.CopyFS(n.DataDir(), os.DirFS(copied)))
	n.Restart()
	s.model = early.contents
	s.await(api.ArchiveRefused)
	for range 10 { // which takes its log past the archive's
		s.write("m", 10, 100, 20)
	}
	n.Restart()
	s.await(api.ArchiveRefused)

	n.Stop()
	c := must.Get(config.Parse("grid.yaml", []byte(settings(p, oneShard))))
	c.Node.Name, c.Node.DataDir = n.Name(), n.DataDir()
	must.OK(t, node.Recover(c, nil, nil))
	n.Restart()
	s.write("m", 10, 100, 20)
	s.verify(late)
	if histories := must.Get(p.open().Histories(t.Context())); len(histories) != 2 {
		t.Errorf("%+v", histories)
	}

	s.SetStandby(true)
	if status := s.await(api.ArchiveWaiting); !strings.Contains(status.Shards[0].Error, "standby") || s.finding().Level != api.Fine {
		t.Errorf("%+v", status)
	}
	s.SetStandby(false)
	for range 3 {
		s.snapshot()
	}
	gridtest.Eventually(t, "the first history to be pruned", func() bool { return p.files("000001-") == nil })
	s.verify()
}

func TestTheArchiveFollowsFormatAndReloadsAndIsQuietWhenIdle(t *testing.T) {
	const definitions = "maps: {leases: {bookkeeping: true}}"
	p := newPlace(t)
	c := gridtest.Start(t, gridtest.Options{Nodes: 1, Format: 1, Config: settings(p, definitions)})
	s := &site{Cluster: c, t: t, place: p, random: newRandom(), model: contents{}}
	if status := s.await(api.ArchiveWaiting); !strings.Contains(status.Shards[0].Error, "format 2") || p.files("") != nil {
		t.Errorf("%+v", status)
	}
	c.Node(0).Upgrade()
	s.write("m", 10, 100, 20)
	s.verify()

	s.place = newPlace(t)
	for _, state := range []string{api.ArchiveOff, api.ArchiveWriting} {
		text := settings(s.place, definitions)
		if state == api.ArchiveOff {
			_, text, _ = strings.Cut(text, "\n")
		}
		if restart, err := s.Reload(text); err != nil || restart != nil {
			t.Fatal(restart, err)
		}
		s.await(state)
		s.write("m", 10, 100, 20)
	}
	s.verify()

	p = s.place
	leases := grid.NewMap[string, int](s.Grid(), "leases")
	for renewal := range 9 { // until then it could be something that the plugin means to keep
		before := p.creates.Load()
		must.OK(t, leases.Put(t.Context(), "holder", renewal))
		if s.await(api.ArchiveWriting); p.creates.Load() == before {
			t.Error("the first writes of a key must not wait")
		}
	}
	creates, others := p.creates.Load(), p.others.Load()
	for minute := range 20 {
		must.OK(t, leases.Put(t.Context(), "holder", minute, grid.TTL(30*time.Second)))
		s.advance(time.Minute)
	}
	// The audit records of the reloads may come late.
	if creates, others = p.creates.Load()-creates, p.others.Load()-others; creates > 4 || others > 40 {
		t.Errorf("20 idle minutes made %d objects, and %d other requests", creates, others)
	}
	s.Node(0).Stop()
	s.Node(0).Restart()
	noGaps(t, s.await(api.ArchiveWriting))

	// A place that was emptied does not pass for an archive.
	must.OK(t, os.Rename(p.dir, filepath.Join(t.TempDir(), "gone")))
	gridtest.Eventually(t, "a new start", func() bool {
		s.advance(time.Minute)
		s.write("m", 10, 100, 20)
		return !s.status().Latest.IsZero()
	})
	if s.verify(); !strings.Contains(s.status().Shards[0].LastError, "vanished") {
		t.Errorf("%+v", s.status())
	}
}

func TestAFolderThatTheNodesDoNotShareIsNoArchive(t *testing.T) {
	c := gridtest.Start(t, gridtest.Options{Configure: func(c *config.Config) { c.Archive.URL = newPlace(t).url() }})
	s := &site{Cluster: c, t: t}
	gridtest.Eventually(t, "the leaders' accounts to differ", func() bool { return s.status().Shards[1].State == api.ArchiveFailing })
	s.advance(time.Minute)
	gridtest.Eventually(t, "doctor to say so", func() bool {
		f := s.finding()
		return f.Level == api.Problem && strings.Contains(f.Detail, "does not see the objects")
	})
}
