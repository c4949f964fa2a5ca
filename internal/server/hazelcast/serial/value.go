package serial

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Value is an object as the grid stores it: Bytes are what queries and the other protocols see, and
// Tag is what it takes to give the object back. Equal objects have equal Values.
//
// There is no Tag where the bytes alone suggest the object, as they must for what other protocols wrote.
type Value struct {
	Bytes []byte
	Tag   string
}

// The tags. They are stored: never change one.
const (
	tagString = "String"
	tagJSON   = "HazelcastJsonValue"
	tagBytes  = "byte[]"
	// tagOpaque marks an object that only Java can read. The bytes are its Data.
	tagOpaque = "serialized"
	// tagObject comes before the Data, where the bytes are a rendering in JSON. Rebuilding
	// from JSON would not give the same bytes: a Compact writer chooses the order of its fields.
	tagObject = "object:"
)

// OpaquePrefix begins the bytes of every opaque value.
const OpaquePrefix = "\x00\x00\x00\x00"

// Store returns an object as the grid stores it. The result may share the object's memory.
func Store(object Data, schemas Schemas) (Value, error) {
	kind, in := object.open()
	if in.failed || kind == typeNull {
		return Value{}, ErrCorrupt
	}
	switch kind {
	case typeString, typeJSON, typeBytes:
		value := Value{Bytes: in.sized()}
		if value.Bytes == nil || in.failed || len(in.rest) > 0 {
			return Value{}, ErrCorrupt
		}
		if suggested(value.Bytes) != kind {
			value.Tag = contentTags[kind]
		}
		return value, nil
	case typeCompact:
		text, err := render(&in, schemas, appendScalar, nil)
		return Value{text, objectTag(object)}, err
	}
	text, ok := appendScalar(nil, kind, &in)
	if !ok || in.failed {
		return Value{append([]byte(OpaquePrefix), object[hashSize:]...), tagOpaque}, nil
	}
	value := Value{Bytes: text}
	if !bytes.Equal(value.Data()[hashSize:], object[hashSize:]) {
		value.Tag = objectTag(object)
	}
	return value, nil
}

var contentTags = map[typeID]string{typeString: tagString, typeJSON: tagJSON, typeBytes: tagBytes}

func objectTag(object Data) string { return tagObject + string(object[hashSize:]) }

// suggested returns the type of bytes that have no tag, with typeDouble for any number or boolean.
func suggested(content []byte) typeID {
	switch {
	case !utf8.Valid(content):
		return typeBytes
	case !gjson.ValidBytes(content):
		return typeString
	}
	switch bytes.TrimSpace(content)[0] {
	case '{', '[':
		return typeJSON
	case '"', 'n':
		return typeString
	default:
		return typeDouble
	}
}

// Data returns the object.
func (v Value) Data() Data {
	switch v.Tag {
	case tagString:
		return sized(typeString, v.Bytes)
	case tagJSON:
		return sized(typeJSON, v.Bytes)
	case tagBytes:
		return sized(typeBytes, v.Bytes)
	case tagOpaque:
		return v.Bytes
	}
	if object, ok := strings.CutPrefix(v.Tag, tagObject); ok {
		return append(make(Data, hashSize, hashSize+len(object)), object...)
	}
	if kind := suggested(v.Bytes); kind != typeDouble {
		return sized(kind, v.Bytes)
	}
	return fromJSON(gjson.ParseBytes(v.Bytes))
}

// Is reports whether the value is this object, as Hazelcast compares them: by their serialized bytes.
func (v Value) Is(object Data) bool {
	own := v.Data()
	return min(len(own), len(object)) >= hashSize && bytes.Equal(own[hashSize:], object[hashSize:])
}

// Opaque reports whether the value has fields that only Java can read.
func (v Value) Opaque() bool { return v.Tag == tagOpaque }

// Ambiguous reports whether the object is a string that the grid's queries take for JSON, such as "12".
func (d Data) Ambiguous() bool {
	kind, in := d.open()
	return kind == typeString && gjson.ValidBytes(api.TrimBOM(in.sized()))
}
