package serial

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// A Matcher tests an entry with the types that its key and its value have in Java.
type Matcher func(key string, value Value, schemas Schemas) (bool, error)

// A subject is the entry under test.
type subject struct {
	key     string
	value   Value
	schemas Schemas
	doc     predicate.Document
	err     error
}

// NewMatcher returns the Matcher of a predicate, which is safe for concurrent use.
func NewMatcher(expr *predicate.Expr) Matcher {
	match := predicate.Compile(expr, func(test predicate.Test) func(*subject) bool { return newTypedTest(test).match })
	return func(key string, value Value, schemas Schemas) (bool, error) {
		s := subject{key: key, value: value, schemas: schemas, doc: predicate.Document{Key: key, Value: string(value.Bytes)}}
		return match(&s) && s.err == nil, s.err
	}
}

// A typedTest reads its literals as a type when it first meets a value of that type.
type typedTest struct {
	predicate.Test
	as map[typeID]func() func(point) bool
	// ofMoments reports whether each literal can be read as a Date.
	ofMoments func() bool
}

func newTypedTest(test predicate.Test) typedTest {
	t := typedTest{Test: test}
	t.ofMoments = sync.OnceValue(func() bool {
		return t.on(readMoment) != nil && !slices.ContainsFunc(t.Among, func(literal string) bool {
			_, ok := readMoment(literal)
			return !ok
		})
	})
	if test.Among != nil || test.Low != nil || test.High != nil {
		t.as = map[typeID]func() func(point) bool{}
		for kind, read := range readers {
			t.as[kind] = sync.OnceValue(func() func(point) bool { return t.on(read) })
		}
	}
	return t
}

func (t typedTest) match(s *subject) bool {
	object, steps, err := locate(t.Path.String(), s.key, s.value)
	s.err = cmp.Or(s.err, err)
	if kind, _ := object.open(); kind == typeCompact && len(steps) > 0 {
		found, err := extractFrom(object, steps, s.schemas)
		s.err = cmp.Or(s.err, err)
		return found.gap && t.Null || slices.ContainsFunc(found.values, t.passes)
	} else if len(steps) == 0 && object.isScalar() {
		if object.IsMoment() && !t.ofMoments() {
			s.err = cmp.Or(s.err, errNoMoment)
		}
		return t.passes(object)
	}
	if kind, in := object.open(); kind == typeJSON && t.Path.Reach().Key {
		return t.Match(&predicate.Document{Key: string(in.sized())})
	}
	return t.Match(&s.doc)
}

func (t typedTest) passes(object Data) bool {
	scalar, ok := object.scalar()
	if !ok {
		return object == nil && t.Passes(gjson.Result{})
	}
	if kind, _ := object.open(); t.as[kind] != nil {
		passes := t.as[kind]()
		if value, ok := readers[kind](object.text()); ok && passes != nil {
			return passes(value)
		}
	}
	return t.Passes(scalar)
}

// on returns the test for one type, or nil for a range with an end that is not of that type.
func (t typedTest) on(read func(string) (point, bool)) func(point) bool {
	if t.Among != nil {
		among := map[string]bool{}
		for _, literal := range t.Among {
			if p, ok := read(literal); ok {
				among[p.identity()] = true
			}
		}
		return func(value point) bool { return among[value.identity()] }
	}
	side := func(limit *predicate.Limit, wanted int) func(point) bool {
		if limit == nil {
			return func(point) bool { return true }
		} else if end, ok := read(limit.Literal); ok {
			return func(value point) bool {
				order := value.compare(end)
				return order == wanted || order == 0 && limit.Inclusive
			}
		}
		return nil
	}
	above, below := side(t.Low, 1), side(t.High, -1)
	if above == nil || below == nil {
		return nil
	}
	return func(value point) bool { return above(value) && below(value) }
}
