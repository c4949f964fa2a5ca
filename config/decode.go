package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// maxValues stops a file whose aliases multiply, or refer to themselves.
const maxValues = 1_000_000

var variable = regexp.MustCompile(`\$\{\w+\}`)

// A decoder walks YAML beside the Go value that it fills. The library decodes each leaf; the walk
// is ours because the library cannot name the path of a fault, nor be strict on a subtree.
type decoder struct {
	Section
	budget *int
}

func (d decoder) decode(node *yaml.Node, target reflect.Value, path []string) error {
	if *d.budget--; *d.budget < 0 || len(path) > 64 {
		return d.errorAt(node, nil, errors.New("too many values, or aliases that repeat without end"))
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if target.Type() == reflect.TypeFor[Section]() {
		target.Set(reflect.ValueOf(Section{d.file, slices.Clone(path), node, d.lookup}))
		return nil
	}
	if isNull(node) {
		return nil
	}
	if target.Type() == reflect.TypeFor[Index]() {
		node = expandIndex(node)
	}
	if _, custom := target.Addr().Interface().(yaml.Unmarshaler); custom {
		return d.leaf(node, target, path)
	}
	switch kind := target.Kind(); {
	case kind == reflect.Pointer:
		if target.IsNil() {
			target.Set(reflect.New(target.Type().Elem()))
		}
		return d.decode(node, target.Elem(), path)
	case kind == reflect.Slice:
		return d.list(node, target, path)
	case kind == reflect.Struct && node.Kind == yaml.MappingNode:
		return d.fields(node, target, path)
	case kind == reflect.Map && node.Kind == yaml.MappingNode:
		return d.entries(node, target, path)
	default:
		return d.leaf(node, target, path)
	}
}

// list also takes a single value, as a list of one.
func (d decoder) list(node *yaml.Node, target reflect.Value, path []string) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		if err := d.decode(item, target.Index(i), append(path, strconv.Itoa(i))); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) entries(node *yaml.Node, target reflect.Value, path []string) error {
	if target.IsNil() {
		target.Set(reflect.MakeMap(target.Type()))
	}
	return d.pairs(node, path, func(key string) string { return key }, func(name string, keyNode, valueNode *yaml.Node) error {
		key, value := reflect.New(target.Type().Key()).Elem(), reflect.New(target.Type().Elem()).Elem()
		if err := d.leaf(keyNode, key, path); err != nil {
			return err
		}
		err := d.decode(valueNode, value, append(path, name))
		target.SetMapIndex(key, value)
		return err
	})
}

func (d decoder) fields(node *yaml.Node, target reflect.Value, path []string) error {
	known, missing := map[string]reflect.Value{}, map[string]bool{}
	collectFields(target, known, missing)
	err := d.pairs(node, path, normalize, func(name string, key, value *yaml.Node) error {
		field, ok := known[name]
		if !ok {
			keys := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
			return d.errorAt(key, path, fmt.Errorf("unknown key %q; the keys here are %s", key.Value, keys))
		}
		delete(missing, name)
		return d.decode(value, field, append(path, name))
	})
	if err == nil && len(missing) > 0 {
		return d.errorAt(node, path, fmt.Errorf("%s is missing", slices.Sorted(maps.Keys(missing))[0]))
	}
	return err
}

// pairs visits a mapping's keys, those merged in with << first.
func (d decoder) pairs(node *yaml.Node, path []string, name func(string) string, visit func(name string, key, value *yaml.Node) error) error {
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		var err error
		switch {
		case key.Tag == "!!merge" && value.Alias != nil && value.Alias.Kind == yaml.MappingNode && len(seen) == 0 && len(path) < 64:
			err = d.pairs(value.Alias, append(path, "<<"), name, visit)
		case seen[name(key.Value)]:
			err = d.errorAt(key, path, fmt.Errorf("key %q is given twice", key.Value))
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

func collectFields(target reflect.Value, known map[string]reflect.Value, required map[string]bool) {
	for field, value := range target.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch {
		case options == "inline":
			collectFields(value, known, required)
			continue
		case !field.IsExported() || name == "-":
			continue
		case name == "":
			name = strings.ToLower(field.Name)
		}
		known[name] = value
		if field.Tag.Get("config") == "required" {
			required[name] = true
		}
	}
}

func (d decoder) leaf(node *yaml.Node, target reflect.Value, path []string) error {
	leaf := *node
	if leaf.Kind == yaml.ScalarNode {
		if err := d.expand(&leaf); err != nil {
			return d.errorAt(node, path, err)
		}
		if target.Kind() == reflect.String || target.Type() == reflect.TypeFor[time.Duration]() {
			leaf.Tag = "!!str" // keeps 0042 as typed, and lets 0 be a duration
		}
	}
	err := leaf.Decode(target.Addr().Interface())
	_, mismatch := errors.AsType[*yaml.TypeError](err)
	if mismatch || target.CanInt() && leaf.ShortTag() == "!!float" {
		err = fmt.Errorf("expected %s", describe(target))
		if node.Kind == yaml.ScalarNode {
			err = fmt.Errorf("%w, not %q", err, node.Value)
		}
	}
	if err != nil {
		return d.errorAt(node, path, err)
	}
	return nil
}

// expand replaces ${NAME} inside one value, so that a variable can never add keys.
func (d decoder) expand(leaf *yaml.Node) (err error) {
	if d.lookup == nil || !variable.MatchString(leaf.Value) {
		return nil
	}
	leaf.Tag = ""
	leaf.Value = variable.ReplaceAllStringFunc(leaf.Value, func(reference string) string {
		name := reference[2 : len(reference)-1]
		value, ok := d.lookup(name)
		if !ok {
			err = fmt.Errorf("the environment variable %s is not set", name)
		}
		return value
	})
	return err
}

func describe(target reflect.Value) string {
	switch {
	case target.Type() == reflect.TypeFor[time.Duration]():
		return "a duration with its unit, such as 30s"
	case target.CanInt() || target.CanUint():
		return "a whole number"
	case target.CanFloat():
		return "a number"
	case target.Kind() == reflect.Bool:
		return "true or false"
	case target.Kind() == reflect.String:
		return "text"
	default:
		return "keys and values"
	}
}

// normalize lets a key be typed as its flag is, or in another case.
func normalize(key string) string { return strings.ReplaceAll(strings.ToLower(key), "-", "_") }

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
