package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/paygrid/paygrid/internal/base/duration"
)

var (
	variable = regexp.MustCompile(`\$\{\w+\}`)
	// octal matches a number that YAML reads as another than people do: 010 would be 8.
	octal = regexp.MustCompile(`^[-+]?0[0_]*([1-7][0-9_]+|[89][0-9_]*)$`)
)

// leaf has the library decode a value that the walk does not enter.
func (s Section) leaf(node *yaml.Node, target reflect.Value, path []string) error {
	leaf := *resolve(node)
	written := leaf.Value
	if err := s.expand(&leaf); err != nil {
		return s.errorAt(node, path, err)
	}
	_, custom := target.Addr().Interface().(yaml.Unmarshaler)
	scalar, kind := leaf.Kind == yaml.ScalarNode, target.Kind()
	switch {
	case !scalar && !custom && kind != reflect.Interface && kind != reflect.Array:
		// The library would first compare each key of a mapping with every other.
		return s.errorAt(node, path, fmt.Errorf("expected %s", describe(target.Type())))
	case !scalar:
	case kind == reflect.String:
		leaf.Tag = "!!str" // keeps 0042 as typed
	case target.Type() == reflect.TypeFor[time.Duration]():
		leaf.Tag = "!!str" // lets 0 be a duration
		if d, err := duration.Parse(leaf.Value); err == nil {
			leaf.Value = d.String() // the library knows no days
		}
	case !custom && isQuantity(target.Type()) && leaf.ShortTag() == "!!null":
		return s.errorAt(node, path, fmt.Errorf("%s is empty; expected %s", written, describe(target.Type())))
	case !custom && isQuantity(target.Type()) && octal.MatchString(leaf.Value):
		return s.errorAt(node, path, fmt.Errorf("%s begins with 0, which to YAML means octal: write the number without it", written))
	}
	err := leaf.Decode(target.Addr().Interface())
	_, mismatch := errors.AsType[*yaml.TypeError](err)
	if mismatch || (target.CanInt() || target.CanUint()) && leaf.ShortTag() == "!!float" {
		err = fmt.Errorf("expected %s", describe(target.Type()))
		if scalar {
			err = fmt.Errorf("%w, not %.100q", err, written)
		}
	}
	if err != nil {
		return s.errorAt(node, path, err)
	}
	return nil
}

func (s Section) numberOrAuto(node *yaml.Node, target reflect.Value, path []string) error {
	var word string
	if s.decode(node, reflect.ValueOf(&word).Elem(), path) == nil && strings.EqualFold(word, "auto") {
		target.SetZero()
		return nil
	}
	err := s.decode(node, target, path)
	if word != "" && (unicode.IsLetter(rune(word[0])) || err == nil && target.IsZero()) {
		return s.errorAt(node, path, fmt.Errorf("expected auto or a whole number above 0, not %.100q", resolve(node).Value))
	}
	return err
}

// expand replaces ${NAME} inside one value, so that a variable can never add keys.
func (s Section) expand(leaf *yaml.Node) (err error) {
	if s.lookup == nil || !variable.MatchString(leaf.Value) {
		return nil
	}
	leaf.Tag = ""
	leaf.Value = variable.ReplaceAllStringFunc(leaf.Value, func(reference string) string {
		name := reference[2 : len(reference)-1]
		value, ok := s.lookup(name)
		if !ok {
			err = fmt.Errorf("the environment variable %s is not set", name)
		}
		return value
	})
	return err
}

// isQuantity reports whether a type is a number, a duration or a switch, whose zero is no absence.
func isQuantity(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		return isQuantity(t.Elem())
	}
	return t.Kind() >= reflect.Bool && t.Kind() <= reflect.Float64
}

func describe(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Pointer:
		return describe(t.Elem())
	case t == reflect.TypeFor[time.Duration]():
		return "a duration with its unit, such as 30s"
	case t == reflect.TypeFor[Size]():
		return "a size such as 512MiB"
	case zero.CanInt() || zero.CanUint():
		return "a whole number"
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.String:
		return "text"
	case t.Kind() == reflect.Slice:
		return "a list"
	default:
		return "keys and values"
	}
}
