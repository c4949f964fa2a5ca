package where

import "testing"

func TestFlipNegatedTurnsComparisonsUnderAnOddNumberOfNots(t *testing.T) {
	for text, want := range map[string]string{
		"a > 5 AND NOT b = 1 AND c < 2":     "a > 5 AND NOT b = 1 AND c < 2",
		"NOT a>5 AND b >= '<'":              "NOT NOT a<=5 AND b >= '<'",
		"not(a <= 1 OR NOT (b < 2) OR c<3)": "not(NOT a > 1 OR NOT (b < 2) OR NOT c>=3)",
		"NOT NOT a >= 1 OR NOT a <> 2":      "NOT NOT a >= 1 OR NOT a <> 2",
	} {
		if got, err := FlipNegated(text); got != want {
			t.Errorf("%s became %s, %v", text, got, err)
		}
	}
}
