package serial

import (
	"math"

	"github.com/tidwall/gjson"
)

// A part is an object or an array inside a Compact object.
type part struct {
	object []byte // which is the same inside as alone
	of     int32  // the kind of an array's elements
}

// parts are noted by where each begins in the JSON that a renderer writes.
type parts map[int]part

// arrayTypes are the arrays that have a serializer of their own, by the kind of their elements.
var arrayTypes = map[int32]typeID{kindBoolean: -13, 3: typeBytes, 7: -15, 9: -16, 11: -17, 13: -18, 15: -19, 17: typeStrings}

// data returns what stands at a place in that JSON. An array of any other kind becomes an Object[].
func (p parts) data(at gjson.Result) Data {
	if at.IsObject() {
		return append(newData(typeCompact, 0), p[at.Index].object...)
	} else if !at.IsArray() {
		return decodeObject(at.Str)
	}
	kind, typed := arrayTypes[p[at.Index].of]
	if !typed {
		kind = typeArray
	}
	elements := at.Array()
	array := Data(order.AppendUint32(newData(kind, 0), uint32(len(elements))))
	for _, element := range elements {
		switch object := p.data(element); {
		case !typed:
			array, _ = array.nest(object) // Compact holds no Portable
		case object == nil:
			array = order.AppendUint32(array, math.MaxUint32)
		default:
			array = append(array, object[headerSize:]...)
		}
	}
	return array
}

// extractWhole is extract for what goes back to the client, and so also finds objects and lists as they are.
func extractWhole(path, key string, value Value, schemas Schemas) (finding, error) {
	object, steps, err := locate(path, key, value)
	if err != nil || len(steps) == 0 {
		return finding{values: []Data{object}}, err
	}
	found := finding{parts: parts{}}
	err = found.in(object, steps, schemas)
	return found, err
}
