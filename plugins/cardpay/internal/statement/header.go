package statement

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A layout is where a file has what.
type layout struct {
	separator                 rune
	line, width               int // of the header
	reference, amount, status int // columns; status may be -1
	referenceName             string
}

// A column is one that a statement needs, with its usual headers, best first.
type column struct {
	flag, given string
	usual       []string
}

var decoration = regexp.MustCompile(`\(.*\)|\[.*\]|[^\pL\pN]`)

// name reduces a header to its letters: "Amount (JPY)" is "amount".
func name(header string) string {
	return decoration.ReplaceAllString(strings.ToLower(clean(header)), "")
}

// find returns the column's place in a row, or -1.
func (c column) find(row []string) (int, error) {
	matches := []func(string) bool{func(header string) bool { return strings.EqualFold(clean(header), clean(c.given)) }}
	if c.given == "" {
		matches = nil
		for _, usual := range c.usual {
			matches = append(matches, func(header string) bool { return name(header) == usual })
		}
	}
	for _, match := range matches {
		if i := slices.IndexFunc(row, match); i >= 0 && slices.ContainsFunc(row[i+1:], match) {
			return i, fmt.Errorf("two columns could be %q; rename one, or choose with %s", clean(row[i]), c.flag)
		} else if i >= 0 {
			return i, nil
		}
	}
	return -1, nil
}

// findHeader looks for the first row that names a reference and an amount. The separator that
// makes it do so is the file's.
func findHeader(start []byte, options Options) (layout, error) {
	reference := column{"--reference-column", options.ReferenceColumn,
		[]string{"rrn", "retrievalreferencenumber", "retrievalreference", "reference", "referencenumber", "referenceno", "ref", "refno"}}
	amount := column{"--amount-column", options.AmountColumn, []string{"amount", "transactionamount", "grossamount", "gross"}}
	status := column{"--status-column", options.StatusColumn, []string{"status", "transactionstatus", "result", "state"}}
	for _, separator := range ",;\t|" {
		reader := newReader(start, separator)
		for row, err := reader.Read(); err == nil; row, err = reader.Read() {
			l := layout{separator: separator, width: len(row)}
			var faults [3]error
			l.reference, faults[0] = reference.find(row)
			l.amount, faults[1] = amount.find(row)
			if l.reference < 0 || l.amount < 0 {
				continue
			}
			if l.status, faults[2] = status.find(row); l.status < 0 && status.given != "" {
				faults[2] = fmt.Errorf("the header has no column %q", status.given)
			}
			l.line, _ = reader.FieldPos(0)
			l.referenceName = name(row[l.reference])
			if err := errors.Join(faults[:]...); err != nil {
				return l, fmt.Errorf("line %d: %w", l.line, err)
			}
			return l, nil
		}
	}
	return layout{}, errors.New("no line is a header with a reference and an amount; save the file as CSV in UTF-8, " +
		"and name its columns with --reference-column and --amount-column")
}
