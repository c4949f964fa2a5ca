package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decode walks YAML beside the Go value that it fills. The library decodes each leaf; the walk is
// ours because the library cannot name the path of a fault, nor be strict on a subtree.
func (s Section) decode(node *yaml.Node, target reflect.Value, path []string) error {
	node = resolve(node)
	if target.Type() == reflect.TypeFor[Section]() {
		target.Set(reflect.ValueOf(Section{s.file, slices.Clone(path), node, s.lookup}))
		return nil
	}
	if isNull(node) {
		if isQuantity(target.Type()) && node.Value == "" { // a written null asks for the default
			return s.noValue(node, target, path)
		} else if target.Kind() == reflect.Slice && target.IsNil() && node.Value == "" {
			target.Set(reflect.MakeSlice(target.Type(), 0, 0))
		}
		return nil
	}
	if target.Type() == reflect.TypeFor[Index]() {
		node = expandIndex(node)
	}
	if _, custom := target.Addr().Interface().(yaml.Unmarshaler); custom {
		return s.leaf(node, target, path)
	}
	switch kind := target.Kind(); {
	case kind == reflect.Pointer:
		if target.IsNil() {
			target.Set(reflect.New(target.Type().Elem()))
		}
		return s.decode(node, target.Elem(), path)
	case kind == reflect.Slice:
		return s.list(node, target, path)
	case kind == reflect.Struct && node.Kind == yaml.MappingNode:
		return s.fields(node, target, path)
	case kind == reflect.Map && node.Kind == yaml.MappingNode:
		return s.entries(node, target, path)
	default:
		return s.leaf(node, target, path)
	}
}

// needed is decode for a place that has no default.
func (s Section) needed(node *yaml.Node, target reflect.Value, path []string) error {
	if isNull(resolve(node)) {
		return s.noValue(node, target, path)
	}
	return s.decode(node, target, path)
}

func (s Section) noValue(node *yaml.Node, target reflect.Value, path []string) error {
	return s.errorAt(node, path, fmt.Errorf("has no value; expected %s", describe(target.Type())))
}

// list also takes a single value, as a list of one.
func (s Section) list(node *yaml.Node, target reflect.Value, path []string) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	target.Set(reflect.MakeSlice(target.Type(), 0, 0))
	for i, item := range items {
		target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem()))) // so that a fault is found before all is allocated
		if err := s.needed(item, target.Index(i), append(path, strconv.Itoa(i))); err != nil {
			return err
		}
	}
	return nil
}

func (s Section) entries(node *yaml.Node, target reflect.Value, path []string) error {
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	decode := s.decode
	if isQuantity(target.Type().Elem()) {
		decode = s.needed
	}
	return s.pairs(node, path, func(key string) string { return key }, func(name string, keyNode, valueNode *yaml.Node) error {
		key, value := reflect.New(target.Type().Key()).Elem(), reflect.New(target.Type().Elem()).Elem()
		if err := s.leaf(keyNode, key, path); err != nil {
			return err
		}
		err := decode(valueNode, value, append(path, name))
		target.SetMapIndex(key, value)
		return err
	})
}

// A field is a struct's, with what its config tag says.
type field struct {
	reflect.Value
	required, lower bool
	notNull         bool // may be left out, but needs a value if it is given
	auto            bool // a number above 0, or the word for 0
}

func (s Section) fields(node *yaml.Node, target reflect.Value, path []string) error {
	known, given := map[string]field{}, map[string]bool{}
	collectFields(target, known)
	err := s.pairs(node, path, normalize, func(name string, key, value *yaml.Node) error {
		f, ok := known[name]
		if !ok {
			keys := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
			return s.errorAt(key, path, fmt.Errorf("unknown key %.100q; the keys here are %s", key.Value, keys))
		}
		decode := s.decode
		if given[name] = true; f.required || f.notNull {
			decode = s.needed
		} else if f.auto {
			decode = s.numberOrAuto
		}
		err := decode(value, f.Value, append(path, name))
		if f.lower && f.Kind() == reflect.String {
			f.SetString(strings.ToLower(f.String()))
		}
		return err
	})
	maps.DeleteFunc(known, func(name string, f field) bool { return given[name] || !f.required })
	if err == nil && len(known) > 0 {
		return s.errorAt(node, path, fmt.Errorf("%s is missing", slices.Sorted(maps.Keys(known))[0]))
	}
	return err
}

// pairs visits a mapping's keys, those merged in with << first.
func (s Section) pairs(node *yaml.Node, path []string, name func(string) string, visit func(name string, key, value *yaml.Node) error) error {
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		var err error
		switch merged := resolve(value); {
		case key.Tag == "!!merge" && merged.Kind == yaml.MappingNode && len(seen) == 0:
			err = s.pairs(merged, path, name, visit)
		case key.Tag == "!!merge":
			err = s.errorAt(key, path, fmt.Errorf("<< must come before the other keys, and take one alias"))
		case seen[name(key.Value)]:
			err = s.errorAt(key, path, fmt.Errorf("key %.140q is given twice", key.Value))
		default:
			seen[name(key.Value)] = true
			err = visit(name(key.Value), key, value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func collectFields(target reflect.Value, known map[string]field) {
	for declared, value := range target.Fields() {
		name, options, _ := strings.Cut(declared.Tag.Get("yaml"), ",")
		switch {
		case options == "inline":
			collectFields(value, known)
			continue
		case !declared.IsExported() || name == "-":
			continue
		case name == "":
			name = strings.ToLower(declared.Name)
		}
		rules := strings.Split(declared.Tag.Get("config"), ",")
		has := func(rule string) bool { return slices.Contains(rules, rule) }
		known[name] = field{value, has("required"), has("lower"), has("notnull"), has("auto")}
	}
}

// normalize lets a key be typed as its flag is, or in another case.
func normalize(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
