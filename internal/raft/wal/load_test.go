package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

// A sample is what a kill leaves of a small log with several segments and records of every kind.
type sample struct {
	key      []byte
	files    map[string][]byte
	segments []*segment
	end      int64
	want     model
	// stale is the manifest as it was before the last two commits, which a power loss can leave.
	stale []byte
}

func newSample(t testing.TB, key []byte) sample {
	disk := newSimDisk(nil)
	store := must.Get(openSim(disk, key))
	must.OK(t, store.Log(0).StoreLog(newEntry(1, 1, 5)), store.Log(2).SetUint64([]byte("vote"), 3))
	for index := uint64(1); index <= 12; index++ {
		must.OK(t, store.Log(1).StoreLogs([]*raft.Log{newEntry(2*index-1, 1, 20), newEntry(2*index, 1, 20)}))
		if index == 5 {
			must.OK(t, store.Log(1).DeleteRange(1, 9))
			store = must.Get(openSim(disk, key))
		}
		must.OK(t, store.upkeep())
	}
	s := sample{key: key, stale: disk.files()[manifestName]}
	must.OK(t, store.Log(1).SetUint64([]byte("vote"), 6), store.Log(1).SetUint64([]byte("vote"), 7))
	s.files, s.segments, s.end, s.want = disk.files(), store.allSegments(), store.end, must.Get(readModel(store))
	if len(s.segments) < 3 {
		t.Fatalf("the sample has %d segments", len(s.segments))
	}
	return s
}

func eachSample(t *testing.T, test func(*testing.T, sample)) {
	for name, key := range testKeys {
		t.Run(name, func(t *testing.T) { test(t, newSample(t, key)) })
	}
}

// used returns how much of a file holds anything.
func (s sample) used(name string) int {
	for i, g := range s.segments {
		if end := s.end; name == segmentName(g.Number) {
			if i+1 < len(s.segments) {
				end = s.segments[i+1].start
			}
			return int(g.offset(end))
		}
	}
	if name == manifestName {
		return len(s.files[name]) / 2
	}
	return segmentHeaderBytes // the spare
}

// with returns the sample with one file changed, or removed if data is nil.
func (s sample) with(name string, data []byte) sample {
	s.files = maps.Clone(s.files)
	if s.files[name] = data; data == nil {
		delete(s.files, name)
	}
	return s
}

// flipped changes a bit, which in the manifest means in both copies.
func (s sample) flipped(name string, offset int) sample {
	data := bytes.Clone(s.files[name])
	if data[offset] ^= 1 << (offset % 8); name == manifestName {
		data = bytes.Repeat(data[:s.used(name)], 2)
	}
	return s.with(name, data)
}

func (s sample) read() (model, error) {
	store, err := openSim(newSimDisk(s.files), s.key)
	if err != nil {
		return model{}, err
	}
	return readModel(store)
}

func (s sample) expectDamage(t *testing.T, what ...any) {
	t.Helper()
	disk := newSimDisk(s.files)
	if _, err := openSim(disk, s.key); !errors.Is(err, ErrDamaged) {
		t.Fatalf("%sgot %v", fmt.Sprintln(what...), err)
	}
	if !maps.EqualFunc(disk.files(), s.files, bytes.Equal) {
		t.Fatalf("%sthe refusal changed the folder", fmt.Sprintln(what...))
	}
}

func TestAnyByteThatIsChangedOrLostIsDamage(t *testing.T) {
	t.Parallel()
	eachSample(t, func(t *testing.T, s sample) {
		for name, data := range s.files {
			s.with(name, nil).expectDamage(t, name, "removed")
			s.with(name, data[:min(len(data)-1, s.used(name)-1)]).expectDamage(t, name, "cut by a byte")
			for offset := range s.used(name) {
				s.flipped(name, offset).expectDamage(t, name, "flipped at", offset)
				if offset%7 > 0 {
					continue
				}
				s.with(name, data[:offset]).expectDamage(t, name, "cut at", offset)
				if zeroed := writeAt(bytes.Clone(data[:offset]), nil, len(data)); !bytes.Equal(zeroed, data) {
					s.with(name, zeroed).expectDamage(t, name, "zeroed from", offset)
				}
			}
		}
	})
}

func TestEitherCopyOfTheManifestStandsInForTheOther(t *testing.T) {
	eachSample(t, func(t *testing.T, whole sample) {
		last := segmentName(whole.segments[len(whole.segments)-1].Number)
		for offset := 0; offset < len(whole.files[manifestName]); offset += 5 {
			data := bytes.Clone(whole.files[manifestName])
			data[offset]++
			s := whole.with(manifestName, data)
			if got, err := s.read(); err != nil || !got.equal(s.want) {
				t.Fatalf("changed at %d: %v", offset, err)
			}
			s.flipped(last, s.used(last)-1).expectDamage(t, "the last commit, with the manifest changed at", offset)
		}
	})
}

func TestBehindAStaleManifestOnlyTheLastCommitCanBeTakenForTorn(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		s = s.with(manifestName, s.stale)
		last := s.segments[len(s.segments)-1]
		name, records := segmentName(last.Number), s.records(last)
		for offset := records[len(records)-4].position; offset < records[len(records)-2].position; offset++ {
			s.flipped(name, int(offset)).expectDamage(t, "flipped at", offset)
		}
		s.want[1].vote = 6
		if got, err := s.flipped(name, s.used(name)-1).read(); err != nil || !got.equal(s.want) {
			t.Errorf("a torn end gave the vote %d, and %v", got[1].vote, err)
		}
	})
}

// records lists a segment's records by their offsets.
func (s sample) records(g *segment) (records []extent) {
	name := segmentName(g.Number)
	for offset := int64(segmentHeaderBytes); offset < int64(s.used(name)); {
		size := recordBytes(s.files[name][offset:])
		records, offset = append(records, extent{offset, size}), offset+size
	}
	return records
}

// mend puts right the checksums of a segment's records, which takes no key.
func mend(g *segment, data []byte) []byte { return mendFrom(int64(segmentHeaderBytes), g.sealer, data) }

func mendFrom(offset int64, s sealer, data []byte) []byte {
	for offset+recordHeaderBytes < int64(len(data)) {
		end := offset + recordBytes(data[offset:])
		if end == offset+recordHeaderBytes || end > int64(len(data)) {
			break
		}
		binary.LittleEndian.PutUint32(data[offset+4:], s.checksum(data[offset+recordHeaderBytes:end], offset))
		offset = end
	}
	return data
}

func mendManifest(data []byte) []byte {
	end := len(data)/2 - crc32.Size
	return bytes.Repeat(binary.LittleEndian.AppendUint32(data[:end:end], crc32.Checksum(data[:end], castagnoli)), 2)
}

func TestUnderAKeyTamperingIsFoundThoughTheChecksumsAreRight(t *testing.T) {
	s, other := newSample(t, []byte("key")), newSample(t, []byte("key"))
	for i, g := range s.segments {
		name, records := segmentName(g.Number), s.records(g)
		data := s.files[name]
		if !bytes.Equal(mend(g, bytes.Clone(data)), data) {
			t.Fatal("the test computes checksums wrongly")
		}
		for j, at := range records {
			before, record, after := data[:at.position], data[at.position:][:at.bytes], data[at.position+at.bytes:]
			s.with(name, mend(g, s.flipped(name, int(at.position)+recordHeaderBytes+2).files[name])).expectDamage(t, name, "changed", j)
			s.with(name, mend(g, slices.Concat(before, after, make([]byte, at.bytes)))).expectDamage(t, name, "dropped", j)
			s.with(name, mend(g, slices.Concat(before, record, record, after))).expectDamage(t, name, "repeated", j)
			if j+1 < len(records) {
				next := records[j+1].bytes
				s.with(name, mend(g, slices.Concat(before, after[:next], record, after[next:]))).expectDamage(t, name, "reordered", j)
			}
		}
		s.with(name, other.files[name]).expectDamage(t, name, "from another folder")
		if i > 0 {
			previous := segmentName(g.Number - 1)
			s.with(name, s.files[previous]).with(previous, data).expectDamage(t, name, "swapped")
		}
	}
	s.with(manifestName, other.files[manifestName]).expectDamage(t, "the manifest of another folder")
	for offset := manifestPrefixBytes; offset < s.used(manifestName)-crc32.Size; offset++ {
		s.with(manifestName, mendManifest(s.flipped(manifestName, offset).files[manifestName])).expectDamage(t, "the manifest at", offset)
	}
}

func TestCopiesOfAFolderNeverWriteUnderOneKeyAndNonce(t *testing.T) {
	s := newSample(t, []byte("key"))
	salts := map[salt]bool{}
	for range 2 {
		disk := newSimDisk(s.files)
		store := must.Get(openSim(disk, s.key))
		must.OK(t, store.Log(0).StoreLog(newEntry(2, 1, 50)))
		salts[store.active().Salt] = true
		for name, data := range s.files {
			if isSegment(name) && !bytes.Equal(disk.files()[name], data) {
				t.Errorf("%s was written to again", name)
			}
		}
	}
	if len(salts) != 2 {
		t.Error("the copies share a salt")
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	s := newSample(t, nil)
	s.files[manifestName][len(manifestMagic)]++
	if _, err := s.with(manifestName, mendManifest(s.files[manifestName])).read(); !errors.Is(err, ErrFormat) {
		t.Errorf("got %v", err)
	}
}

// Without a key, right checksums let the input reach the decoders, which must only not panic.
// Otherwise a log that opens must be the one that was written.
func FuzzOpen(f *testing.F) {
	samples := map[bool]sample{false: newSample(f, nil), true: newSample(f, []byte("key"))}
	for which := range byte(5) {
		for _, patch := range []string{"\x00", "\xff\xff\xff\xff\xff\xff\xff\xff\x7f", "s\x01\x01\xff\xff\xff\xff\x0f", "m\x02\x09"} {
			f.Add(which%2 == 0, which%3 > 0, which, uint16(segmentHeaderBytes+recordHeaderBytes+int(which)*25), []byte(patch), uint16(0))
		}
	}
	f.Fuzz(func(t *testing.T, encrypted, mended bool, which byte, offset uint16, patch []byte, cut uint16) {
		s := samples[encrypted]
		i := int(which) % (len(s.segments) + 1)
		name := manifestName
		if i < len(s.segments) {
			name = segmentName(s.segments[i].Number)
		}
		data := writeAt(bytes.Clone(s.files[name]), patch, int(offset)%len(s.files[name]))
		if data = data[:len(data)-int(cut)%len(data)]; mended && name != manifestName {
			data = mend(s.segments[i], data)
		}
		got, err := s.with(name, data).read()
		if err != nil && !errors.Is(err, ErrDamaged) {
			t.Fatalf("got %v", err)
		}
		if err == nil && (encrypted || !mended) && !got.equal(s.want) {
			t.Fatal("another log opened")
		}
	})
}
