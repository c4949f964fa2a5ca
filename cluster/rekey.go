package cluster

import (
	"fmt"
	"slices"

	"github.com/paygrid/paygrid/internal/base/keyid"
	"github.com/paygrid/paygrid/internal/raft/wal"
	"github.com/paygrid/paygrid/internal/wiring"
)

// A node changes its encryption key as it starts, in three steps:
//
//  1. The record is saved under the new key, and names the old ones.
//  2. The log, the snapshots and the maps on disk are written again, each safely against a crash.
//  3. The record is saved without those names.
//
// So the record always tells which keys the folder needs, and a missing key is never taken for damage.
// Outside such a change no file is tried with an old key.

// unwrapAny returns a record's body, and the old key that opened it if the current one did not.
func (f *folder) unwrapAny(e envelope, old [][]byte) (body, oldKey []byte, err error) {
	if body, ok := unwrap(f.seal, e); ok {
		return body, nil, nil
	}
	if f.seal == nil {
		old = nil // the record would be saved in the clear, beside a log that cannot follow
	}
	for _, key := range old {
		seal, err := newSeal(key)
		if err != nil {
			return nil, nil, err
		}
		if body, ok := unwrap(seal, e); ok {
			return body, key, nil
		}
	}
	advice := "start with the original key; to change it, set the new one and list the original under security.old_encryption_keys"
	if !e.Sealed {
		advice = "it has none, so start with none; to encrypt a cluster, replace its nodes one at a time with empty ones that have the key"
	}
	return nil, nil, fmt.Errorf("%s: %w; %s", f.dir, wal.ErrWrongKey, advice)
}

// findOldKeys notes the keys that a record names, or refuses to go on without one.
func (f *folder) findOldKeys(r *record, options wiring.Cluster) error {
	r.OldKeys = slices.DeleteFunc(r.OldKeys, func(id string) bool { return id == keyid.Of(options.EncryptionKey) })
	for _, id := range r.OldKeys {
		i := slices.IndexFunc(options.OldEncryptionKeys, func(key []byte) bool { return keyid.Of(key) == id })
		if i < 0 {
			return fmt.Errorf("%s: %w, as a change of key was interrupted; list the earlier key (%s) under "+
				"security.old_encryption_keys until this node has started once", f.dir, wal.ErrWrongKey, id)
		}
		f.oldKeys = append(f.oldKeys, options.OldEncryptionKeys[i])
	}
	if len(f.oldKeys) > 0 {
		options.Logger.Info("writing the data folder again under the new encryption key", "key", keyid.Of(options.EncryptionKey), "old", r.OldKeys)
	}
	return nil
}

// forgetOldKeys is the last step, once the raft host has opened.
func (c *Cluster) forgetOldKeys() error {
	r := c.folder.record
	old := r.OldKeys
	if r.OldKeys = nil; len(old) == 0 {
		return nil
	}
	if err := c.folder.save(r); err != nil {
		return err
	}
	c.log.Info("the data folder no longer needs an old encryption key; backups and archives that were made with it do", "old", old)
	return nil
}
