// Package statement owns an acquirer's statement: reading its CSV as a spreadsheet would save it,
// and comparing it with the grid's own account.
package statement

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

const (
	maxSize = 1 << 30
	// headerWithin is how many bytes of titles and notes may stand above the header.
	headerWithin = 64 << 10

	referenceLength = 12
)

// Options say what a file cannot say for itself.
type Options struct {
	// The columns' headers. An empty one is found by its usual names.
	ReferenceColumn, AmountColumn, StatusColumn string

	MajorUnits  bool   // 12.50, not 1250
	DecimalMark string // "." or ",", for the amounts that leave it open
}

// A Line is one row of a statement.
type Line struct {
	Number    int // in the file
	Reference string
	Status    Status
	amount    amount
}

// A Status is what a line says happened.
type Status string

// The statuses of a line. Without a status column every line is Charged.
const (
	Charged  Status = "charged"
	Declined Status = "declined"
	Reversed Status = "reversed"
	Refunded Status = "refunded"
)

var statuses = map[string]Status{
	"approved": Charged, "authorized": Charged, "authorised": Charged, "captured": Charged, "charged": Charged, "cleared": Charged,
	"confirmed": Charged, "paid": Charged, "settled": Charged, "success": Charged, "sale": Charged,
	"declined": Declined, "failed": Declined, "rejected": Declined,
	"reversed": Reversed, "reversal": Reversed, "void": Reversed, "voided": Reversed, "cancelled": Reversed, "canceled": Reversed,
	"refunded": Refunded, "refund": Refunded,
}

// Read returns the lines of a statement. An error names the line, the value and the fix.
func Read(file io.Reader, options Options) ([]Line, error) {
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxSize+1), textunicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	if len(text) > maxSize {
		return nil, errors.New("the file is larger than the limit of 1 GiB; split it")
	}
	if !bytes.Contains(text, []byte("\n")) { // "CSV (Macintosh)"
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	layout, err := findHeader(text[:min(len(text), headerWithin)], options)
	if err != nil {
		return nil, err
	}
	var lines []Line
	for reader := newReader(text, layout.separator); ; {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return lines, nil
		} else if err != nil {
			return nil, err
		}
		number, _ := reader.FieldPos(0)
		if number <= layout.line {
			continue
		}
		line, isLine, err := layout.parse(row)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		if line.Number = number; isLine {
			lines = append(lines, line)
		}
	}
}

func newReader(text []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes, reader.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return reader
}

var (
	total     = regexp.MustCompile(`(?i)^((grand|sub) ?-?)?(totals?|sum|合計)\b|^合計`)
	rounded   = regexp.MustCompile(`(?i)^\d([.,]\d+)?e\+?\d+$`)
	unrounded = regexp.MustCompile(`(?i)^\d[.,]\d{11}e\+?11$`)
	formatted = regexp.MustCompile(`^(\d+|\d{1,3}(?:[,. ']\d{3})+)(?:[.,]0{1,2})?$`)
	swallowed = regexp.MustCompile(`\n.*\d{11}`)
)

// parse reports false for a row that is no payment: an empty one, a note, a total, or the header again.
func (l layout) parse(row []string) (line Line, isLine bool, err error) {
	cell := func(column int) string {
		if column >= len(row) {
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
		return line, false, fmt.Errorf("a spreadsheet has rounded the reference to %s; import that column as text, and save the file again", reference)
	case money == "" && !strings.ContainsFunc(reference, unicode.IsDigit), money == "" && len(reference) > 2*referenceLength,
		money == "" && strings.Contains(reference, " "), name(reference) == l.referenceName, saysTotal():
		return line, false, nil
	case reference == "":
		return line, false, errors.New("it has an amount and no reference; fill that in, or remove the line")
	}
	if len(row) > l.width && strings.TrimSpace(strings.Join(row[l.width:], "")) != "" {
		return line, false, fmt.Errorf("it has more cells than the header's %d; put quotes around a value that holds a %q", l.width, l.separator)
	}
	line = Line{Reference: reference, Status: Charged}
	if l.status >= 0 {
		if line.Status = statuses[strings.ToLower(cell(l.status))]; line.Status == "" {
			return line, false, fmt.Errorf("the status %.30q is not known; use approved, declined, reversed or refunded", cell(l.status))
		}
	}
	if money == "" && line.Status == Declined {
		return line, true, nil
	}
	line.amount, err = parseAmount(money)
	return line, true, err
}

// clean undoes the ways in which a spreadsheet is told that a cell is text.
func clean(cell string) string {
	return strings.Trim(norm.NFKC.String(cell), " \t\r\n'=\"\u200b")
}

func onlyDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, text)
}
