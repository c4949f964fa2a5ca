package serial

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/apd/v3"
)

// A point is a value of a type that Java compares otherwise than the grid compares its JSON.
type point struct {
	number *apd.Decimal // of a BigDecimal or a BigInteger
	parts  [3]int64     // of any other, the most significant first
}

// readers read a literal, or a value's own text, as each of those types.
var readers = map[typeID]func(text string) (point, bool){
	typeBigDecimal: readDecimal, typeBigInteger: readWhole, typeFloat: readFloat, typeDouble: readFloat,
	typeLocalTime: timePoint(typeLocalTime), typeLocalDateTime: timePoint(typeLocalDateTime), typeOffsetDateTime: timePoint(typeOffsetDateTime),
	typeDate: readMoment, typeSerializable: readMoment,
}

// compare is Java's compareTo.
func (p point) compare(q point) int {
	if p.number != nil {
		return p.number.Cmp(q.number)
	}
	return slices.Compare(p.parts[:], q.parts[:])
}

// identity is the same where Java's equals is true, which it is not of the decimals 1.5 and 1.50.
func (p point) identity() string { return fmt.Sprint(p.number, p.parts) }

func readDecimal(text string) (point, bool) {
	n, _, err := apd.NewFromString(text)
	if err != nil || n.Form != apd.Finite {
		return point{}, false
	}
	n.Negative = n.Negative && !n.IsZero()
	return point{number: n}, true
}

func readWhole(text string) (point, bool) {
	p, ok := readDecimal(text)
	if ok {
		p.number.Reduce(p.number)
	}
	return p, ok
}

func parseFloat(text string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

// readFloat puts -0.0 below 0.0, and NaN above all.
func readFloat(text string) (point, bool) {
	n, ok := parseFloat(text)
	bits := int64(math.Float64bits(n))
	if bits < 0 {
		bits ^= math.MaxInt64
	}
	return point{parts: [3]int64{bits}}, ok
}

// timePoint orders times of one instant by their offsets.
func timePoint(kind typeID) func(string) (point, bool) {
	return func(text string) (point, bool) {
		t, ok := parseTime(kind, text)
		_, offset := t.Zone()
		return point{parts: [3]int64{t.Unix(), int64(t.Nanosecond()), int64(offset)}}, ok
	}
}

// isoTime has the year, which may be longer than Go reads, the rest up to the minute, the seconds and the offset.
var isoTime = regexp.MustCompile(`^(?:([+-]?\d{4,9})(-\d\d-\d\dT))?(\d\d:\d\d)(:\d\d(?:\.\d{1,9})?)?(Z|[+-]\d\d(?::\d\d){0,2})?$`)

// parseTime reads what the parse method of a java.time type does, and for an OffsetDateTime also milliseconds since 1970.
func parseTime(kind typeID, text string) (time.Time, bool) {
	if millis, err := strconv.ParseInt(text, 10, 64); err == nil {
		return time.UnixMilli(millis).UTC(), kind == typeOffsetDateTime
	}
	parts := isoTime.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return time.Time{}, false
	}
	year, day, minute, seconds, offset := parts[1], parts[2], parts[3], parts[4], parts[5]
	if (year == "") != (kind == typeLocalTime) || (offset == "") == (kind == typeOffsetDateTime) {
		return time.Time{}, false
	} else if year == "" {
		day = "-01-01T"
	}
	layout := "2006-01-02T15:04" + ":05"[:min(len(seconds), 3)] + "Z07:00:00"[:len(offset)]
	if offset == "Z" {
		layout += "07"
	}
	const leapYear = 2000
	t, err := time.ParseInLocation(layout, strconv.Itoa(leapYear)+day+minute+seconds+offset, time.UTC)
	n, _ := strconv.Atoi(year)
	return t.AddDate(n-leapYear, 0, 0), err == nil
}

// text returns a scalar as Java's toString does, except that a float has the digits of the double that it equals.
func (d Data) text() string {
	switch kind, in := d.open(); kind {
	case typeFloat:
		return doubleText(float64(math.Float32frombits(uint32(in.int32()))))
	case typeDouble:
		return doubleText(math.Float64frombits(uint64(in.int64())))
	case typeDate, typeSerializable:
		t, _ := in.moment(kind)
		return momentText(kind, t)
	case typeLocalTime:
		return clockText(in.timeOfDay())
	case typeLocalDateTime:
		return in.date().Format(dateLayout) + "T" + clockText(in.timeOfDay())
	case typeOffsetDateTime:
		local := in.date().Format(dateLayout) + "T" + clockText(in.timeOfDay())
		offset, layout := int(in.int32()), "Z07:00"
		if offset%60 != 0 {
			layout += ":00"
		}
		return local + time.Time{}.In(time.FixedZone("", offset)).Format(layout)
	}
	scalar, _ := d.scalar()
	if strings.HasPrefix(scalar.Raw, `"`) {
		return scalar.Str
	}
	return scalar.Raw
}

func doubleText(n float64) string {
	withPoint := func(digits string) string {
		if strings.Contains(digits, ".") {
			return digits
		}
		return digits + ".0"
	}
	switch size := math.Abs(n); {
	case math.IsNaN(n):
		return "NaN"
	case math.IsInf(n, 0): // as a number, so that it also compares with whole ones
		return strconv.Itoa(int(math.Copysign(1, n))) + "e999"
	case size == 0 || 1e-3 <= size && size < 1e7:
		return withPoint(strconv.FormatFloat(n, 'f', -1, 64))
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(n, 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	return withPoint(digits) + "E" + strconv.Itoa(power)
}

// clockText leaves out the seconds, and each three digits of their fraction, from where all is zero.
func clockText(sinceMidnight time.Duration) string {
	text := time.Time{}.Add(sinceMidnight).Format("15:04:05.000000000")
	for _, zero := range []string{"000", "000", ".000", ":00"} {
		var cut bool
		if text, cut = strings.CutSuffix(text, zero); !cut {
			break
		}
	}
	return text
}
