package serial

import (
	"math"

	"github.com/tidwall/gjson"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// A renderer writes a Compact object as JSON.
//
// An object is its schema's ID, then its data, then the offsets of its fields of variable size. Offsets
// may point anywhere, so a small object could stand for a huge one: the output is what is bounded.
type renderer struct {
	schemas Schemas
	leaf    leafWriter
	parts   parts // nil if nobody asks
	out     []byte
	depth   int
	err     error
}

type leafWriter func(out []byte, kind typeID, in *input) ([]byte, bool)

func render(in *input, schemas Schemas, leaf leafWriter, parts parts) ([]byte, error) {
	r := renderer{schemas: schemas, leaf: leaf, parts: parts, out: make([]byte, 0, 3*min(len(in.rest), 1<<10))}
	r.element(typeCompact, in)
	return r.out, r.err
}

// going notes the first fault, and reports whether there is none.
func (r *renderer) going(in *input) bool {
	switch {
	case r.err != nil:
	case in.failed:
		r.err = ErrCorrupt
	case len(r.out) > api.MaxValue:
		r.err = api.ErrTooLarge.With("value: as JSON, the Compact object passes the limit of 1 MiB")
	case r.depth > api.MaxDepth:
		r.err = api.ErrInvalid.With("value: the Compact object is nested deeper than the limit of %d", api.MaxDepth)
	}
	return r.err == nil
}

func (r *renderer) element(kind typeID, in *input) {
	if kind == typeCompact {
		start, before := len(r.out), in.rest
		r.depth++
		r.object(in)
		if r.depth--; r.parts != nil {
			r.parts[start] = part{object: before[:len(before)-len(in.rest)]}
		}
	} else {
		r.out, _ = r.leaf(r.out, kind, in)
	}
	r.going(in)
}

func (r *renderer) object(in *input) {
	id := in.int64()
	if !r.going(in) {
		return
	}
	schema, err := r.schemas(id)
	if err != nil {
		r.err = err
		return
	}
	size := schema.fixedSize
	if schema.variables > 0 {
		size = int(in.int32())
	}
	body := readRegion(in, size, schema.variables)
	in.failed = in.failed || size < schema.fixedSize
	r.out = append(r.out, '{')
	for i := 0; i < len(schema.Fields) && r.going(in); i++ {
		field, place := schema.Fields[i], schema.places[i]
		r.separate(i)
		r.out = append(gjson.AppendJSONString(r.out, field.Name), ':')
		switch kind := fieldKinds[field.Kind]; {
		case field.Kind == kindBoolean:
			r.bit(body.data, place)
		case kind.size > 0:
			r.element(kind.element, &input{rest: body.data[place:]})
		default:
			r.variable(field, body.at(place))
		}
	}
	r.out = append(r.out, '}')
}

func (r *renderer) variable(field Field, in *input) {
	switch {
	case in == nil:
		r.out = append(r.out, "null"...)
	case field.isArray():
		r.array(Field{Kind: field.Kind - 1}, in)
	default:
		r.element(fieldKinds[field.Kind].element, in)
	}
}

func (r *renderer) array(of Field, in *input) {
	count := int(in.int32())
	var item func(i int)
	switch kind := fieldKinds[of.Kind]; {
	case of.Kind == kindBoolean:
		bits := in.take((count + 7) / 8)
		item = func(i int) { r.bit(bits, i) }
	case kind.size > 0:
		item = func(int) { r.element(kind.element, in) }
	default:
		size := count
		count = int(in.int32())
		body := readRegion(in, size, count)
		item = func(i int) { r.variable(of, body.at(i)) }
	}
	in.failed = in.failed || count < 0
	if r.parts != nil {
		r.parts[len(r.out)] = part{of: of.Kind}
	}
	r.out = append(r.out, '[')
	for i := 0; r.going(in) && i < count; i++ {
		r.separate(i)
		item(i)
	}
	r.out = append(r.out, ']')
}

func (r *renderer) bit(bits []byte, i int) {
	r.element(typeBoolean, &input{rest: []byte{bits[i/8] >> (i % 8) & 1}})
}

func (r *renderer) separate(i int) {
	if i > 0 {
		r.out = append(r.out, ',')
	}
}

// A region is data with a table of offsets into it, which are as narrow as the data's size allows.
type region struct {
	data, offsets []byte
	width         int
}

func readRegion(in *input, size, count int) region {
	width := 4
	if size < math.MaxUint8 {
		width = 1
	} else if size < math.MaxUint16 {
		width = 2
	}
	return region{in.take(size), in.take(count * width), width}
}

// at returns a reader of the i'th item, or nil if that is null.
func (g region) at(i int) *input {
	offset := 0
	for _, b := range g.offsets[i*g.width:][:g.width] {
		offset = offset<<8 | int(b)
	}
	if offset == 1<<(8*g.width)-1 {
		return nil
	}
	in := &input{rest: g.data}
	in.take(offset)
	return in
}
