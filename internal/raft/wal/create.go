package wal

import (
	"bytes"
	"errors"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/raft/wal/format1"
)

// ValueConverted is set on each group that came from format 1, for its owner to delete once the
// rest of the group's data is converted too.
const ValueConverted = "Converted"

func isSegment(name string) bool {
	_, ok := segmentNumber(name)
	return ok
}

// openFiles loads the log, or makes one if the folder is empty or has format 1.
func (s *Store) openFiles() error {
	names, err := s.folder.List()
	if err != nil {
		return Damaged(s.options.Dir, err)
	}
	old := slices.ContainsFunc(names, format1.Owns)
	if slices.Contains(names, manifestName) {
		f, err := s.folder.Open(manifestName)
		if err != nil {
			return Damaged(s.options.Dir, err)
		}
		data, err := readAll(f, nil)
		if err != nil {
			return errors.Join(Damaged(s.options.Dir, err), f.Close())
		}
		if old = bytes.HasPrefix(data, []byte(format1.Magic)); !old {
			s.manifest = newManifest(f, s.options.EncryptionKey)
			if err := s.manifest.decode(s.options.Dir, data, s.options.OldKeys, s.options.Logger); err != nil {
				return err
			}
			return s.resume(names)
		}
		if err := f.Close(); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(names, isSegment) && !slices.Contains(names, newManifestName) {
		return Damaged(s.options.Dir, errors.New("the log has lost its "+manifestName))
	}
	return s.create(old)
}

// resume carries on from a log that exists.
func (s *Store) resume(names []string) error {
	last, err := s.load(names)
	if err != nil {
		return Damaged(s.options.Dir, err)
	}
	// What was read may be in memory only, if the last process was killed. That goes for the
	// manifest too, which may have disowned segments that are about to be removed.
	if s.end > s.manifest.read().synced {
		if err := s.writeAgain(last); err != nil {
			return s.writeFailed(err)
		}
	}
	if err := s.folder.Sync(); err != nil {
		return s.writeFailed(err)
	}
	newest := s.active()
	if err := s.manifest.save(func(b *bounds) { b.newest, b.salt, b.synced = newest.Number, newest.Salt, s.end }); err != nil {
		return s.writeFailed(err)
	}
	oldest := s.allSegments()[0].Number
	err = s.removeAll(func(name string) bool {
		number, ok := segmentNumber(name)
		return ok && number < oldest || format1.Owns(name)
	})
	if err != nil {
		return err
	}
	if err := s.beginSegment(); err != nil || len(s.options.OldKeys) == 0 {
		return err
	}
	return s.rekey()
}

// writeAgain makes the last commit durable. A sync alone would not, if the last process's sync failed:
// Linux then takes the pages for written, and may drop them at any time, so they are not read twice.
// Sealing gives the bytes that the commit had, which reuses no nonce.
func (s *Store) writeAgain(commit []byte) error {
	position := s.end - int64(len(commit))
	g := s.allSegments()[segmentAt(s.allSegments(), position)]
	g.seal(commit, g.offset(position))
	if _, err := g.file.WriteAt(commit, g.offset(position)); err != nil {
		return err
	}
	return g.file.Sync()
}

func (s *Store) beginSegment() error {
	if err := s.prepare(s.options.segmentBytes / segmentGrowth); err != nil {
		return err
	}
	s.advance(s.end)
	return nil
}

// create builds a log under a manifest of another name. Until that is renamed the folder is as it
// was, and the next start begins again.
func (s *Store) create(convert bool) error {
	if err := s.removeAll(isSegment); err != nil {
		return err
	}
	if err := s.CheckSpace(); err != nil {
		return err
	}
	f, err := s.folder.Create(newManifestName)
	if err != nil {
		return s.writeFailed(err)
	}
	s.manifest = newManifest(f, s.options.EncryptionKey)
	if err := s.folder.Sync(); err != nil {
		return s.writeFailed(err)
	}
	if err = s.beginSegment(); err == nil && convert {
		err = s.convert()
	}
	if err != nil {
		return errors.Join(err, s.removeAll(isSegment)) // they may be what filled the disk
	}
	if err := s.folder.Rename(newManifestName, manifestName); err != nil {
		return s.writeFailed(err)
	}
	if err := s.folder.Sync(); err != nil {
		return s.writeFailed(err)
	}
	return s.removeAll(format1.Owns)
}

func (s *Store) convert() error {
	s.options.Logger.Info("converting the log to format 2, which earlier versions cannot open", "folder", s.options.Dir)
	visitor := format1.Visitor{
		Values: func(group uint16, values map[string][]byte) error {
			values[ValueConverted] = EncodeNumber(1)
			return s.Log(group).SetAll(values)
		},
		Entry: func(group uint16, entry *raft.Log) error { return s.Log(group).append([]*raft.Log{entry}) },
	}
	var err error
	for _, key := range s.options.keys() { // a wrong one fails before anything is visited
		if err = format1.Read(s.options.Dir, key, s.options.Logger, visitor); !errors.Is(err, format1.ErrWrongKey) {
			break
		}
	}
	switch {
	case s.flush() != nil:
		return s.Err()
	case errors.Is(err, format1.ErrWrongKey):
		return wrongKey(s.options.Dir)
	case err != nil:
		return Damaged(s.options.Dir, err)
	}
	return s.writeFailed(s.manifest.file.Sync())
}

func (s *Store) removeAll(unwanted func(name string) bool) error {
	names, err := s.folder.List()
	names = slices.DeleteFunc(names, func(name string) bool { return !unwanted(name) })
	for _, name := range names {
		err = errors.Join(err, s.folder.Remove(name))
	}
	if err == nil && len(names) > 0 {
		err = s.folder.Sync()
	}
	return s.writeFailed(err)
}
