package serial

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/cockroachdb/apd/v3"
	"github.com/tidwall/gjson"
)

// maxBigBytes bounds a BigInteger, whose digits cost more than linear time to find.
const maxBigBytes = 1 << 10

const dateLayout = "2006-01-02"

// The forms of times. Each sorts as text in the order of time, which is why an OffsetDateTime is
// given in UTC and with all of its fraction.
var timeLayouts = map[typeID]string{
	typeLocalTime:      "15:04:05.999999999",
	typeLocalDateTime:  dateLayout + "T15:04:05.999999999",
	typeOffsetDateTime: dateLayout + "T15:04:05.000000000Z",
}

// appendScalar reads a number, a text, a boolean or a time, and appends it as JSON. For any other
// type it reads nothing and is false.
func appendScalar(out []byte, kind typeID, in *input) ([]byte, bool) {
	switch kind {
	case typeBoolean:
		out = strconv.AppendBool(out, in.int8() != 0)
	case typeByte:
		out = strconv.AppendInt(out, int64(in.int8()), 10)
	case typeShort:
		out = strconv.AppendInt(out, int64(in.int16()), 10)
	case typeInteger:
		out = strconv.AppendInt(out, int64(in.int32()), 10)
	case typeLong:
		out = strconv.AppendInt(out, in.int64(), 10)
	case typeFloat:
		out = appendFloat(out, float64(math.Float32frombits(uint32(in.int32()))), 32)
	case typeDouble:
		out = appendFloat(out, math.Float64frombits(uint64(in.int64())), 64)
	case typeBigInteger:
		out = in.bigInteger().Append(out, 10)
	case typeBigDecimal:
		unscaled := new(apd.BigInt).SetMathBigInt(in.bigInteger())
		out = apd.NewWithBigInt(unscaled, -in.int32()).Append(out, 'G')
	case typeChar:
		out = gjson.AppendJSONString(out, string(rune(uint16(in.int16()))))
	case typeString:
		out = gjson.AppendJSONString(out, string(in.sized()))
	case typeUUID:
		high, low := in.take(8), in.take(8)
		out = fmt.Appendf(out, `"%x-%x-%x-%x-%x"`, high[:4], high[4:6], high[6:], low[:2], low[2:])
	case typeLocalDate:
		out = appendTime(out, in.date(), dateLayout)
	case typeLocalTime:
		out = appendTime(out, time.Time{}.Add(in.timeOfDay()), timeLayouts[kind])
	case typeLocalDateTime:
		out = appendTime(out, in.date().Add(in.timeOfDay()), timeLayouts[kind])
	case typeOffsetDateTime:
		out = appendTime(out, in.date().Add(in.timeOfDay()).Add(-time.Duration(in.int32())*time.Second), timeLayouts[kind])
	default:
		return out, false
	}
	return out, true
}

// appendFloat keeps a point in a whole number, so that it is read back as a fraction. What JSON has no
// number for becomes text.
func appendFloat(out []byte, n float64, bits int) []byte {
	format := byte('f')
	switch size := math.Abs(n); {
	case math.IsNaN(n) || math.IsInf(n, 0):
		return strconv.AppendQuote(out, strconv.FormatFloat(n, 'g', -1, bits))
	case size != 0 && size < 1e-6 || size >= 1e21:
		format = 'e'
	}
	start := len(out)
	if out = strconv.AppendFloat(out, n, format, -1, bits); !bytes.ContainsAny(out[start:], ".e") {
		out = append(out, ".0"...)
	}
	return out
}

func appendTime(out []byte, t time.Time, layout string) []byte {
	return append(t.AppendFormat(append(out, '"'), layout), '"')
}

func (in *input) date() time.Time {
	return time.Date(int(in.int32()), time.Month(in.int8()), int(in.int8()), 0, 0, 0, 0, time.UTC)
}

func (in *input) timeOfDay() time.Duration {
	return time.Duration(in.int8())*time.Hour + time.Duration(in.int8())*time.Minute +
		time.Duration(in.int8())*time.Second + time.Duration(in.int32())
}

// bigInteger reads a number in two's complement.
func (in *input) bigInteger() *big.Int {
	digits := in.sized()
	if len(digits) == 0 || len(digits) > maxBigBytes {
		in.failed = true
		return new(big.Int)
	}
	n := new(big.Int).SetBytes(digits)
	if digits[0]&0x80 != 0 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))))
	}
	return n
}

// bigInteger returns a java.math.BigInteger, or with another kind the start of a BigDecimal.
func bigInteger(kind typeID, unscaled *apd.Decimal) Data {
	n := unscaled.Coeff.MathBigInt()
	digits := make([]byte, n.BitLen()/8+1)
	if unscaled.Negative && n.Sign() != 0 {
		n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(digits))), n)
	}
	return sized(kind, n.FillBytes(digits))
}

func bigDecimal(n *apd.Decimal) Data {
	return order.AppendUint32(bigInteger(typeBigDecimal, n), uint32(-n.Exponent))
}

// scalar returns an object that is a number, a text, a boolean or a time, as JSON.
func (d Data) scalar() (gjson.Result, bool) {
	kind, in := d.open()
	if t, ok := in.moment(kind); ok {
		return gjson.ParseBytes(appendTime(nil, t, timeLayouts[typeOffsetDateTime])), true
	}
	text, ok := appendScalar(nil, kind, &in)
	return gjson.ParseBytes(text), ok && !in.failed
}

func (d Data) isScalar() bool {
	_, ok := d.scalar()
	return ok
}

// scalar reads such an object from inside another. For any other type it reads nothing and is false.
func (in *input) scalar(kind typeID) (Data, bool) {
	before := in.rest
	_, ok := in.moment(kind)
	if !ok {
		_, ok = appendScalar(nil, kind, in)
	}
	return append(newData(kind, 0), before[:len(before)-len(in.rest)]...), ok
}

// fromJSON returns a JSON scalar as the type that Hazelcast reads it as, and nil for anything else.
func fromJSON(value gjson.Result) Data {
	switch value.Type {
	case gjson.String:
		return String(value.Str)
	case gjson.True, gjson.False:
		return boolean(value.Bool())
	case gjson.Number:
		if n, err := strconv.ParseInt(value.Raw, 10, 64); err == nil {
			return Long(n)
		}
		return Double(value.Num)
	default:
		return nil
	}
}
