package serial

import (
	"bytes"
	"strconv"
	"strings"
	"time"
)

// A Date and an Instant are stored as any object that only Java can read, so the shards find no time in
// them. The client's node reads them when a query asks.

// instantPrefix is Java's serialization of an Instant, up to its seconds and nanoseconds. One byte ends it.
const instantPrefix = "\xac\xed\x00\x05\x73\x72\x00\x0djava.time.Ser\x95\x5d\x84\xba\x1b\x22\x48\xb2\x0c\x00\x00\x78\x70\x77\x0d\x02"

var errNoMoment = Unsupported("this comparison with a Date or an Instant: give a Date, an Instant, milliseconds since 1970, " +
	"or text such as '2024-01-05T03:00:00.250Z'")

// moment reads a java.util.Date or an Instant. For any other type it reads nothing and is false.
func (in *input) moment(kind typeID) (t time.Time, ok bool) {
	switch {
	case kind == typeDate:
		t = time.UnixMilli(in.int64())
	case kind == typeSerializable && bytes.HasPrefix(in.rest, []byte(instantPrefix)):
		in.take(len(instantPrefix))
		t = time.Unix(in.int64(), int64(in.int32()))
		in.take(1)
	default:
		return t, false
	}
	return t.UTC(), !in.failed
}

func (d Data) moment() (time.Time, bool) {
	kind, in := d.open()
	return in.moment(kind)
}

// IsMoment reports whether the object is a java.util.Date or an Instant.
func (d Data) IsMoment() bool {
	_, ok := d.moment()
	return ok
}

// momentText gives an Instant as its toString does. A Date's toString drops the milliseconds, so it is
// given as their number, which is also what a Compact serializer is likely to store.
func momentText(kind typeID, t time.Time) string {
	if kind == typeDate {
		return strconv.FormatInt(t.UnixMilli(), 10)
	}
	clock := clockText(t.Sub(t.Truncate(24 * time.Hour)))
	if len(clock) == len("15:04") {
		clock += ":00"
	}
	return t.Format(dateLayout) + "T" + clock + "Z"
}

// readMoment also reads a Date's toString, but not in a zone whose abbreviation could stand for several.
func readMoment(text string) (point, bool) {
	t, ok := parseTime(typeOffsetDateTime, text)
	if !ok {
		var err error
		t, err = time.Parse("Mon Jan 02 15:04:05 UTC 2006", strings.Replace(text, "GMT", "UTC", 1))
		ok = err == nil
	}
	return point{parts: [3]int64{t.Unix(), int64(t.Nanosecond())}}, ok
}
