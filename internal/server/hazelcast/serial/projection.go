package serial

import (
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
)

const projectionFactory = -30

// The classes of Hazelcast's projections.
const (
	classSingleAttribute = iota
	classMultiAttribute
	classIdentity
)

const (
	maxProjected = 256     // attributes
	maxRow       = 4 << 20 // bytes; the same attribute may be asked for many times
)

// A Projection is one of Hazelcast's.
type Projection struct {
	Fields []string
	class  int32
}

// NewProjection reads a projection.
func NewProjection(object Data) (*Projection, error) {
	kind, in := object.open()
	class, ok := in.identified(kind, projectionFactory)
	if !ok || class < 0 || class > classIdentity {
		return nil, Unsupported("%s as a projection, since it runs no Java: use Projections.singleAttribute, multiAttribute or identity", object.Class())
	}
	p, count := &Projection{class: class}, int32(0)
	switch class {
	case classSingleAttribute:
		count = 1
	case classMultiAttribute:
		count = in.int32()
	}
	if count > maxProjected {
		return nil, api.ErrTooLarge.With("a projection may have %d attributes", maxProjected)
	}
	for range count {
		field := string(in.sized())
		if in.failed {
			return nil, ErrCorrupt
		} else if field == "" || strings.Contains(strings.ToLower(field), "[any]") {
			return nil, api.ErrInvalid.With("a projection's attribute cannot be empty or hold [any]")
		}
		p.Fields = append(p.Fields, field)
	}
	return p, nil
}

// Apply returns what the projection makes of an entry. Null is nil.
func (p *Projection) Apply(key string, value Value, schemas Schemas) (Data, error) {
	if p.class == classIdentity {
		return mapEntry(key, value)
	}
	row := Data(order.AppendUint32(newData(typeArray, 0), uint32(len(p.Fields))))
	for _, field := range p.Fields {
		found, err := extractWhole(field, key, value, schemas)
		var object Data
		if len(found.values) > 0 {
			object = found.values[0]
		}
		if err != nil || p.class == classSingleAttribute {
			return object, err
		} else if row, err = row.nest(object); err != nil {
			return nil, err
		} else if len(row) > maxRow {
			return nil, api.ErrTooLarge.With("the projection of key %q passes the limit of 4 MiB", key)
		}
	}
	return row, nil
}

// mapEntry returns a Map.Entry, as Hazelcast's LazyMapEntry.
func mapEntry(key string, value Value) (Data, error) {
	const mapFactory, classEntry = -4, 120
	entry, err := identifiedData(mapFactory, classEntry).nest(KeyData(key))
	if err != nil {
		return nil, err
	}
	return entry.nest(value.Data())
}

// nest appends an object to another. A Portable has offsets from the start of the outermost, so it cannot be moved.
func (d Data) nest(object Data) (Data, error) {
	switch kind, _ := object.open(); kind {
	case typeNull:
		return order.AppendUint32(d, uint32(typeNull)), nil
	case typePortable:
		return nil, Unsupported("a Portable object inside a projection's or an aggregator's result: use entrySet, or switch the class to Compact")
	default:
		return append(d, object[hashSize:]...), nil
	}
}
