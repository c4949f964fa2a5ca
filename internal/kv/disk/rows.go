package disk

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"runtime"
	"weak"

	"github.com/dgraph-io/badger/v4"

	"github.com/paygrid/paygrid/internal/fsm/table"
)

// Spaces 0 and 1 hold the notes of each database: whose it is, and how far each space was swept.
const ownerNote = "owner"

const spaceBytes = 8

func rowKey[K string | []byte](space table.Space, key K) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, spaceBytes+len(key)), uint64(space)), key...)
}

// A view is the rows as of one commit. They are kept for as long as anyone has the view. The store numbers
// its commits itself, since badger would make a read wait for the sync of a write.
type view struct {
	store  *Store
	dbs    [2]*badger.DB // nil before the first commit
	serial uint64
	whole  uint64 // the last that both databases have
}

// Pin returns rows that no later write changes.
func (s *Store) Pin() table.Rows { return s.latest.Load() }

// Get reads the latest rows.
func (s *Store) Get(space table.Space, key string) []byte { return s.latest.Load().Get(space, key) }

// Range reads the latest rows.
func (s *Store) Range(space table.Space, from, to string, backward bool) iter.Seq2[string, []byte] {
	return s.latest.Load().Range(space, from, to, backward)
}

func (s *Store) publish(v *view) {
	s.views = append(s.views, weak.Make(v))
	s.latest.Store(v)
}

func (v *view) Get(space table.Space, key string) []byte {
	value, err := v.get(space, key)
	if err != nil { // the file of a large value may just have been rewritten
		value, err = v.get(space, key)
	}
	if err != nil {
		v.store.Damaged(err)
	}
	return value
}

func (v *view) get(space table.Space, key string) ([]byte, error) {
	db := v.dbs[space&1]
	if db == nil {
		return nil, nil
	}
	defer runtime.KeepAlive(v)
	defer v.store.leave()
	v.store.enter()
	txn := db.NewTransactionAt(v.serial, false)
	defer txn.Discard()
	item, err := txn.Get(rowKey(space, key))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return valueOf(item, []byte{})
}

func valueOf(item *badger.Item, buffer []byte) ([]byte, error) {
	value, err := item.ValueCopy(buffer)
	if err == nil && len(value) == 0 && item.ValueSize() > 0 { // badger only logs it
		err = errors.New("a large value is unreadable")
	}
	return value, err
}

func (v *view) Range(space table.Space, from, to string, backward bool) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		low, high := rowKey(space, from), rowKey(space, to)
		shared := 0
		for shared < min(len(low), len(high)) && low[shared] == high[shared] {
			shared++
		}
		start := low
		if backward {
			start = high
		}
		for key, value := range v.scan(low[:shared], start, backward) {
			switch {
			case backward && bytes.Equal(key, high):
			case bytes.Compare(key, low) < 0 || bytes.Compare(key, high) >= 0 || !yield(string(key[spaceBytes:]), value):
				return
			}
		}
	}
}

// scan yields the rows with a prefix, from one on. Their keys and values are good until the next.
func (v *view) scan(prefix, start []byte, backward bool) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		db := v.dbs[start[spaceBytes-1]&1]
		if db == nil {
			return
		}
		defer runtime.KeepAlive(v)
		defer v.store.leave()
		v.store.enter()
		txn := db.NewTransactionAt(v.serial, false)
		defer txn.Discard()
		rows := txn.NewIterator(badger.IteratorOptions{Prefix: prefix, Reverse: backward})
		defer rows.Close()
		var value []byte
		for rows.Seek(start); rows.Valid(); rows.Next() {
			var err error
			if value, err = valueOf(rows.Item(), value); err != nil {
				v.store.Damaged(err)
			} else if !yield(rows.Item().Key(), value) {
				return
			}
			v.store.checkOpen()
		}
	}
}

// A commit ends at the first boundary past either of these, which leaves badger room for what may come before one.
const (
	commitBytes = 1 << 20
	commitRows  = 8000
)

// A writer gathers rows for a commit. Its Range does not see them.
type writer struct {
	*Store
	until context.Context
	rows  map[string][]byte // by whole key; nil deletes
	bytes int
}

// write stores all that work writes, and returns why it was cut short if it was.
func (s *Store) write(until context.Context, work func(*writer)) (err error) {
	defer table.Catch(&err)
	w := &writer{Store: s, until: until, rows: map[string][]byte{}}
	work(w)
	w.commit()
	return nil
}

func (w *writer) Get(space table.Space, key string) []byte {
	if value, written := w.rows[string(rowKey(space, key))]; written {
		return value
	}
	return w.Store.Get(space, key)
}

func (w *writer) Set(space table.Space, key string, value []byte) {
	w.put(rowKey(space, key), append([]byte{}, value...))
}

func (w *writer) Delete(space table.Space, key string) { w.put(rowKey(space, key), nil) }

func (w *writer) put(key, value []byte) {
	w.rows[string(key)], w.bytes = value, w.bytes+len(key)+len(value)
}

func (w *writer) Boundary() {
	if err := w.until.Err(); err != nil {
		table.Fail(err)
	}
	if w.bytes >= commitBytes || len(w.rows) >= commitRows {
		w.commit()
	}
}

func (w *writer) commit() {
	if len(w.rows) == 0 {
		return
	}
	defer w.leave()
	w.enter()
	w.committing.Lock()
	defer w.committing.Unlock()
	// Badger writes through mappings, where a full disk would kill the process.
	if w.failWrite(w.host.Log.CheckSpace()); w.dbs[0] == nil {
		w.failWrite(w.open())
	}
	serial := w.latest.Load().serial + 1
	for notes := range table.Space(2) {
		// This row also keeps the last serial in the database, whatever else is deleted.
		w.Set(notes, ownerNote, []byte(w.host.NodeID))
	}
	for i := range w.dbs {
		w.failWrite(w.commitTo(i, serial))
	}
	w.publish(&view{w.Store, w.dbs, serial, serial})
	clear(w.rows)
	w.bytes = 0
}

func (w *writer) commitTo(db int, serial uint64) (err error) {
	txn := w.dbs[db].NewTransactionAt(serial, true)
	defer txn.Discard()
	for key, value := range w.rows {
		if int(key[spaceBytes-1]&1) != db {
			continue
		} else if value == nil {
			err = txn.Delete([]byte(key))
		} else {
			err = txn.Set([]byte(key), value)
		}
		if err != nil {
			return err
		}
	}
	return txn.CommitAt(serial, nil)
}
