package statement

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/bojanz/currency"
	textcurrency "golang.org/x/text/currency"
)

var (
	currencyMark = regexp.MustCompile(`[A-Z]+|\p{Sc}|円|\\`)
	numericCode  = regexp.MustCompile(`^\d{1,3}$`)
)

// currenciesIn returns the ISO 4217 codes and the symbols in text.
func currenciesIn(text string) []string {
	return slices.DeleteFunc(currencyMark.FindAllString(text, -1), func(mark string) bool { return mark[0] >= 'A' && mark[0] <= 'Z' && !currency.IsValid(mark) })
}

// parseCurrency reads a cell of the currency column: a code in letters or digits, a symbol, or nothing.
func parseCurrency(cell string) (string, error) {
	if numericCode.MatchString(cell) {
		for _, code := range currency.GetCurrencyCodes() {
			if number, _ := currency.GetNumericCode(code); strings.TrimLeft(number, "0") == strings.TrimLeft(cell, "0") {
				return code, nil
			}
		}
	}
	marks := currenciesIn(strings.ToUpper(cell))
	if cell != "" && len(marks) == 0 {
		return "", fmt.Errorf("the currency %s is not known; use an ISO 4217 code, such as JPY or 392", quoted(cell))
	}
	return strings.Join(marks, " "), nil
}

// mayBeIn reports whether all that the line says of its currency fits code. A symbol fits many.
func (l Line) mayBeIn(code string) bool {
	return !slices.ContainsFunc(currenciesIn(l.currency+" "+strings.ToUpper(l.amount.text)), func(mark string) bool {
		// Shift_JIS has the yen sign, and EUC-KR the won sign, at the byte that decodes to a backslash.
		if mark == code || mark == "円" && code == "JPY" || mark == `\` && (code == "JPY" || code == "KRW") {
			return false
		}
		unit, _ := textcurrency.ParseISO(code) // one that it does not know has no symbol
		return !strings.Contains(fmt.Sprint(textcurrency.NarrowSymbol(unit)), mark)
	})
}
