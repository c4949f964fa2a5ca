package serial

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// SwitchToCompact says how to make a class's fields visible.
const SwitchToCompact = "switch the class to Compact serialization: in the client's configuration, call " +
	"getSerializationConfig().getCompactSerializationConfig().addClass(YourClass.class), and write the entries again"

// The refusals to look into an object.
var (
	// ErrStringFields is for a String, whose fields the shards would see.
	ErrStringFields = errors.New("a String has no fields, even if it holds JSON: write it as a HazelcastJsonValue to query them")
	ErrKeyFields    = errors.New("only the client can read this key. To query its fields, " + SwitchToCompact)
)

// A finding is what a path leads to.
type finding struct {
	values []Data // each with its own Java type; a null is nil
	// gap says that a Compact object had a null or an empty list on the way. To a predicate that is a
	// null, and to a count it is nothing.
	gap   bool
	parts parts // if set, an object or a list is found as itself, and not as compound
}

// compound stands for an object or a list, which no test passes.
var compound = newData(typeCompact, 0)

// locate returns the key or the value, whichever a path is about, and the steps into it.
func locate(path, key string, value Value) (object Data, steps []string, err error) {
	steps = strings.Split(strings.ReplaceAll(path, "[", ".["), ".")
	switch steps[0] {
	case "__key":
		object = KeyData(key)
		if kind, _ := object.open(); len(steps) > 1 && kind != typeCompact && kind != typeJSON && !object.isScalar() {
			err = ErrKeyFields
		}
		return object, steps[1:], err
	case "this":
		steps = steps[1:]
	}
	if len(steps) > 0 && value.Tag == tagString && suggested(value.Bytes) == typeJSON {
		err = ErrStringFields
	}
	return value.Data(), steps, err
}

func extract(path, key string, value Value, schemas Schemas) (finding, error) {
	object, steps, err := locate(path, key, value)
	if err != nil {
		return finding{}, err
	}
	return extractFrom(object, steps, schemas)
}

func extractFrom(object Data, steps []string, schemas Schemas) (found finding, err error) {
	err = found.in(object, steps, schemas)
	return found, err
}

func (f *finding) in(object Data, steps []string, schemas Schemas) (err error) {
	switch kind, in := object.open(); {
	case kind == typeCompact:
		var text []byte
		if text, err = render(&in, schemas, appendTyped, f.parts); err == nil {
			f.inCompact(gjson.ParseBytes(text), steps)
		}
	case kind == typeJSON, kind == typeString && len(steps) > 0:
		f.inJSON(gjson.ParseBytes(api.TrimBOM(in.sized())), steps, false)
	case len(steps) == 0:
		f.values = []Data{object}
	}
	return err
}

// appendTyped writes a scalar of a Compact object as its own Data, in base64. A scalar has the same
// bytes inside an object as alone.
func appendTyped(out []byte, kind typeID, in *input) ([]byte, bool) {
	object, ok := in.scalar(kind)
	return append(base64Text.AppendEncode(append(out, '"'), object[hashSize:]), '"'), ok
}

func isAny(step string) bool { return strings.EqualFold(step, "[any]") }

// follow takes a step other than [any].
func follow(at gjson.Result, step string) gjson.Result {
	if position, isPosition := strings.CutPrefix(step, "["); isPosition && at.IsArray() {
		return at.Get(strings.TrimSuffix(position, "]"))
	} else if !isPosition && at.IsObject() {
		return at.Get(gjson.Escape(step))
	}
	return gjson.Result{}
}

func (f *finding) inCompact(at gjson.Result, steps []string) {
	switch {
	case len(steps) == 0 && at.Type == gjson.JSON && f.parts == nil:
		f.values = append(f.values, compound)
	case len(steps) == 0 && at.Exists():
		f.values = append(f.values, f.parts.data(at))
	case at.Type != gjson.JSON || at.Raw == "[]":
		f.gap = true
	case !isAny(steps[0]):
		f.inCompact(follow(at, steps[0]), steps[1:])
	case at.IsArray():
		for _, element := range at.Array() {
			f.inCompact(element, steps[1:])
		}
	}
}

// inJSON finds null for what is missing, except that [any] passes over the elements that lack a field,
// and at the path's end over those that are no scalars.
func (f *finding) inJSON(at gjson.Result, steps []string, underAny bool) {
	switch {
	case !at.Exists() && underAny:
	case len(steps) == 0 && at.Type == gjson.JSON && f.parts != nil:
		f.values = append(f.values, JSON(at.Raw))
	case len(steps) == 0:
		f.values = append(f.values, fromJSON(at))
	case !isAny(steps[0]) || !at.IsArray():
		f.inJSON(follow(at, steps[0]), steps[1:], underAny)
	default:
		for _, element := range at.Array() {
			if len(steps) > 1 || element.Type != gjson.JSON {
				f.inJSON(element, steps[1:], true)
			}
		}
	}
}
