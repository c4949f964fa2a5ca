package statement

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A layout is where a file has what.
type layout struct {
	separator              rune
	line, width            int // of the header
	reference, amount      int // columns
	status, kind, currency int // columns, or -1
	referenceName          string
	headerCurrency         string // as in "Amount (JPY)"
	surelyKinds            bool   // the kind column cannot be one of card types
	words                  vocabulary
}

// A column is one that a statement needs, with its usual headers, best first.
type column struct {
	flag, given string
	usual       []string
}

var (
	referenceHeaders = []string{
		"rrn", "retrievalreferencenumber", "retrievalreference", "reference", "referencenumber", "referenceno", "ref", "refno",
		"リトリーバルリファレンス番号", "リファレンス番号", "取引参照番号", "参照番号", "照会番号",
	}
	amountHeaders = []string{
		"amount", "transactionamount", "grossamount", "gross", "取引金額", "売上金額", "決済金額", "利用金額", "ご利用金額", "金額",
	}
	statusHeaders = []string{
		"status", "transactionstatus", "result", "state", "ステータス", "取引状態", "状態", "取引結果", "処理結果", "結果",
	}
	// These may also stand over card types. The Japanese ones get no such allowance: none of their
	// words is known without --status, so the column would be passed over with all its refunds.
	looseKindHeaders = []string{"transactiontype", "kind", "type"}
	kindHeaders      = slices.Concat(looseKindHeaders, []string{"取引区分", "取引種別", "売上区分", "処理区分", "区分"})
	currencyHeaders  = []string{"currency", "transactioncurrency", "currencycode", "ccy", "取引通貨", "通貨コード", "通貨"}
)

var decoration = regexp.MustCompile(`\(.*\)|\[.*\]|【.*】|[^\pL\pN]`)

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

func (c column) missing() string {
	if c.given == "" {
		return "name the missing column with " + c.flag
	}
	return fmt.Sprintf("correct %s %s", c.flag, quoted(c.given))
}

// findHeader looks for the first row that names a reference and an amount. The separator that
// makes it do so is the file's.
func findHeader(start []byte, options Options) (layout, error) {
	reference := column{"--reference-column", options.ReferenceColumn, referenceHeaders}
	amount := column{"--amount-column", options.AmountColumn, amountHeaders}
	status := column{"--status-column", options.StatusColumn, statusHeaders}
	kind := column{"--kind-column", options.KindColumn, kindHeaders}
	currency := column{"--currency-column", options.CurrencyColumn, currencyHeaders}
	missing := "name its columns with --reference-column and --amount-column"
	for _, separator := range ",;\t|" {
		reader := newReader(start, separator)
		for row, err := reader.Read(); err == nil; row, err = reader.Read() {
			var faults []error
			place := func(c column) int {
				i, err := c.find(row)
				if i < 0 && c.given != "" {
					err = fmt.Errorf("the header has no column %q", c.given)
				}
				faults = append(faults, err)
				return i
			}
			l := layout{separator: separator, width: len(row), reference: place(reference), amount: place(amount)}
			if l.reference < 0 || l.amount < 0 {
				if l.amount >= 0 {
					missing = reference.missing()
				} else if l.reference >= 0 {
					missing = amount.missing()
				}
				continue
			}
			l.status, l.kind, l.currency = place(status), place(kind), place(currency)
			if len(options.Statuses) > 0 && l.status < 0 && l.kind < 0 {
				faults = append(faults, errors.New("--status needs a column of statuses; name it with --status-column"))
			}
			l.surelyKinds = l.kind >= 0 && (kind.given != "" || !slices.Contains(looseKindHeaders, name(row[l.kind])))
			l.line, _ = reader.FieldPos(0)
			l.referenceName, l.headerCurrency = name(row[l.reference]), strings.Join(currenciesIn(clean(row[l.amount])), " ")
			if err := errors.Join(faults...); err != nil {
				return l, fmt.Errorf("line %d: %w", l.line, err)
			}
			return l, nil
		}
	}
	return layout{}, fmt.Errorf("no line is a header with a reference and an amount; %s, and check that the file is CSV in %s, or give the right --encoding",
		missing, cmp.Or(options.Encoding, "UTF-8"))
}
