package predicate

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Document is an entry under examination. It remembers whether the value is JSON, so that several
// tests of one entry check that once.
type Document struct {
	Key, Value     string
	checked, valid bool
	members        []member // after Survey
}

// A member is one field at the top of a value.
type member struct{ name, raw string }

// Survey notes where the value's fields lie, which pays if many paths are to be followed.
func (d *Document) Survey() {
	if top := gjson.Parse(d.unmarked()); d.isJSON() && top.IsObject() {
		d.members = make([]member, 0, 24)
		top.ForEach(func(name, value gjson.Result) bool {
			d.members = append(d.members, member{name.Str, value.Raw})
			return true
		})
	}
}

func (d *Document) isJSON() bool {
	if !d.checked {
		d.checked, d.valid = true, gjson.Valid(d.unmarked())
	}
	return d.valid
}

// unmarked drops a byte order mark, which would hide a saved file's fields from queries and limits.
func (d *Document) unmarked() string { return strings.TrimPrefix(d.Value, "\ufeff") }

// Path names a part of an entry: the key, the whole value, or a field inside either.
type Path struct {
	text   string
	inKey  bool
	hasAny bool
	steps  []step
}

// step is a field's name, or else a position in a list, in gjson's notation.
type step struct {
	name       string
	selector   string
	list, each bool
}

// ParsePath checks a path. Text that it accepts is one word of the language, so it can be written
// into a predicate as it is.
func ParsePath(text string) (Path, error) {
	if len(text) > MaxLength {
		return Path{}, ErrTooLong
	}
	p := parser{text: text}
	if end := wordEnd(text, 0); end < len(text) {
		return Path{}, p.errorAt(end, "a field's name cannot hold white space, quotes or any of ( ) , = < >")
	}
	if err := p.advance(); err != nil {
		return Path{}, err
	}
	return p.path()
}

func splitPath(text string) (Path, error) {
	path := Path{text: text}
	if rest, ok := strings.CutPrefix(text, "this."); ok && !isReserved(rest) {
		path.text = rest
	}
	depth := 0
	for part := range strings.SplitSeq(text, ".") {
		name, subscript, subscripted := strings.Cut(part, "[")
		switch {
		case name == "" || strings.Contains(name, "]"):
			return Path{}, errors.New("a field's name is missing or holds a stray ]")
		case depth == 0 && name == "__key":
			path.inKey = true
		case depth > 0 || name != "this":
			path.steps = append(path.steps, step{name: name, selector: gjson.Escape(name)})
		}
		if subscripted {
			next, err := listStep(subscript)
			if err != nil {
				return Path{}, err
			}
			path.steps = append(path.steps, next)
			path.hasAny = path.hasAny || next.each
		}
		if depth++; len(path.steps) > MaxDepth {
			return Path{}, ErrTooDeep
		}
	}
	return path, nil
}

func listStep(subscript string) (step, error) {
	inside, closed := strings.CutSuffix(subscript, "]")
	if closed && isWord(inside, "any") {
		return step{list: true, each: true}, nil
	}
	position, err := strconv.ParseUint(inside, 10, 31)
	if !closed || err != nil {
		return step{}, fmt.Errorf("expected a position like [0] or [any], found %s", quoted("["+subscript))
	}
	return step{list: true, selector: strconv.FormatUint(position, 10)}, nil
}

// isReserved reports whether a path means something else once its "this." is dropped.
func isReserved(path string) bool {
	first := path[:strings.IndexAny(path+".", ".[")]
	return first == "this" || first == "__key" || first == "?" || isConnective(first)
}

// String is the path's text. Paths with equal text name the same thing.
func (p Path) String() string { return p.text }

// Field returns the last name in the path.
func (p Path) Field() string {
	name, _, _ := strings.Cut(p.text[strings.LastIndex(p.text, ".")+1:], "[")
	return name
}

// HasAny reports whether the path holds [any], and so finds any number of values.
func (p Path) HasAny() bool { return p.hasAny }

// Some calls test with each value that the path finds until one passes, and reports whether one did.
// Without [any] there is exactly one value.
func (p Path) Some(doc *Document, test func(Value) bool) bool {
	text := doc.Value
	if p.inKey {
		text = doc.Key
	}
	switch {
	case !p.inKey && doc.members != nil && len(p.steps) > 0 && !p.steps[0].list:
		for _, m := range doc.members {
			if m.name == p.steps[0].name {
				return descend(gjson.Parse(m.raw), p.steps[1:], false, test)
			}
		}
		return test(Value{})
	case !p.inKey && doc.isJSON():
		return descend(gjson.Parse(doc.unmarked()), p.steps, false, test)
	case p.inKey && len(p.steps) > 0 && gjson.Valid(text):
		return descend(gjson.Parse(text), p.steps, false, test)
	case len(p.steps) == 0:
		return test(Value{Kind: Text, text: text})
	default:
		return test(Value{})
	}
}

// descend follows the steps. What is missing is null, except that [any] passes over the elements that
// lack a field, as Hazelcast does.
func descend(at gjson.Result, steps []step, underAny bool, test func(Value) bool) bool {
	for i, next := range steps {
		if next.list && !at.IsArray() || !next.list && !at.IsObject() {
			return (next.list || !underAny) && test(Value{})
		}
		if next.each {
			passed := false
			at.ForEach(func(_, element gjson.Result) bool {
				passed = descend(element, steps[i+1:], true, test)
				return !passed
			})
			return passed
		}
		if at = gjson.Get(at.Raw, next.selector); !at.Exists() {
			return (next.list || !underAny) && test(Value{})
		}
	}
	return test(fromJSON(at))
}

// First returns the first value that the path finds, or Null.
func (p Path) First(doc *Document) (first Value) {
	p.Some(doc, func(v Value) bool {
		first = v
		return true
	})
	return first
}

// Text returns the scalar at the path as canonical text, in which 1, 1.0 and "1" agree. It is false
// for a missing field, null, an object or a list. The text may share memory with the entry.
func (p Path) Text(doc *Document) (string, bool) {
	v := p.First(doc)
	return v.String(), v.Kind != Null && v.Kind != Compound
}
