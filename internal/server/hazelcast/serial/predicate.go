package serial

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/predicate"
)

const predicateFactory = -20

// The classes of Hazelcast's predicates.
const (
	classSQL = iota
	classAnd
	classBetween
	classEqual
	classGreaterLess
	classLike
	classILike
	classIn
	classInstanceOf
	classNotEqual
	classNot
	classOr
	classRegex
	classFalse
	classTrue
	classPaging
	classPartition
	classMultiPartition = 21
)

// builderHeader begins a PredicateBuilder, which has no class ID.
var builderHeader = append([]byte{0}, String("com.hazelcast.query.impl.PredicateBuilderImpl")[headerSize:]...)

// Predicate returns a predicate in the language of package where.
func Predicate(predicate Data) (string, error) {
	kind, in := predicate.open()
	t := translator{in: in}
	if t.predicate(kind, 0); !t.going() && t.in.failed {
		return "", ErrCorrupt
	}
	return t.out.String(), t.err
}

type translator struct {
	in  input
	out strings.Builder
	err error
}

func (t *translator) going() bool {
	if t.err == nil && t.out.Len() > predicate.MaxLength {
		t.err = predicate.ErrTooLong
	}
	return t.err == nil && !t.in.failed
}

func (t *translator) predicate(kind typeID, depth int) {
	start := t.in
	class, ok := t.in.identified(kind, predicateFactory)
	switch {
	case depth > predicate.MaxDepth:
		t.err = predicate.ErrTooDeep
	case kind == typeIdentified && bytes.HasPrefix(start.rest, builderHeader):
		t.in.rest = start.rest[len(builderHeader):]
		t.builder(depth)
	case ok && (class == classPaging || class == classPartition || class == classMultiPartition):
		t.err = Unsupported("%s in this place: make it the outermost predicate of a query", start.class(kind))
	case ok && class == classInstanceOf:
		t.err = Unsupported("Predicates.instanceOf, since it runs no Java: test a field that tells the classes apart, or give each its own map")
	case !ok || class < 0 || class > classTrue:
		t.err = Unsupported("%s as a predicate, since it runs no Java: use Predicates.sql, the other Predicates or a PredicateBuilder", start.class(kind))
	case class == classSQL:
		t.sql(string(t.in.sized()))
	case class == classTrue:
		t.out.WriteString(predicate.Always)
	case class == classFalse:
		t.out.WriteString(predicate.Never)
	case class == classAnd:
		t.join(" AND ", predicate.Always, depth)
	case class == classOr:
		t.join(" OR ", predicate.Never, depth)
	case class == classNot:
		t.out.WriteString("NOT ")
		t.operand(depth)
	default:
		t.test(class)
	}
}

// builder reads a PredicateBuilder. It has a list of predicates, of which Hazelcast applies the first.
func (t *translator) builder(depth int) {
	t.in.sized() // the attribute that was named last
	count := t.in.int32()
	if count < 1 {
		t.err = errors.New("the PredicateBuilder is empty")
		return
	}
	t.operand(depth)
	unused := translator{in: t.in, err: t.err}
	for ; count > 1 && unused.going(); count-- {
		unused.operand(depth)
	}
	t.in, t.err = unused.in, unused.err
}

// sql checks the text alone, so that it cannot close a parenthesis that it did not open.
func (t *translator) sql(text string) {
	var parsed *predicate.Expr
	if parsed, t.err = predicate.Parse(text); t.err == nil && parsed == nil {
		t.err = errors.New("the predicate is empty")
	}
	t.out.WriteString(text)
}

func (t *translator) operand(depth int) {
	t.out.WriteByte('(')
	t.predicate(typeID(t.in.int32()), depth+1)
	t.out.WriteByte(')')
}

func (t *translator) join(connective, empty string, depth int) {
	count := t.in.int32()
	if count == 0 {
		t.out.WriteString(empty)
	}
	for i := int32(0); i < count && t.going(); i++ {
		if i > 0 {
			t.out.WriteString(connective)
		}
		t.operand(depth)
	}
}

var patternTests = map[int32]string{classLike: " LIKE ?", classILike: " ILIKE ?", classRegex: " REGEX ?"}

func (t *translator) test(class int32) {
	field := string(t.in.sized())
	if slices.ContainsFunc([]string{"and", "or", "not"}, func(word string) bool { return strings.EqualFold(field, word) }) {
		field = "this." + field
	}
	if _, t.err = predicate.ParsePath(field); t.err != nil {
		return
	}
	switch class {
	case classEqual:
		t.bind(field+" = ?", t.literal())
	case classNotEqual:
		t.bind(field+" != ?", t.literal())
	case classBetween:
		to, from := t.literal(), t.literal()
		t.bind(field+" BETWEEN ? AND ?", from, to)
	case classGreaterLess:
		value, orEqual, less := t.literal(), t.in.int8()&1, t.in.int8()&1
		t.bind(field+[2][2]string{{" > ?", " >= ?"}, {" < ?", " <= ?"}}[less][orEqual], value)
	case classIn:
		t.among(field)
	default:
		if pattern := t.in.sized(); pattern != nil {
			t.bind(field+patternTests[class], string(pattern))
		} else {
			t.bind(field + " = null")
		}
	}
}

func (t *translator) among(field string) {
	values := []any{}
	for count := t.in.int32(); count > 0 && t.going(); count-- {
		if values = append(values, t.literal()); len(values) > predicate.MaxLength {
			t.err = predicate.ErrTooLong
		}
	}
	if t.bind(field+" IN ?", values); slices.Contains(values, nil) { // which, unlike in SQL text, matches null
		t.out.WriteString(" OR " + field + " = null")
	}
}

func (t *translator) bind(text string, values ...any) {
	if t.going() {
		text, t.err = predicate.Bind(text, values...)
		t.out.WriteString(text)
	}
}

// literal returns nil or text: a literal takes the type of the field that it meets.
func (t *translator) literal() any {
	kind := typeID(t.in.int32())
	if kind == typeNull {
		return nil
	} else if object, ok := t.in.scalar(kind); ok {
		return object.text()
	} else if kind == typeSerializable && bytes.HasPrefix(t.in.rest, []byte(enumMagic)) {
		return t.enum()
	}
	t.err = Unsupported("%s as a value in a predicate: use a string, a number, a boolean, an enum, a UUID, a Date, an Instant, "+
		"or a local or offset date or time", t.in.class(kind))
	return nil
}

const enumMagic = "\xac\xed\x00\x05\x7e"

// enum reads an enum in Java's serialization, and returns its name, which is what Compact stores.
// After the stream's magic come two descriptions of classes without fields, and then the name.
func (t *translator) enum() string {
	const description = 8 + 1 + 2 + 1
	text := func() string {
		t.in.take(1) // says what follows
		return string(t.in.take(int(uint16(t.in.int16()))))
	}
	t.in.take(len(enumMagic))
	for range 2 {
		text()
		t.in.take(description)
	}
	t.in.take(1) // no further superclass
	return text()
}
