package wal

import "slices"

// A change of key is a collection of every segment that Open found, and then one write of the manifest.
// So it has no rule of its own for a crash, only these invariants:
//
//   - A segment has one key for life, which the signature of its header tells. No segment is encrypted
//     again in place, so no nonce is used twice.
//   - Every new segment has the current key.
//   - The manifest takes the current key last. Until then, Open needs the old keys too.
//   - All keys give a record the same size. A log with no key therefore cannot be given one.

// keys returns those that may open what is stored, the current one first.
func (o *Options) keys() [][]byte { return append([][]byte{o.EncryptionKey}, o.OldKeys...) }

// rekey leaves nothing under an old key. It runs in Open, when the active segment is new and empty, and
// goes segment by segment so that it needs little room.
func (s *Store) rekey() error {
	found := slices.Clone(s.allSegments())
	for i, next := range found[1:] {
		if err := s.collectBefore(next, found[i:i+1]); err != nil {
			return err
		}
	}
	if err := s.folder.Sync(); err != nil { // or a power loss could bring their files back
		return s.writeFailed(err)
	}
	s.manifest.setKey(s.options.EncryptionKey)
	return s.writeFailed(s.manifest.save(func(*bounds) {}))
}
