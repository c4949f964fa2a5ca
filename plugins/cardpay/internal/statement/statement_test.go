package statement

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

var items = []Item{
	{ID: "a", Reference: "035900000001", Status: "confirmed", Amount: 1200, Currency: "JPY", Moved: true, InDay: true},
	{ID: "b", Reference: "035900000002", Status: "reversed", Amount: 500, Currency: "JPY", InDay: true},
	{ID: "a", Reference: "035900000003", Status: "refunded", Amount: 200, Currency: "JPY", Refund: true, Moved: true, InDay: true},
	{ID: "c", Reference: "035800000004", Status: "confirmed", Amount: 700, Currency: "JPY", Moved: true},
	{ID: "d", Reference: "035900000005", Status: "reversing", Amount: 900, Currency: "JPY", Open: true, InDay: true},
}

const plain = "reference,amount,status\n035900000001,1200,approved\n035900000002,500,reversed\n035900000003,200,refunded\n"

// differences returns the kinds of difference, or the error.
func differences(text string, options Options) string {
	lines, err := Read(strings.NewReader(text), options)
	if err != nil {
		return err.Error()
	}
	report, err := Compare(lines, items, options)
	if err != nil {
		return err.Error()
	}
	var kinds []string
	for _, d := range report.Differences {
		kinds = append(kinds, d.Kind)
	}
	return strings.Join(kinds, " ")
}

func with(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plain) }

func TestAFileAsASpreadsheetSavesItReadsTheSame(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with(",", "\t", "\n", "\r\n"))
	for name, text := range map[string]string{
		"plain":                      plain,
		"BOM and CRLF":               "\ufeff" + with("\n", "\r\n"),
		"CR":                         with("\n", "\r"),
		"UTF-16 and tabs":            wide,
		"semicolons":                 "sep=;\n" + with(",1200", ";1.200,00", ",", ";"),
		"other headers":              with("reference", " RRN ", "amount", "Amount (JPY)", "status", "STATUS", "approved", "Settled"),
		"titles and rows":            "Statement of 25 December,,\n,,\n\n" + with("\n035900000002", "\n,,\nreference,amount,status\n035900000002") + "Total,1000,\nExported 2026-12-26 by the portal\n",
		"lost zeros":                 with("\n0", "\n"),
		"number formats":             with("035900000001", `"35,900,000,001"`, "035900000002", "35900000002.0", "1200", `"¥1,200"`, ",200,", ",(200),"),
		"text marks":                 with("035900000001", "'035900000001", "035900000002", `="035900000002"`),
		"full width":                 with("1200", "１２００"),
		"spaces":                     with(",", " , "),
		"no statuses":                "amount,rrn\n1200,035900000001\n500,035900000002\n-500,035900000002\n-200,035900000003\n",
		"a reversal line":            plain + "035900000002,500,approved\n",
		"another day":                plain + "035800000004,700,approved\n",
		"summed references":          with("\n", ",\n") + "3179645786584,1000,,Total\n",
		"currencies":                 with("status", "status,Currency", "approved", "approved,jpy", "reversed", "reversed,392", "refunded", "refunded,円"),
		"a code in brackets":         with("1200", "1200 (JPY)"),
		"kinds":                      with("status", "status,Type", "approved", "approved,Sale", "reversed", "approved,Void", "refunded", "approved,Refund"),
		"types of card":              with("status", "status,Type", "approved", "approved,Debit", "reversed", "reversed,Credit"),
		"a negative approval":        with("200,refunded", "-200,approved"),
		"a refund under its payment": with("035900000003", "035900000001"),
		"a void for nothing":         with("500", "0"),
		"a stray that was undone":    plain + "035900000099,5,approved\n035900000099,-5,approved\n",
		"a stray decline":            plain + "035900000099,,declined\n",
	} {
		if got := differences(text, Options{}); got != "" {
			t.Errorf("%s: %s", name, got)
		}
	}
	if got := differences(with("reference", "照会番号", "amount", "金額"), Options{ReferenceColumn: "照会番号", AmountColumn: "金額"}); got != "" {
		t.Errorf("named columns: %s", got)
	}
}

func TestEachDifferenceAndEachUnreadableFileIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		with("1200", "120"):                                                  "amount",
		with("reversed", "approved"):                                         "wrongly_charged",
		with("approved", "reversed"):                                         "not_charged",
		with("035900000003,200,refunded\n", ""):                              "not_in_statement",
		plain + "035900000001,1200,approved\n":                               "duplicate",
		plain + "035900000005,900,approved\n":                                "still_open",
		plain + "035900000099,1,approved\n":                                  "not_in_grid",
		plain + "035900000099,-1,refund\n":                                   "not_in_grid",
		plain + "X99,1,approved,\n":                                          "not_in_grid",
		with("refunded", "approved"):                                         "direction",
		with("approved", "refunded"):                                         "direction",
		with("1200", "-1200"):                                                "direction",
		with("500,reversed", "-500,approved"):                                "direction",
		"rrn,amount\n035900000001,1200\n035900000003,200\n":                  "direction",
		"rrn,amount,type\n035900000001,1200,sale\n035900000003,200,sale\n":   "direction",
		plain + "035900000001,300,refunded\n":                                "wrongly_refunded",
		plain + "035900000001,200,refunded\n":                                "wrongly_refunded",
		plain + "035900000003,200,refunded\n":                                "duplicate",
		plain + "035900000002,500,reversed\n":                                "duplicate",
		with("500,reversed", "300,reversed") + "035900000002,500,approved\n": "amount",
		with("1200", "USD 1200"):                                             "currency",
		with("1200", "$1200"):                                                "currency",
		with("amount", "Amount (EUR)"):                                       "currency currency currency",
		with("status", "status,ccy", "approved", "approved,840"):             "currency",
		with("status", "status,ccy", "approved", "approved,dollars"):         `line 2: the currency "dollars" is not known`,
		with("status", "status,type", "approved", "approved,chargeback", "refunded", "refunded,refund"): `line 2: the kind "chargeback" is not known`,
		with("approved", "\x94\x84"):                                  "line 2 is not UTF-8 text",
		"rrn,amount\n035900000001,1200 CR\n":                          `line 2: the amount "1200 CR" does not say`,
		plain + "035900000099,5,approved\n035900000099,-3,approved\n": "not_in_grid",
		plain + "035900000099,-5,refund\n035900000099,-5,refund\n":    "not_in_grid",
		with("\n", ",\n") + "X99,1,approved,Total Fuel\n":             "not_in_grid",
		"":                                       "no line is a header",
		with("status", "Amount"):                 "line 1: two columns could be",
		with("035900000002", "3.59E+10"):         "line 3: a spreadsheet has rounded the reference to 3.59E+10",
		with("035900000002", ""):                 "line 3: it has an amount and no reference",
		with("reversed", "disputed"):             `line 3: the status "disputed" is not known`,
		with("1200", "#DIV/0!"):                  `line 2: "#DIV/0!" is no amount`,
		with("1200", "1.2E+03"):                  "line 2: a spreadsheet may have rounded the amount",
		plain + "6.35929157292E+11,1,approved\n": "not_in_grid",
		with("1200", "n/a"):                      `line 2: "n/a" is no amount`,
		with("1200", "12.50"):                    "line 2: the amount 12.50 has decimals, so it is not in minor units; use --major-units",
		with("1200", "1,200"):                    "line 2: it has more cells than the header's 3",
		with("approved", `"approved`):            "line 2: a quote that is never closed",
		with("1200", "99999999999999999999"):     "line 2: the amount 99999999999999999999 is too large",
	} {
		if got := differences(text, Options{}); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q; want %q", text, got, want)
		}
	}
}

func TestAWhollyRefundedPaymentMayHaveThatForItsStatus(t *testing.T) {
	payment, refund := items[0], items[2]
	refund.Amount = payment.Amount
	lines, err := Read(strings.NewReader("rrn,amount,status\n035900000001,1200,refunded\n035900000003,1200,refunded\n"), Options{})
	if err != nil {
		t.Fatal(err)
	}
	if report, err := Compare(lines, []Item{payment, refund}, Options{}); err != nil || report.Agreed != 2 {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestMajorUnitsFollowTheCurrency(t *testing.T) {
	for _, c := range []struct{ text, currency, mark, want string }{
		{"12.5", "USD", "", "1250"}, {"12,50 €", "EUR", "", "1250"}, {"$1,234.50", "USD", "", "123450"}, {"1.234,50", "EUR", "", "123450"},
		{"1 234,5", "EUR", "", "123450"}, {"1'234.50", "CHF", "", "123450"}, {"1,234", "USD", "", "123400"}, {"1,23,456.00", "INR", "", "12345600"},
		{".5", "USD", "", "50"}, {"1200", "JPY", "", "1200"}, {"0.250", "KWD", "", "250"}, {"1,234.500", "KWD", "", "1234500"},
		{"1.250", "KWD", ".", "1250"}, {"1.250", "KWD", ",", "1250000"}, {"1.250", "KWD", "", "--decimal-mark"},
		{"12.5", "JPY", "", "more decimals than JPY"}, {"1.2.3", "USD", "", "is no amount"}, {"12,50", "USD", ".", "is no amount"},
	} {
		a, err := parseAmount(c.text)
		if err != nil {
			t.Fatal(err)
		}
		minor, err := a.minorUnits(c.currency, Options{MajorUnits: true, DecimalMark: c.mark})
		if err == nil && fmt.Sprint(minor) != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %d, %v", c, minor, err)
		}
	}
}
