package wal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
)

const sectorBytes = 512

// A simDisk is a folder in memory that keeps apart what was synced and what was not.
type simDisk struct {
	names, durable map[string]*simFile
	renames        []simRename // since the last sync
	// before hears of each call that changes anything, and can fail it.
	before func() error
	// ignores says which syncs do nothing. The folder's own has the name ".".
	ignores func(name string) bool
}

// A simRename with no from creates a file, and with no to removes one.
type simRename struct {
	from, to string
	file     *simFile
}

type simFile struct {
	disk          *simDisk
	name          string
	data, durable []byte
	dirty         []simSector // each state that a sector has had since the last sync
}

type simSector struct {
	offset int
	data   []byte
}

// newSimDisk holds files that are all synced.
func newSimDisk(files map[string][]byte) *simDisk {
	d := &simDisk{names: map[string]*simFile{}, before: func() error { return nil }, ignores: func(string) bool { return false }}
	for name, data := range files {
		d.names[name] = &simFile{disk: d, name: name, data: bytes.Clone(data), durable: bytes.Clone(data)}
	}
	d.durable = maps.Clone(d.names)
	return d
}

// files returns a copy of what a killed process would leave.
func (d *simDisk) files() map[string][]byte {
	files := map[string][]byte{}
	for name, f := range d.names {
		files[name] = bytes.Clone(f.data)
	}
	return files
}

// afterPowerLoss returns a disk that has all that was synced, and any part of the rest.
func (d *simDisk) afterPowerLoss(random *rand.Rand) *simDisk {
	luck := func() float64 { return []float64{0, 0.5, 0.9, 1}[random.IntN(4)] }
	names, kept := maps.Clone(d.durable), luck()
	for _, rename := range d.renames {
		if random.Float64() < kept {
			rename.apply(names)
		}
	}
	files := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		data, kept := bytes.Clone(names[name].durable), luck()
		earlier := map[int][]byte{}
		for _, sector := range names[name].dirty {
			// The system may write a dirty sector back just as it changes again, and so take part of each state.
			before := earlier[sector.offset]
			if earlier[sector.offset] = sector.data; random.Float64() < kept {
				data = writeAt(data, sector.data, sector.offset)
				data = writeAt(data, before[:random.IntN(len(before)+1)], sector.offset)
			} else if random.IntN(2) == 0 {
				data = writeAt(data, nil, sector.offset+len(sector.data)) // the size alone arrived
			}
		}
		files[name] = data
	}
	return newSimDisk(files)
}

func writeAt(data, p []byte, offset int) []byte {
	data = append(data, make([]byte, max(offset+len(p)-len(data), 0))...)
	copy(data[offset:], p)
	return data
}

func (r simRename) apply(names map[string]*simFile) {
	if delete(names, r.from); r.to != "" {
		names[r.to] = r.file
	}
}

func (d *simDisk) rename(r simRename) error {
	if err := d.before(); err != nil {
		return err
	}
	r.apply(d.names)
	r.file.name, d.renames = r.to, append(d.renames, r)
	return nil
}

func (d *simDisk) Create(name string) (file, error) {
	f := &simFile{disk: d}
	return f, d.rename(simRename{to: name, file: f})
}

func (d *simDisk) Open(name string) (file, error) {
	if f := d.names[name]; f != nil {
		return f, nil
	}
	return nil, fs.ErrNotExist
}

func (d *simDisk) Sync() error {
	err := d.before()
	if err == nil && !d.ignores(".") {
		d.durable, d.renames = maps.Clone(d.names), nil
	}
	return err
}

func (d *simDisk) Rename(from, to string) error { return d.rename(simRename{from, to, d.names[from]}) }
func (d *simDisk) Remove(name string) error     { return d.Rename(name, "") }
func (d *simDisk) List() ([]string, error)      { return slices.Sorted(maps.Keys(d.names)), nil }
func (*simDisk) Space() (free, size int64)      { return 1 << 40, 1 << 40 }
func (*simDisk) Close() error                   { return nil }

func (f *simFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.disk.before(); err != nil {
		return 0, err
	}
	f.data = writeAt(f.data, p, int(offset))
	for at := int(offset) / sectorBytes * sectorBytes; at < int(offset)+len(p); at += sectorBytes {
		f.dirty = append(f.dirty, simSector{at, bytes.Clone(f.data[at:min(at+sectorBytes, len(f.data))])})
	}
	return len(p), nil
}

func (f *simFile) Sync() error {
	err := f.disk.before()
	if errors.Is(err, syscall.EIO) {
		f.dirty = nil // as Linux does: the pages can still be read, and no later sync writes them
	}
	if err == nil && !f.disk.ignores(f.name) {
		for _, sector := range f.dirty {
			f.durable = writeAt(f.durable, sector.data, sector.offset)
		}
		f.dirty = nil
	}
	return err
}

func (f *simFile) ReadAt(p []byte, offset int64) (int, error) {
	if n := copy(p, f.data[min(int(offset), len(f.data)):]); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

func (f *simFile) Size() (int64, error) { return int64(len(f.data)), nil }
func (*simFile) Close() error           { return nil }
