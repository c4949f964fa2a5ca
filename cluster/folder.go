package cluster

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/paygrid/paygrid/internal/base/durable"
	"github.com/paygrid/paygrid/internal/base/keyid"
	"github.com/paygrid/paygrid/internal/raft/group"
	"github.com/paygrid/paygrid/internal/raft/wal"
	"github.com/paygrid/paygrid/internal/wiring"
)

const (
	recordFormat = 1
	recordFile   = "node.json"
	wipeAdvice   = "If the other nodes are well, empty the folder and start this node with --join"
)

// A record is what a node knows at its start, before it has met anyone.
type record struct {
	NodeID   string     `json:"node_id"`
	Name     string     `json:"name"`
	Starts   uint64     `json:"starts"`
	State    *state     `json:"state,omitempty"` // absent until the node is a member
	Contacts []contact  `json:"contacts,omitempty"`
	Logs     []group.ID `json:"logs,omitempty"`     // the groups known to have data here
	OldKeys  []string   `json:"old_keys,omitempty"` // the IDs of those that some files may still have
}

type envelope struct {
	Format   int             `json:"format"`
	Checksum uint32          `json:"checksum"`
	Record   json.RawMessage `json:"record"`
	// Sealed says that Record is encrypted, as a string of base64. The definitions in it have secrets.
	Sealed bool `json:"sealed,omitempty"`
}

// A folder is the locked data folder.
type folder struct {
	dir     string
	name    string
	lock    *flock.Flock
	seal    cipher.AEAD // nil without an encryption key
	oldKeys [][]byte    // those that the record named at the start
	record  record      // as on disk; one goroutine at a time uses it
}

func openFolder(options wiring.Cluster) (*folder, error) {
	f := &folder{dir: options.DataDir, lock: flock.New(filepath.Join(options.DataDir, "lock"))}
	if err := durable.MakeDir(f.dir); err != nil {
		return nil, fmt.Errorf("cannot make the data folder: %w", err)
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("the data folder %s is in use by another node: stop that one, or choose another with --data-dir", f.dir)
	}
	if err := f.load(options); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func newSeal(key []byte) (cipher.AEAD, error) {
	derived, err := hkdf.Key(sha256.New, key, nil, "paygrid node record", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (f *folder) load(options wiring.Cluster) (err error) {
	if len(options.EncryptionKey) > 0 {
		if f.seal, err = newSeal(options.EncryptionKey); err != nil {
			return err
		}
	}
	r, err := f.read(options.OldEncryptionKeys)
	if err != nil {
		return err
	}
	if err := f.findOldKeys(&r, options); err != nil {
		return err
	}
	if r.State == nil {
		r.NodeID = cmp.Or(r.NodeID, rand.Text())
		r.Name = cmp.Or(options.Name, "node-"+strings.ToLower(r.NodeID[:6]))
	} else if err := r.State.check(options.Format); err != nil {
		return err
	} else if pinned := options.ClusterID; pinned != "" && pinned != r.State.ClusterID {
		return fmt.Errorf("the data folder %s belongs to another cluster (%s, not %s): choose another with --data-dir", f.dir, r.State.ClusterID, pinned)
	} else if options.Name != "" && options.Name != r.Name {
		options.Logger.Warn("a node keeps the name that it joined under", "name", r.Name, "ignored", options.Name)
	}
	f.name = r.Name
	r.Starts++
	return f.save(r)
}

func (f *folder) read(oldKeys [][]byte) (record, error) {
	var r record
	path := filepath.Join(f.dir, recordFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return r, err
	}
	var e envelope
	err = json.Unmarshal(data, &e)
	if err == nil && e.Format > recordFormat {
		return r, fmt.Errorf("%s has format %d, and this version of paygrid reads %d: upgrade it", path, e.Format, recordFormat)
	}
	if err != nil || crc32.ChecksumIEEE(e.Record) != e.Checksum {
		return r, fmt.Errorf("%s is damaged. %s", path, wipeAdvice)
	}
	body, oldKey, err := f.unwrapAny(e, oldKeys)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(body, &r); err != nil { // its checksum holds, so it is as it was written
		return r, fmt.Errorf("%s: %w (%w); run the version of paygrid that wrote it", path, wal.ErrFormat, err)
	}
	if oldKey != nil {
		r.OldKeys = append(r.OldKeys, keyid.Of(oldKey))
	}
	return r, nil
}

func (f *folder) wrap(body []byte) envelope {
	if f.seal != nil {
		body = encode(f.seal.Seal(nil, nil, body, nil))
	}
	return envelope{Format: recordFormat, Checksum: crc32.ChecksumIEEE(body), Record: body, Sealed: f.seal != nil}
}

// unwrap fails unless seal is the one that the envelope was written with, or neither has one.
func unwrap(seal cipher.AEAD, e envelope) (body []byte, ok bool) {
	if seal == nil {
		return e.Record, !e.Sealed
	}
	if json.Unmarshal(e.Record, &body) != nil {
		return nil, false
	}
	body, err := seal.Open(nil, nil, body, nil)
	return body, err == nil
}

// checkLogs refuses a folder that is half erased. A voter that forgot its log, or a new node with
// another's, could undo acknowledged writes.
func (f *folder) checkLogs(stored []group.ID) error {
	if f.record.State == nil && len(stored) > 0 {
		return fmt.Errorf("the data folder %s has logs, but its %s was lost. %s", f.dir, recordFile, wipeAdvice)
	}
	for _, id := range f.record.Logs {
		if !slices.Contains(stored, id) {
			return fmt.Errorf("the data folder %s has lost some of its logs. %s", f.dir, wipeAdvice)
		}
	}
	return nil
}

// save replaces the record on disk, whole or not at all.
func (f *folder) save(r record) error {
	body := encode(r)
	if bytes.Equal(body, encode(f.record)) {
		return nil
	}
	if err := durable.ReplaceFile(filepath.Join(f.dir, recordFile), encode(f.wrap(body))); err != nil {
		return fmt.Errorf("cannot write to the data folder; check the disk, its free space and this process's limits: %w", err)
	}
	f.record = r
	return nil
}

func (f *folder) raftDir() string { return filepath.Join(f.dir, "raft") }

func (f *folder) close() error { return f.lock.Close() }
