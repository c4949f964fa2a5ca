package serial

import (
	"bytes"
	"cmp"
	"slices"
	"unicode/utf16"
)

// A Rank is an entry's place in the order of a paging predicate: by compareTo of its key or its value,
// and then by the key's hashCode. Where Hazelcast still has a tie, and so can skip an entry, the key's bytes decide.
type Rank struct {
	kind  typeID // the same for all whole numbers
	point point
	text  []uint16
	hash  int32
	key   Data
}

// NewRank returns the rank of the entry that has this key, and is ordered by the object by.
func NewRank(key, by Data) (Rank, error) {
	kind, in := by.open()
	r, ok := Rank{kind: kind, key: key}, by.isScalar()
	switch kind {
	case typeBoolean, typeChar, typeByte, typeShort, typeInteger, typeLong:
		if r.point.parts[0] = in.whole(kind); kind != typeBoolean && kind != typeChar {
			r.kind = typeLong
		}
	case typeString:
		r.text = utf16.Encode(bytes.Runes(in.sized()))
	case typeUUID:
		r.point.parts = [3]int64{in.int64(), in.int64()}
	case typeLocalDate:
		r.point.parts[0] = in.date().Unix()
	default:
		if ok {
			r.point, ok = readers[kind](by.text())
		}
	}
	if !ok || len(key) < headerSize {
		return r, Unsupported("a paging predicate that orders by %s, since it runs no Java: values goes by the values, and "+
			"keySet and entrySet by the keys, which must be strings, numbers, UUIDs or times", by.Class())
	}
	r.hash = key.hashCode()
	return r, nil
}

// Comparable reports whether both are of one type, without which Compare means nothing.
func (r Rank) Comparable(other Rank) bool { return r.kind == other.kind }

// Compare orders two ranks.
func (r Rank) Compare(other Rank) int {
	return cmp.Or(r.point.compare(other.point), slices.Compare(r.text, other.text),
		cmp.Compare(r.hash, other.hash), bytes.Compare(r.key[hashSize:], other.key[hashSize:]))
}

// whole reads a boolean, a character or a whole number.
func (in *input) whole(kind typeID) int64 {
	switch kind {
	case typeBoolean, typeByte:
		return int64(in.int8())
	case typeChar:
		return int64(uint16(in.int16()))
	case typeShort:
		return int64(in.int16())
	case typeInteger:
		return int64(in.int32())
	default:
		return in.int64()
	}
}

// hashCode is Java's for the usual types of keys, and 0 for the others.
func (d Data) hashCode() (hash int32) {
	fold := func(n int64) int32 { return int32(n ^ n>>32) }
	switch kind, in := d.open(); kind {
	case typeChar, typeByte, typeShort, typeInteger:
		return int32(in.whole(kind))
	case typeLong, typeDouble, typeDate:
		return fold(in.int64())
	case typeUUID:
		high, low := in.int64(), in.int64()
		return fold(high ^ low)
	case typeString:
		for _, unit := range utf16.Encode(bytes.Runes(in.sized())) {
			hash = 31*hash + int32(unit)
		}
	}
	return hash
}
