package wal

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wire"
)

const formatVersion = 2

// The first byte of a record's body.
const (
	kindCommit = 'c' // opens a commit: its position and its length, this record included
	kindAppend = 'a' // an entry that extends its log
	kindMove   = 'm' // an entry that was copied forward
	kindState  = 's' // a group's range and values, which replace the last
)

const commitBodyBytes = 1 + 8 + 8

func encodeCommit(body []byte, commit extent) {
	body[0] = kindCommit
	binary.LittleEndian.PutUint64(body[1:], uint64(commit.position))
	binary.LittleEndian.PutUint64(body[9:], uint64(commit.bytes))
}

func decodeCommit(body []byte) (commit extent, ok bool) {
	if len(body) != commitBodyBytes || body[0] != kindCommit {
		return extent{}, false
	}
	return extent{int64(binary.LittleEndian.Uint64(body[1:])), int64(binary.LittleEndian.Uint64(body[9:]))}, true
}

// encodeEntry leaves out AppendedAt, which raft uses only for a metric.
func encodeEntry(w *wire.Writer, entry *raft.Log) {
	w.Uint(entry.Index)
	w.Uint(entry.Term)
	w.Byte(byte(entry.Type))
	w.Bytes(entry.Extensions)
	w.Bytes(entry.Data)
}

func decodeEntry(r *wire.Reader) raft.Log {
	return raft.Log{Index: r.Uint(), Term: r.Uint(), Type: raft.LogType(r.Byte()), Extensions: r.Bytes(), Data: r.Bytes()}
}

// A state is all that a group stores beside its entries. An entry exists only while the state
// covers it, so a truncation of any size is one small record.
type state struct {
	first, last uint64 // both zero while the log is empty
	values      map[string][]byte
}

func (s *state) covers(index uint64) bool { return index != 0 && s.first <= index && index <= s.last }

func (s *state) extend(index uint64) {
	if s.last == 0 {
		s.first = index
	}
	s.last = index
}

func (s *state) encode(w *wire.Writer) {
	w.Uint(s.first)
	w.Uint(s.last)
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		w.Text(name)
		w.Bytes(s.values[name])
	}
}

func decodeState(r *wire.Reader) state {
	decoded := state{first: r.Uint(), last: r.Uint(), values: map[string][]byte{}}
	for r.More() {
		name := r.Text()
		decoded.values[name] = bytes.Clone(r.Bytes())
	}
	return decoded
}
