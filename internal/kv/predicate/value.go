package predicate

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Kind is the type of a Value. Values of different kinds sort in this order.
type Kind uint8

// The kinds. A missing field is Null; an object or a list is Compound, and equals no literal.
const (
	Null Kind = iota
	Bool
	Number
	Text
	Compound
)

// Value is what a path finds in an entry. Two Values are == when a predicate cannot tell them apart.
//
// A number is its nearest float64 plus what that rounding lost. Every signed and unsigned 64-bit
// integer is thereby exact, and integers and fractions compare without a case for each mixture.
type Value struct {
	Kind  Kind
	rest  int16
	float float64 // for a Bool, 0 or 1
	text  string
}

// Compare orders two values: -1, 0 or 1. Text is ordered by code point.
func (v Value) Compare(w Value) int {
	switch {
	case v.Kind != w.Kind:
		return cmp.Compare(v.Kind, w.Kind)
	case v.Kind == Text:
		return strings.Compare(v.text, w.text)
	default:
		return cmp.Or(cmp.Compare(v.float, w.float), cmp.Compare(v.rest, w.rest))
	}
}

// Float is the nearest float64 to a Number.
func (v Value) Float() float64 { return v.float }

// Numeric returns the Number that a Text spells, and any other value as it is.
func (v Value) Numeric() Value {
	if number, ok := parseNumber(v.text); ok {
		return number
	}
	return v
}

// Integer returns a Number that is whole and fits in 64 bits, exactly.
func (v Value) Integer() (magnitude uint64, negative, ok bool) {
	size, rest := math.Abs(v.float), int64(v.rest)
	if negative = v.float < 0; negative {
		rest = -rest
	}
	switch {
	case v.Kind != Number || size != math.Trunc(size):
		return 0, false, false
	case size < 1<<64:
		return uint64(size) + uint64(rest), negative, true
	default: // the largest integers round up to 2^64
		return uint64(rest), negative, rest < 0
	}
}

// String is a scalar's canonical text, in which 1, 1.0 and "1" agree. It is empty for other kinds.
func (v Value) String() string {
	switch v.Kind {
	case Bool:
		return strconv.FormatBool(v.float != 0)
	case Number:
		magnitude, negative, whole := v.Integer()
		switch {
		case whole && negative:
			return "-" + strconv.FormatUint(magnitude, 10)
		case whole:
			return strconv.FormatUint(magnitude, 10)
		case 1e-6 <= math.Abs(v.float) && math.Abs(v.float) < 1e21: // as JSON encoders choose
			return strconv.FormatFloat(v.float, 'f', -1, 64)
		}
		return strconv.FormatFloat(v.float, 'g', -1, 64)
	default:
		return v.text
	}
}

// JSON encodes a scalar. Any other value is null.
func (v Value) JSON() []byte {
	switch {
	case v.Kind == Text:
		return gjson.AppendJSONString(nil, v.text)
	case v.Kind == Null || v.Kind == Compound:
		return []byte("null")
	case math.IsInf(v.float, 1):
		return []byte("1e999")
	case math.IsInf(v.float, -1):
		return []byte("-1e999")
	default:
		return []byte(v.String())
	}
}

// ParseJSON reads what JSON wrote.
func ParseJSON(encoded []byte) Value { return fromJSON(gjson.ParseBytes(encoded)) }

// parseNumber reads a decimal number, which may have a sign, leading zeros and an exponent.
func parseNumber(text string) (Value, bool) {
	if !isDecimal(text) {
		return Value{}, false
	}
	digits, fraction, _ := strings.Cut(strings.TrimLeft(text, "+-"), ".")
	if strings.Trim(fraction, "0") == "" && !strings.ContainsAny(digits, "eE") {
		if magnitude, err := strconv.ParseUint(digits, 10, 64); err == nil {
			return integer(magnitude, text[0] == '-'), true
		}
	}
	float, _ := strconv.ParseFloat(text, 64) // out of range gives an infinity, which still sorts rightly
	if float == 0 {
		float = 0 // not -0
	}
	return Value{Kind: Number, float: float}, true
}

func integer(magnitude uint64, negative bool) Value {
	v := Value{Kind: Number, float: float64(magnitude), rest: int16(magnitude)}
	if v.float < 1<<64 {
		v.rest = int16(magnitude - uint64(v.float))
	}
	if negative && magnitude != 0 {
		v.float, v.rest = -v.float, -v.rest
	}
	return v
}

// isDecimal is narrower than strconv, which also takes "inf", "nan" and hexadecimal.
func isDecimal(text string) bool {
	at := 0
	skip := func(one, other byte) bool {
		found := at < len(text) && (text[at] == one || text[at] == other)
		if found {
			at++
		}
		return found
	}
	digits := func() int {
		start := at
		for at < len(text) && '0' <= text[at] && text[at] <= '9' {
			at++
		}
		return at - start
	}
	skip('+', '-')
	count := digits()
	if skip('.', '.') {
		count += digits()
	}
	if count > 0 && skip('e', 'E') {
		skip('+', '-')
		count = digits()
	}
	return count > 0 && at == len(text)
}

func fromJSON(found gjson.Result) Value {
	switch found.Type {
	case gjson.False:
		return Value{Kind: Bool}
	case gjson.True:
		return Value{Kind: Bool, float: 1}
	case gjson.Number:
		number, _ := parseNumber(found.Raw)
		return number
	case gjson.String:
		return Value{Kind: Text, text: found.Str}
	case gjson.JSON:
		return Value{Kind: Compound}
	default:
		return Value{}
	}
}

// literal is the right side of a test. It has no type until it meets a field.
type literal struct {
	text string
	null bool
}

// appendReadings adds the literal as each type that it can take.
func (l literal) appendReadings(readings []Value) []Value {
	if l.null {
		return append(readings, Value{})
	}
	if number, ok := parseNumber(strings.TrimSpace(l.text)); ok {
		readings = append(readings, number)
	} else if isWord(l.text, "true") {
		readings = append(readings, Value{Kind: Bool, float: 1})
	} else if isWord(l.text, "false") {
		readings = append(readings, Value{Kind: Bool})
	}
	return append(readings, Value{Kind: Text, text: l.text})
}

func (l literal) String() string {
	if l.null {
		return "null"
	}
	if isDecimal(l.text) {
		return l.text
	}
	return "'" + strings.ReplaceAll(l.text, "'", "''") + "'"
}
