package cmd

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-isatty"
	"golang.org/x/text/width"

	"github.com/paygrid/paygrid/internal/server/httpapi"
)

// shownValue is how many characters of a stored value a table shows.
const shownValue = 120

type outputFormat string

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "table|json" }

func (f *outputFormat) Set(text string) error {
	if text = strings.ToLower(text); text != "table" && text != "json" {
		return errors.New("expected table or json")
	}
	*f = outputFormat(text)
	return nil
}

func (c *cli) wantsJSON() bool { return c.output == "json" }

// Print writes value as JSON under --output json, and otherwise the table.
func (c *cli) Print(value any, table [][]string) error {
	if !c.wantsJSON() {
		return writeTable(c.out, table)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(c.out, unprinted.ReplaceAllStringFunc(text.String(), func(char string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(char)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	}))
	return err
}

// unprinted matches what a terminal would act on, and JSON does not spell out by itself.
var unprinted = regexp.MustCompile(`[\x7f-\x{9f}\p{Cf}]`)

// report is Print for a result that is one line for people.
func (c *cli) report(value any, format string, args ...any) error {
	return c.Print(value, [][]string{{fmt.Sprintf(format, args...)}})
}

// say writes a line that is no part of the result.
func (c *cli) say(format string, args ...any) {
	_, _ = fmt.Fprintln(c.messages, printable(fmt.Sprintf(format, args...))) // there is nowhere else to tell
}

func writeTable(out io.Writer, table [][]string) error {
	widths := map[int]int{}
	for _, row := range table {
		for i, cell := range row {
			widths[i] = max(widths[i], columns(printable(cell)))
		}
	}
	w := bufio.NewWriter(out) // Flush returns the first error
	for _, row := range table {
		padding := 0
		for i, cell := range row {
			cell = printable(cell)
			_, _ = w.WriteString(strings.Repeat(" ", padding) + cell)
			padding = widths[i] - columns(cell) + 2
		}
		_ = w.WriteByte('\n')
	}
	return w.Flush()
}

// columns returns how wide a terminal draws text, which for Japanese is not its number of characters.
func columns(text string) (n int) {
	for _, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
		n++
	}
	return n
}

// printable spells out whatever a terminal would act on instead of showing.
func printable(text string) string {
	var shown strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			shown.WriteString(text[:size])
		} else {
			shown.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return shown.String()
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

func keyCell(key httpapi.Key) string {
	text, _ := key.Text() // the node wrote it
	return text
}

func valueCell(value httpapi.Value) string {
	data, _ := value.Bytes() // the node wrote it
	count := 0
	for i := range string(data) {
		if count++; count > shownValue {
			return fmt.Sprintf("%s… (%s)", data[:i], size(int64(len(data))))
		}
	}
	return string(data)
}

func timeCell(t *time.Time) string {
	if t == nil {
		return "-"
	}
	return t.Format(time.RFC3339)
}

func size(bytes int64) string     { return humanize.IBytes(uint64(max(bytes, 0))) }
func orDash(text string) string   { return cmp.Or(text, "-") }
func joined(list []string) string { return orDash(strings.Join(list, ", ")) }

// row returns the cells of a table's row.
func row(values ...any) []string {
	cells := make([]string, len(values))
	for i, value := range values {
		cells[i] = fmt.Sprint(value)
	}
	return cells
}
