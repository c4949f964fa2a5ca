package wal

import (
	"bytes"
	"encoding/binary"
)

// SetAll stores several small values in one atomic write. An empty value deletes its name.
func (l *Log) SetAll(values map[string][]byte) error {
	return l.update(func() (changed bool, _ error) {
		for name, value := range values {
			changed = changed || !bytes.Equal(l.state.values[name], value)
			if len(value) == 0 {
				delete(l.state.values, name)
			} else {
				l.state.values[name] = bytes.Clone(value)
			}
		}
		return changed, nil
	})
}

// Value returns a stored value, or nil.
func (l *Log) Value(name string) []byte {
	l.mutex.RLock()
	defer l.mutex.RUnlock()
	return l.state.values[name]
}

// Number returns a value that was stored as EncodeNumber gives it, or zero.
func (l *Log) Number(name string) uint64 {
	number, _ := binary.Uvarint(l.Value(name))
	return number
}

// EncodeNumber gives a number's stored form. Zero is the same as no value.
func EncodeNumber(number uint64) []byte {
	if number == 0 {
		return nil
	}
	return binary.AppendUvarint(nil, number)
}

// Set implements raft.StableStore.
func (l *Log) Set(name, value []byte) error { return l.SetAll(map[string][]byte{string(name): value}) }

// Get implements raft.StableStore.
func (l *Log) Get(name []byte) ([]byte, error) { return l.Value(string(name)), nil }

// SetUint64 implements raft.StableStore.
func (l *Log) SetUint64(name []byte, number uint64) error { return l.Set(name, EncodeNumber(number)) }

// GetUint64 implements raft.StableStore.
func (l *Log) GetUint64(name []byte) (uint64, error) { return l.Number(string(name)), nil }
