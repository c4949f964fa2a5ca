package cardpay

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestARecordIsEncodedAsItsTagsSay(t *testing.T) {
	t.Parallel()
	for seed := range uint64(1000) {
		var r record
		fill(t, reflect.ValueOf(&r).Elem(), rand.New(rand.NewPCG(seed, 0)))
		r.Format = 1
		stored, err := json.Marshal(r)
		must.OK(t, err)
		equal(t, "the record", string(r.encode()), string(stored))
		shown, err := json.Marshal(r.view())
		must.OK(t, err)
		equal(t, "its view", string(r.encodeView()), string(shown))

		var first, second record
		must.OK(t, json.Unmarshal(stored, &first))
		r.Format, first.Format = 2, 2
		must.OK(t, json.Unmarshal(r.encode(), &second))
		equal(t, "the record of format 2", string(second.encode()), string(first.encode()))
	}
}

// fill sets most fields, also those that are added later.
func fill(t *testing.T, v reflect.Value, random *rand.Rand) {
	switch {
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[time.Time]():
		for i := range v.NumField() {
			fill(t, v.Field(i), random)
		}
	case random.IntN(4) == 0:
	case v.Kind() == reflect.Struct:
		zone := []*time.Location{time.UTC, time.FixedZone("", 9*3600)}[random.IntN(2)]
		v.Set(reflect.ValueOf(time.UnixMilli(random.Int64N(1 << 42)).In(zone)))
	case v.Kind() == reflect.String:
		v.SetString("a" + []string{string([]byte{byte(random.IntN(256))}), "{", "円\u2028"}[random.IntN(3)])
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(random.Int64N(1<<31) - 1<<30)
	case v.CanUint():
		v.SetUint(random.Uint64N(256))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), random)
	case v.Kind() == reflect.Slice:
		length := random.IntN(4)
		v.Set(reflect.MakeSlice(v.Type(), length, length))
		for i := range length {
			fill(t, v.Index(i), random)
		}
	case v.Kind() == reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"a<": "b"}))
	default:
		t.Fatalf("teach fill to set a %s", v.Type())
	}
}
