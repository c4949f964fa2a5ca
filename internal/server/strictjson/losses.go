package strictjson

import (
	"cmp"
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// escape matches one escape of a JSON string. Its group is half of a surrogate pair, standing alone.
var escape = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f])|.)`)

// checkLosses walks JSON beside the type that it was decoded into, and finds what the decoding lost.
// It follows the type, since a stored value is kept byte for byte and may hold anything.
func checkLosses(name string, value gjson.Result, t reflect.Type) (err error) {
	t = direct(t)
	switch kind := t.Kind(); {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
	case kind == reflect.String && strings.Contains(value.Raw, `\u`):
		for rest := value.Raw; ; {
			at := escape.FindStringSubmatchIndex(rest)
			if at == nil {
				break
			} else if at[2] >= 0 {
				return api.ErrInvalid.With("%.60s: holds half of a surrogate pair, which is no character", api.MaskDigits(name))
			}
			rest = rest[at[1]:]
		}
	case kind == reflect.Slice && value.IsArray():
		value.ForEach(func(_, element gjson.Result) bool {
			err = checkLosses(name, element, t.Elem())
			return err == nil
		})
	case (kind == reflect.Struct || kind == reflect.Map) && value.IsObject():
		seen := map[string]bool{}
		value.ForEach(func(key, element gjson.Result) bool {
			member := memberOf(t, key.Str)
			if seen[member.name] {
				err = api.ErrInvalid.With("%.60s: given twice", api.MaskDigits(member.name))
			} else if kind == reflect.Map && member.holds.Kind() == reflect.String && element.Type == gjson.Null {
				err = api.ErrInvalid.With("%.60s: expected text in quotes, and null would be kept as an empty one", api.MaskDigits(name))
			} else {
				seen[member.name], err = true, checkLosses(member.name, element, member.holds)
			}
			return err == nil
		})
	}
	return err
}

// A member is a struct's field or a map's entry.
type member struct {
	name  string
	holds reflect.Type
}

// memberOf finds where a key goes as encoding/json does: by its exact name, or else in any letter case.
func memberOf(t reflect.Type, key string) member {
	if t.Kind() == reflect.Map {
		return member{key, t.Elem()}
	}
	var folded member
	for _, field := range fieldsOf(t) {
		if field.name == key {
			return field
		} else if folded.holds == nil && strings.EqualFold(field.name, key) {
			folded = field
		}
	}
	return cmp.Or(folded, member{key, reflect.TypeFor[any]()})
}

var fields sync.Map // of []member, by struct type

func fieldsOf(t reflect.Type) (all []member) {
	if known, ok := fields.Load(t); ok {
		return known.([]member)
	}
	var promoted []member
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if inner := direct(field.Type); field.Anonymous && name == "" && inner.Kind() == reflect.Struct && inner != t {
			promoted = append(promoted, fieldsOf(inner)...)
		} else if field.IsExported() && name != "-" {
			all = append(all, member{cmp.Or(name, field.Name), field.Type})
		}
	}
	all = append(all, promoted...)
	fields.Store(t, all)
	return all
}

func direct(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}
