package pan

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestACardNumberIsFoundInEverySpelling(t *testing.T) {
	const wide = "４１１１１１１１１１１１１１１１"
	for _, spelling := range []string{
		"4111111111111111", "4111-1111-1111-1111", "4111 1111 1111 1111", "4111.1111.1111.1111", "4111_1111:1111/1111",
		"4111 - 1111 - 1111 - 1111", "41111111 11111111", "4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1", "4111+1111+1111+1111",
		wide, "４１１１ー１１１１ー１１１１ー１１１１", "٤١١١١١١١١١١١١١١١", "4111\u200b1111\u00a01111\t1111",
		"4111%201111%201111%201111", "4111%25201111%25201111%25201111", "%34" + strings.Repeat("%31", 15), url.PathEscape(wide),
		`4111\u00a01111\t1111\n1111`, strings.Trim(strconv.QuoteToASCII(wide), `"`),
	} {
		for _, around := range []string{"§", "card§x", "order-12-§-7", "/v1/§/settle", `{"§":1}`, "§ and §"} {
			text, want := strings.ReplaceAll(around, "§", spelling), strings.ReplaceAll(around, "§", "411111******1111")
			if got := Mask(text); !In(text) || got != want {
				t.Errorf("%q: found %v, masked as %q", text, In(text), got)
			}
		}
	}
}

func TestEachBrandIsFound(t *testing.T) {
	for _, text := range []string{
		"5555555555554444", "2223003122003222", "3530111333300000", "378282246310005", "3782 822463 10005", "3056 930902 5904",
		"36227206271667", "6011111111111117", "6200000000000005", "6205 5000 0000 0000 004", "6759649826438453", "5%4242424242424242",
	} {
		if !In(text) || In(Mask(text)) {
			t.Errorf("%q: found %v, masked as %q", text, In(text), Mask(text))
		}
	}
}

func TestAKnownNumberIsFoundHoweverItIsSpread(t *testing.T) {
	const private = "9000123456789016"
	for _, text := range []string{private, "00" + private + "2812", "900x0123-456789y016", "9000%20123456789016"} {
		if In(text) || !In(text, "", private) {
			t.Errorf("%q: found %v, and when known %v", text, In(text), In(text, private))
		}
	}
}

func TestOtherTextIsLeftAsItIs(t *testing.T) {
	for _, text := range []string{"", "%", `\`, "%2", "%25", "%ef%bc", "\xff4", "4111111111111112", "411111******1111", "4111 and 1111 1111 1111"} {
		if In(text) || Mask(text) != text {
			t.Errorf("%q: found %v, masked as %q", text, In(text), Mask(text))
		}
	}
}

// docs/security.md gives the rates that this logs.
func TestUsualIDsAreRarelyTakenForCardNumbers(t *testing.T) {
	if testing.Short() {
		t.Skip("takes long under the race detector, and has one goroutine")
	}
	const samples = 50_000
	random := rand.New(rand.NewPCG(1, 2))
	moment := func() time.Time { return time.Unix(1_640_000_000+random.Int64N(400_000_000), random.Int64N(1e9)).UTC() }
	number := func(digits int) string {
		return fmt.Sprintf("%d%018d", 1+random.IntN(9), random.Int64N(1e18))[:digits]
	}
	hex := func() string { return fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64()) }
	for _, kind := range []struct {
		name    string
		percent float64 // at most
		make    func() string
	}{
		{"UUID", 0, func() string {
			h := hex()
			return h[:8] + "-" + h[8:12] + "-4" + h[13:16] + "-9" + h[17:20] + "-" + h[20:]
		}},
		{"32 hex digits", 0, hex},
		{"Unix milliseconds", 0, func() string { return fmt.Sprint(moment().UnixMilli()) }},
		{"Unix microseconds", 0, func() string { return fmt.Sprint(moment().UnixMicro()) }},
		{"Unix nanoseconds", 0, func() string { return fmt.Sprint(moment().UnixNano()) }},
		{"RFC 3339", 0, func() string { return moment().Format(time.RFC3339Nano) }},
		{"yyyyMMddHHmmss and a counter", 0, func() string { return moment().Format("20060102150405") + number(5)[:random.IntN(6)] }},
		{"yyMMdd and 10 digits", 0, func() string { return moment().Format("060102") + number(10) }},
		{"store-yyyyMMddHHmm", 0, func() string { return number(4) + moment().Format("-200601021504") }},
		{"3-7-7 digits", 0, func() string { return number(3) + "-" + number(7) + "-" + number(7) }},
		{"counter padded to 16", 0, func() string { return fmt.Sprintf("%016d", random.IntN(1e9)) }},
		{"Snowflake", 0, func() string { return fmt.Sprint((moment().UnixMilli()-1288834974657)<<22 | random.Int64N(1<<22)) }},
		{"random, 13 digits", 0, func() string { return number(13) }},
		{"random, 14 digits", 0.5, func() string { return number(14) }},
		{"random, 15 digits", 0.3, func() string { return number(15) }},
		{"random, 16 digits", 3.3, func() string { return number(16) }},
		{"random, 17 or 18 digits", 0, func() string { return number(17 + random.IntN(2)) }},
		{"random, 19 digits", 1.4, func() string { return number(19) }},
	} {
		taken := 0
		for range samples {
			if In(kind.make()) {
				taken++
			}
		}
		percent := 100 * float64(taken) / samples
		t.Logf("%s: %.2f%%", kind.name, percent)
		if percent > kind.percent {
			t.Errorf("%s: %d of %d are taken for card numbers", kind.name, taken, samples)
		}
	}
}
