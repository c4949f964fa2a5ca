package minor

import "testing"

func TestEachCurrencyHasItsOwnDigits(t *testing.T) {
	for want, amounts := range map[string]map[string]int64{
		"7,700 JPY + 1.005 KWD + 0.07 USD": {"USD": 7, "JPY": 7700, "KWD": 1005, "": 0},
		"amount unknown":                   {"": 0},
	} {
		if got := Format(amounts); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
