package statement

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	total       = regexp.MustCompile(`(?i)^((grand|sub) ?-?)?(totals?|sum)\b|^合計|^(総? ?合|総|小)? *計( ?[(:]|$)|合計$`)
	rounded     = regexp.MustCompile(`(?i)^\d([.,]\d+)?e\+?\d+$`)
	unrounded   = regexp.MustCompile(`(?i)^\d[.,]\d{11}e\+?11$`)
	formatted   = regexp.MustCompile(`^(\d+|\d{1,3}(?:[,. ']\d{3})+)(?:[.,]0{1,2})?$`)
	bookkeeping = regexp.MustCompile(`(?i)(^|[^a-z])[cd]r([^a-z]|$)`)
	swallowed   = regexp.MustCompile(`\n.*\d{11}`)
)

// parse reports false for a row that is no payment: an empty one, a note, a total, or the header again.
func (l layout) parse(row []string) (line Line, isLine bool, err error) {
	cell := func(column int) string {
		if column < 0 || column >= len(row) {
			return ""
		}
		return clean(row[column])
	}
	reference, money := cell(l.reference), cell(l.amount)
	number := formatted.FindStringSubmatch(reference)
	saysTotal := func() bool {
		return slices.ContainsFunc(row, func(c string) bool { return total.MatchString(clean(c)) })
	}
	switch {
	case slices.ContainsFunc(row, swallowed.MatchString):
		return line, false, errors.New("a quote that is never closed has taken in the lines below; close or remove it")
	case number != nil && len(onlyDigits(number[1])) > referenceLength && saysTotal():
		return line, false, nil // the references were summed too
	case number != nil:
		// A spreadsheet takes a reference for a number: it drops the zeros in front, and may format it.
		reference = onlyDigits(number[1])
		reference = strings.Repeat("0", max(0, referenceLength-len(reference))) + reference
	case unrounded.MatchString(reference):
		reference = onlyDigits(reference)[:referenceLength]
	case rounded.MatchString(reference):
		return line, false, fmt.Errorf("a spreadsheet has rounded the reference to %.12s; import that column as text, and save the file again", reference)
	case money == "" && !strings.ContainsFunc(reference, unicode.IsDigit), money == "" && len(reference) > 2*referenceLength,
		money == "" && strings.Contains(reference, " "), name(reference) == l.referenceName, total.MatchString(reference),
		(!strings.ContainsFunc(reference, unicode.IsDigit) || strings.HasSuffix(reference, "件")) && saysTotal(): // 3件 counts the lines
		return line, false, nil
	case reference == "":
		return line, false, errors.New("it has an amount and no reference; fill that in, or remove the line")
	}
	if len(row) > l.width && strings.TrimSpace(strings.Join(row[l.width:], "")) != "" {
		return line, false, fmt.Errorf("it has more cells than the header's %d; put quotes around a value that holds a %q", l.width, l.separator)
	}
	line = Line{Reference: reference, Status: Charged, kind: cell(l.kind)}
	if l.status >= 0 {
		if line.Status, err = l.words.meaning("status", cell(l.status)); err != nil {
			return line, false, err
		}
	}
	if line.currency, err = parseCurrency(cell(l.currency)); err != nil {
		return line, false, err
	}
	line.currency = cmp.Or(line.currency, l.headerCurrency)
	if l.status < 0 && l.kind < 0 && bookkeeping.MatchString(money) {
		return line, false, fmt.Errorf("the amount %s does not say whose credit or debit it is; write what went back to the cardholder as negative", quoted(money))
	}
	if money == "" && line.Status == Declined {
		return line, true, nil
	}
	line.amount, err = parseAmount(money)
	return line, true, err
}
