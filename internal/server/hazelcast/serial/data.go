// Package serial owns Hazelcast's serialized objects: how keys and values are stored in the grid and
// given back, Compact schemas, and the reading of predicates, aggregators and projections.
package serial

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// Data is one serialized object: a partition hash, a type and the payload, all big-endian.
type Data []byte

const (
	hashSize   = 4
	headerSize = 8
)

type typeID int32

const (
	typeNull           typeID = 0
	typePortable       typeID = -1
	typeIdentified     typeID = -2
	typeByte           typeID = -3
	typeBoolean        typeID = -4
	typeChar           typeID = -5
	typeShort          typeID = -6
	typeInteger        typeID = -7
	typeLong           typeID = -8
	typeFloat          typeID = -9
	typeDouble         typeID = -10
	typeString         typeID = -11
	typeBytes          typeID = -12
	typeStrings        typeID = -20
	typeUUID           typeID = -21
	typeDate           typeID = -25
	typeBigInteger     typeID = -26
	typeBigDecimal     typeID = -27
	typeArray          typeID = -28
	typeHashSet        typeID = -37
	typeLinkedHashSet  typeID = -39
	typeLocalDate      typeID = -51
	typeLocalTime      typeID = -52
	typeLocalDateTime  typeID = -53
	typeOffsetDateTime typeID = -54
	typeCompact        typeID = -55
	typeSerializable   typeID = -100
	typeExternalizable typeID = -101
	typeJSON           typeID = -130
)

// The refusals of an object.
var (
	ErrCorrupt     = errors.New("the serialized object is cut short or corrupt")
	ErrUnsupported = errors.New("paygrid does not support")
)

// Unsupported returns an ErrUnsupported whose message goes on with what is not supported.
func Unsupported(format string, args ...any) error {
	return fmt.Errorf("%w "+format, append([]any{ErrUnsupported}, args...)...)
}

var order = binary.BigEndian

func newData(kind typeID, room int) Data {
	return order.AppendUint32(make(Data, hashSize, headerSize+room), uint32(kind))
}

func sized[T string | []byte](kind typeID, content T) Data {
	return append(order.AppendUint32(newData(kind, 4+len(content)), uint32(len(content))), content...)
}

// String returns a java.lang.String.
func String(text string) Data { return sized(typeString, text) }

// JSON returns a HazelcastJsonValue.
func JSON(text string) Data { return sized(typeJSON, text) }

// Long returns a java.lang.Long.
func Long(n int64) Data { return order.AppendUint64(newData(typeLong, 8), uint64(n)) }

// Double returns a java.lang.Double.
func Double(n float64) Data { return order.AppendUint64(newData(typeDouble, 8), math.Float64bits(n)) }

func boolean(v bool) Data {
	if v {
		return append(newData(typeBoolean, 1), 1)
	}
	return append(newData(typeBoolean, 1), 0)
}

// identifiedData begins an object of one of Hazelcast's own classes.
func identifiedData(factory, class int32) Data {
	return order.AppendUint32(order.AppendUint32(append(newData(typeIdentified, 0), 1), uint32(factory)), uint32(class))
}

// OrNil returns nil for a serialized null, which the Node.js client sends where the others send none.
func OrNil(object Data) Data {
	if kind, in := object.open(); kind == typeNull && !in.failed {
		return nil
	}
	return object
}

// open returns the object's type and a reader of its payload.
func (d Data) open() (typeID, input) {
	in := input{rest: d}
	in.take(hashSize)
	return typeID(in.int32()), in
}

// An input reads a payload. Reading past its end gives zeros and sets failed.
type input struct {
	rest   []byte
	failed bool
}

var zeros [8]byte

func (in *input) take(size int) []byte {
	if size < 0 || size > len(in.rest) {
		in.failed, in.rest = true, nil
		return zeros[:]
	}
	taken := in.rest[:size:size]
	in.rest = in.rest[size:]
	return taken
}

func (in *input) int8() int8   { return int8(in.take(1)[0]) }
func (in *input) int16() int16 { return int16(order.Uint16(in.take(2))) }
func (in *input) int32() int32 { return int32(order.Uint32(in.take(4))) }
func (in *input) int64() int64 { return int64(order.Uint64(in.take(8))) }

// sized reads a string's or an array's bytes. Null is nil.
func (in *input) sized() []byte {
	size := in.int32()
	if size == -1 {
		return nil
	}
	return in.take(int(size))
}

// identified reads the header of one of Hazelcast's own classes, and returns the class if it comes
// from this factory.
func (in *input) identified(kind typeID, factory int32) (class int32, ok bool) {
	if kind != typeIdentified || in.int8()&1 == 0 || in.int32() != factory {
		return 0, false
	}
	return in.int32(), true
}
