package statement

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/bojanz/currency"
)

// An amount is a cell that looks like money. What it is worth depends on the currency, which only
// the payment that it belongs to can tell.
type amount struct {
	text     string
	number   string // digits and marks
	negative bool
}

var (
	// Signs, brackets and a currency's symbol or code may stand on either side. A # starts a spreadsheet's error.
	money   = regexp.MustCompile(`^([^\d.,#]{0,8})([\d.,](?:[\d.,' ’]{0,24}\d)?)([^\d.,]{0,8})$`)
	grouped = regexp.MustCompile(`^(\d*|[1-9]\d{0,2}(\D\d{2,3})*\D\d{3})$`)

	kanjiOrKana = regexp.MustCompile(`[\p{Han}\p{Hiragana}\p{Katakana}\x{fffd}]`)
	harmless    = strings.NewReplacer("日本円", "", "円", "", "元", "", "税込", "")
)

func parseAmount(text string) (amount, error) {
	parts := money.FindStringSubmatch(text)
	if rounded.MatchString(strings.TrimPrefix(text, "-")) {
		return amount{}, fmt.Errorf("a spreadsheet may have rounded the amount to %.12s; format that column as a number, and save the file again", text)
	}
	if parts == nil || onlyDigits(text) == "" {
		return amount{}, fmt.Errorf("%s is no amount", quoted(text))
	}
	// Such a word may be a factor, as in 3千円, or what a wrong encoding has made of a minus sign.
	if kanjiOrKana.MatchString(harmless.Replace(text)) {
		return amount{}, fmt.Errorf("the amount %s has a word that may change its value; write it in digits, or check --encoding", quoted(text))
	}
	bracketed := strings.Contains(parts[1], "(") && strings.Contains(parts[3], ")")
	return amount{text: text, number: parts[2], negative: bracketed || strings.ContainsAny(parts[1]+parts[3], "-−–—‐ー▲△")}, nil
}

// minorUnits returns the amount without its sign.
func (a amount) minorUnits(currencyCode string, options Options) (int64, error) {
	decimals := 0
	if options.MajorUnits {
		digits, _ := currency.GetDigits(currencyCode) // payments have only known ones
		decimals = int(digits)
	}
	whole, fraction := a.number, ""
	if i := strings.LastIndexAny(whole, ".,"); i >= 0 {
		mark := whole[i : i+1]
		isDecimal := mark == options.DecimalMark
		if options.DecimalMark == "" {
			// Only one mark before three digits can be read both ways.
			mayGroup := grouped.MatchString(whole) && !strings.ContainsAny(strings.ReplaceAll(whole, mark, ""), ".,' ’")
			if mayGroup && decimals == 3 && strings.Count(whole, mark) == 1 {
				return 0, fmt.Errorf("the %q in %s %s may mark decimals or thousands; say which with --decimal-mark", mark, a.text, currencyCode)
			}
			isDecimal = !mayGroup
		}
		if isDecimal {
			whole, fraction = whole[:i], strings.TrimRight(whole[i+1:], "0")
		}
	}
	switch {
	case !grouped.MatchString(whole) || onlyDigits(fraction) != fraction:
		return 0, fmt.Errorf("%q is no amount", a.text)
	case len(fraction) > decimals && !options.MajorUnits:
		return 0, fmt.Errorf("the amount %s has decimals, so it is not in minor units; use --major-units", a.text)
	case len(fraction) > decimals:
		return 0, fmt.Errorf("the amount %s has more decimals than %s", a.text, currencyCode)
	}
	minor, err := strconv.ParseInt("0"+onlyDigits(whole)+fraction+strings.Repeat("0", decimals-len(fraction)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the amount %s is too large", a.text)
	}
	return minor, nil
}
