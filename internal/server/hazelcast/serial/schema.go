package serial

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"unicode/utf16"
)

// A Schema describes one version of a Compact class. Make one with NewSchema.
type Schema struct {
	Name   string  `json:"name"`
	Fields []Field `json:"fields"` // by name

	id        int64
	places    []int // per field: its offset, or a boolean's offset in bits, or else its index
	fixedSize int
	variables int
}

// A Field is one field of a Schema.
type Field struct {
	Name string `json:"name"`
	Kind int32  `json:"kind"`
}

// Schemas returns the schema that has an ID.
type Schemas func(id int64) (*Schema, error)

// A fieldKind is a FieldKind that is no array. The kind after each is an array of it.
type fieldKind struct {
	element typeID
	size    int // in bytes; 0 for a variable size
}

const kindBoolean = 1 // takes one bit

var fieldKinds = map[int32]fieldKind{
	kindBoolean: {typeBoolean, 0}, 3: {typeByte, 1}, 7: {typeShort, 2}, 9: {typeInteger, 4}, 11: {typeLong, 8},
	13: {typeFloat, 4}, 15: {typeDouble, 8}, 17: {typeString, 0}, 19: {typeBigDecimal, 0},
	21: {typeLocalTime, 0}, 23: {typeLocalDate, 0}, 25: {typeLocalDateTime, 0}, 27: {typeOffsetDateTime, 0}, 29: {typeCompact, 0},
	// These can be null, which gives them a variable size.
	33: {typeBoolean, 0}, 35: {typeByte, 0}, 37: {typeShort, 0}, 39: {typeInteger, 0}, 41: {typeLong, 0},
	43: {typeFloat, 0}, 45: {typeDouble, 0},
}

func (f Field) isArray() bool { return f.Kind%2 == 0 }

// NewSchema checks the fields and lays them out as every client does: those of fixed size first,
// the largest leading, then the booleans as bits.
func NewSchema(name string, fields []Field) (*Schema, error) {
	s := &Schema{Name: name, Fields: slices.Clone(fields), places: make([]int, len(fields))}
	slices.SortFunc(s.Fields, func(a, b Field) int { // in Java's order
		return slices.Compare(utf16.Encode([]rune(a.Name)), utf16.Encode([]rune(b.Name)))
	})
	var fixed, booleans []int
	for i, field := range s.Fields {
		kind, known := fieldKinds[(field.Kind-1)|1]
		switch {
		case !known:
			return nil, Unsupported("the type of field %.80q in the Compact class %.80q, which is none of Hazelcast 5.7's", field.Name, name)
		case i > 0 && field.Name == s.Fields[i-1].Name:
			return nil, fmt.Errorf("%w: the Compact class %.80q has the field %.80q twice", ErrCorrupt, name, field.Name)
		case field.Kind == kindBoolean:
			booleans = append(booleans, i)
		case kind.size > 0 && !field.isArray():
			fixed = append(fixed, i)
		default:
			s.places[i] = s.variables
			s.variables++
		}
	}
	size := func(i int) int { return fieldKinds[s.Fields[i].Kind].size }
	slices.SortStableFunc(fixed, func(a, b int) int { return cmp.Compare(size(b), size(a)) })
	for _, i := range fixed {
		s.places[i] = s.fixedSize
		s.fixedSize += size(i)
	}
	for bit, i := range booleans {
		s.places[i] = 8*s.fixedSize + bit
	}
	s.fixedSize += (len(booleans) + 7) / 8
	s.id = s.fingerprint()
	return s, nil
}

// ID returns the number by which objects name their schema.
func (s *Schema) ID() int64 { return s.id }

// fingerprint is the 64-bit Rabin fingerprint, which every client computes for itself.
func (s *Schema) fingerprint() int64 {
	number := func(out []byte, n int) []byte { return binary.LittleEndian.AppendUint32(out, uint32(n)) }
	text := func(out []byte, text string) []byte { return append(number(out, len(text)), text...) }
	described := number(text(nil, s.Name), len(s.Fields))
	for _, field := range s.Fields {
		described = number(text(described, field.Name), int(field.Kind))
	}
	const polynomial = 0xc15d213aa4d7a795
	sum := uint64(polynomial)
	for _, b := range described {
		sum ^= uint64(b)
		for range 8 {
			sum = sum>>1 ^ polynomial&-(sum&1)
		}
	}
	return int64(sum)
}
