// Package statement owns an acquirer's statement: reading its CSV as a spreadsheet would save it,
// and comparing it with the grid's own account.
package statement

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/paygrid/paygrid/plugin"
)

const (
	// headerWithin is how many bytes of titles and notes may stand above the header.
	headerWithin = 64 << 10

	referenceLength = 12
)

// Options say what a file cannot say for itself.
type Options struct {
	// The columns' headers. An empty one is found by its usual names.
	ReferenceColumn, AmountColumn, StatusColumn, KindColumn, CurrencyColumn string

	Encoding string   // "" is UTF-8, or UTF-16 with a BOM
	Statuses []string // further words, as in "売上=charged"

	MajorUnits  bool   // 12.50, not 1250
	DecimalMark string // "." or ",", for the amounts that leave it open
}

// A Line is one row of a statement.
type Line struct {
	Number    int // in the file
	Reference string
	Status    Status
	amount    amount
	currency  string // as its column or else the amounts' header has it, if at all
	kind      string // the cell
	summed    bool   // its amount has been found to be that of some captures together
}

// Check refuses options that no file can be read with.
func (o Options) Check() error {
	if !slices.Contains([]string{"", ".", ","}, o.DecimalMark) {
		return errors.New("--decimal-mark must be . or ,")
	}
	_, badEncoding := findEncoding(o.Encoding)
	_, badWords := newVocabulary(o.Statuses)
	return cmp.Or(badEncoding, badWords)
}

// Read returns the lines of a statement. An error names the line, the value and the fix.
func Read(file io.Reader, options Options) ([]Line, error) {
	text, err := decode(file, options.Encoding)
	if err != nil {
		return nil, err
	}
	layout, err := findHeader(text[:min(len(text), headerWithin)], options)
	if err != nil {
		return nil, masked(err)
	}
	if layout.words, err = newVocabulary(options.Statuses); err != nil {
		return nil, err
	}
	lines, err := layout.read(text)
	if err == nil && layout.kind >= 0 {
		err = layout.words.applyKinds(lines, layout.surelyKinds)
	}
	return lines, masked(err)
}

func (l layout) read(text []byte) (lines []Line, _ error) {
	for reader := newReader(text, l.separator); ; {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return lines, nil
		} else if err != nil {
			return nil, err
		}
		number, _ := reader.FieldPos(0)
		if number <= l.line {
			continue
		}
		line, isLine, err := l.parse(row)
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

// clean undoes the ways in which a spreadsheet is told that a cell is text.
func clean(cell string) string {
	return strings.Trim(norm.NFKC.String(cell), " \t\r\n'=\"\u200b")
}

// quoted returns a cell for a message. It masks first, since half of a card number is not recognised.
func quoted(cell string) string { return fmt.Sprintf("%.30q", plugin.MaskCardNumbers(cell)) }

// masked keeps a card number in the wrong column out of an error.
func masked(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(plugin.MaskCardNumbers(err.Error()))
}

func onlyDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, text)
}
