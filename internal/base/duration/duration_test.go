package duration

import (
	"testing"
	"time"
)

func TestADayHas24Hours(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"400d": 400 * day, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "-1d1s": -day - time.Second, "0d": 0, "0": 0, "90m": 90 * time.Minute,
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "d", "400", "1d12", "1d0", "1d-1h", "1h1d", "1d1d", "1 d", "1day", "1e3d", "106752d", "106751d24h"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%q: got %v; want an error", text, got)
		}
	}
}
