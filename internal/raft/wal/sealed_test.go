package wal

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func sealFile(key, contents []byte) []byte {
	var file bytes.Buffer
	w := must.Get(NewSealedWriter(&file, key, "test", []byte("description")))
	for piece := range slices.Chunk(contents, 50_000) {
		must.Get(w.Write(piece))
	}
	must.Get(w.Finish())
	return file.Bytes()
}

func unsealFile(file, key []byte, purpose string) ([]byte, error) {
	r, err := OpenSealed(bytes.NewReader(file), int64(len(file)), key, purpose)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func TestASealedFileGivesBackWhatWasWritten(t *testing.T) {
	for _, key := range testKeys {
		for _, size := range []int{0, 1, chunkBytes - 1, chunkBytes, 2*chunkBytes + 1} {
			contents := newEntry(1, 1, size).Data
			file := sealFile(key, contents)
			r := must.Get(OpenSealed(bytes.NewReader(file), int64(len(file)), key, "test"))
			if !bytes.Equal(must.Get(io.ReadAll(r)), contents) || r.Size != int64(size) || string(r.Description) != "description" {
				t.Errorf("%d bytes came back as others, of size %d", size, r.Size)
			}
		}
	}
}

func TestAnyChangeToASealedFileIsFound(t *testing.T) {
	for name, key := range testKeys {
		file := sealFile(key, secret)
		for offset := range file {
			flipped := bytes.Clone(file)
			flipped[offset]++
			for _, changed := range [][]byte{flipped, file[:offset], slices.Concat(file, file[offset:])} {
				if _, err := unsealFile(changed, key, "test"); err == nil {
					t.Fatalf("%s: a change at %d went unnoticed", name, offset)
				}
			}
		}
		if _, err := unsealFile(file, key, "another purpose"); err == nil {
			t.Errorf("%s: it opened for another purpose", name)
		}
	}
}

func TestUnderAKeyASealedFileCannotBeForged(t *testing.T) {
	key, contents := []byte("key"), newEntry(1, 1, 2*chunkBytes+9).Data
	file := sealFile(key, contents)
	var records [][]byte // the description, three chunks and the end
	for rest := file[sealedHeaderBytes:]; len(rest) > 0; rest = rest[recordBytes(rest):] {
		records = append(records, rest[:recordBytes(rest)])
	}
	records = append(records, bytes.Clone(records[1]))
	records[5][100]++
	keyless := must.Get(newSealer(nil, file[1:][:len(salt{})], "test"))
	assemble := func(order ...int) []byte {
		forged := bytes.Clone(file[:sealedHeaderBytes])
		for _, i := range order {
			offset := len(forged)
			forged = append(forged, records[i]...)
			binary.LittleEndian.PutUint32(forged[offset+4:], keyless.checksum(records[i][recordHeaderBytes:], int64(offset)))
		}
		return forged
	}
	if !bytes.Equal(assemble(0, 1, 2, 3, 4), file) {
		t.Fatal("the test computes checksums wrongly")
	}
	for name, forged := range map[string][]byte{
		"changed": assemble(0, 5, 2, 3, 4), "reordered": assemble(0, 2, 1, 3, 4), "dropped": assemble(0, 1, 3, 4),
		"cut": assemble(0, 1, 2), "ended early": assemble(0, 1, 2, 4), "plain": sealFile(nil, contents),
	} {
		if got, err := unsealFile(forged, key, "test"); err == nil || len(got) > 0 {
			t.Errorf("%s: got %d bytes, and %v", name, len(got), err)
		}
	}
}

// Right checksums let the input reach what lies behind them, which without a key must only not panic.
func FuzzOpenSealed(f *testing.F) {
	files := map[bool][]byte{false: sealFile(nil, secret), true: sealFile(testKeys["encrypted"], secret)}
	for i, patch := range []string{"", "\x01", "\xff\xff\xff\xff", "z"} {
		f.Add(i%2 == 0, i > 0, uint16(sealedHeaderBytes+recordHeaderBytes*(i/3)), []byte(patch), uint16(0))
	}
	f.Fuzz(func(t *testing.T, encrypted, mended bool, offset uint16, patch []byte, cut uint16) {
		original, key := files[encrypted], map[bool][]byte{true: testKeys["encrypted"]}[encrypted]
		file := writeAt(bytes.Clone(original), patch, int(offset)%len(original))
		if file = file[:len(file)-int(cut)%len(file)]; mended {
			mendFrom(int64(sealedHeaderBytes), must.Get(newSealer(nil, original[1:][:len(salt{})], "test")), file)
		}
		got, err := unsealFile(file, key, "test")
		if (encrypted || !mended) && (!bytes.HasPrefix(secret, got) || err == nil && !bytes.Equal(file, original)) {
			t.Fatalf("a changed file gave %q, and %v", got, err)
		}
	})
}
