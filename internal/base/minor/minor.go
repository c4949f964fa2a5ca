// Package minor owns the wording of amounts that are counted in a currency's minor units.
package minor

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/bojanz/currency"
	"github.com/dustin/go-humanize"
)

// Format gives amounts by currency as in "7,700 JPY + 19.99 USD". It leaves out one that has no currency.
func Format(amounts map[string]int64) string {
	var parts []string
	for _, code := range slices.Sorted(maps.Keys(amounts)) {
		digits, _ := currency.GetDigits(code)
		unit := int64(math.Pow10(int(digits)))
		text := humanize.Comma(amounts[code] / unit)
		if digits > 0 {
			text += fmt.Sprintf(".%0*d", digits, amounts[code]%unit)
		}
		if code != "" {
			parts = append(parts, text+" "+code)
		}
	}
	return cmp.Or(strings.Join(parts, " + "), "amount unknown")
}
