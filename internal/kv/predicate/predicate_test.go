package predicate

import (
	"errors"
	"strings"
	"testing"
)

const payment = `{"merchant":"M1","amount":7000,"terminal":"0042","lane":42,"id":9007199254740993,
 "big":18446744073709551615,"rate":1.5,"debt":-3,"confirmed":true,"void":false,"code":null,
 "shop":"Kim's Deli","promo":"10% off","bin":"4512","name":"Émile 山田","word":"null","path":"a\\b",
 "card":{"issuer":{"code":"04"},"0":"zero"},"tags":["vip","risk"],"none":[],"not":1,
 "legs":[{"state":"SENT","amount":500,"fees":[1,2]},{"state":"NEW","amount":900,"fees":[3]}]}`

func mustParse(t testing.TB, text string, args ...any) *Expr {
	t.Helper()
	expr, err := Parse(text, args...)
	if err != nil {
		t.Fatalf("Parse(%.80q): %v", text, err)
	}
	return expr
}

func TestPredicatesMeanWhatTheManualSays(t *testing.T) {
	verdicts := map[bool][]string{true: {
		"", " \n", "merchant = 'M1'", "merchant=M1", "merchant == M1", "this.merchant = M1",
		"amount = '7000'", "amount = 7000.0", "amount = 7e3", "terminal = 0042", "lane = 0042",
		"id = 9007199254740993", "id > 9007199254740992", "big = 18446744073709551615", "big > 18446744073709551614",
		"rate > 1", "rate < 2", "rate = 1.50", "debt = -3", "debt<-2.5", "amount < 1e999",
		"confirmed", "NOT void", "confirmed = TRUE", "void = false", "(confirmed) and not missing",
		"code = null", "missing = NULL", "code IS NULL", "card is not null", "word = 'null'", "word != null",
		"missing != 'A'", "missing <> A", "missing NOT IN ('A','B')", "missing NOT LIKE 'a%'", "missing NOT IN (1, null)",
		"amount BETWEEN 7000 AND 7000", "amount NOT BETWEEN 1 AND 9", "merchant between M0 and M2 and confirmed",
		"amount IN (1,7000)", "amount != abc", "shop = 'Kim''s Deli'", `promo LIKE '10\%%'`, "name LIKE '_mile __'",
		"name ILIKE 'éMILE%'", "shop LIKE '%m_s%l_'", `path LIKE 'a\b'`, "bin REGEX '45.*'", "bin REGEX '45|4512'",
		"card.issuer.code = '04'", "card.0 = zero", "legs[0].state = SENT", "legs[2].state = null", "tags[1] = risk",
		"legs[any].amount > 800", "legs[ANY].fees[any] = 3", "tags[any] != 'x'", "none[any] != 'x'",
		"legs[any].amount > 800 AND legs[any].amount < 600", "__key LIKE 'M1:%'", "__key = 'M1:7'", "this.not = 1",
		"NOT amount = 1 AND lane = 2 OR debt = -3", "confirmed OR void AND void", "NOT NOT confirmed",
		"merchant\t=\r\n'M1'\u3000aNd(lane=42)",
	}, false: {
		"merchant = m1", "merchant = merchant", "terminal = 42", "id = 9007199254740992", "big = 18446744073709551616",
		"amount = abc", "amount > abc", "amount < abc", "amount < inf", "amount = 0x1B58", "void = no", "confirmed = 1",
		"void", "missing", "amount", "code != null", "word = null", "card = null", "card = x", "tags = vip", "tags.0 = vip",
		"card[0] = zero", "missing > 5", "code < 5", "amount > null", "missing BETWEEN 1 AND 9", "missing LIKE '%'",
		"amount BETWEEN 9000 AND 1", "shop LIKE 'kim%'", `shop LIKE 'Kim\%'`, "bin LIKE '45%512'", "bin REGEX '45'", "bin LIKE null",
		"tags[any] != 'risk'", "tags[any] NOT IN (risk)", "legs[any].amount BETWEEN 600 AND 800", "none[any] = x",
		"NOT amount = 7000 AND lane = 2", "(confirmed OR void) AND void", "__key.merchant = M1",
	}}
	for want, predicates := range verdicts {
		for _, text := range predicates {
			if got := mustParse(t, text).Match("M1:7", payment); got != want {
				t.Errorf("%s gave %v", text, got)
			}
		}
	}
}

func TestWholeValuesAndKeys(t *testing.T) {
	for _, c := range []struct{ key, value, predicate string }{
		{"k", "10", "this > 3"},
		{"k", ` "abc" `, "this = abc"},
		{"k", "plain text", "this = 'plain text' AND plain = null"},
		{"k", "", "this = ''"},
		{"k", `{"a":1`, `a = null AND this = '{"a":1'`},
		{"k", `{"a":1} x`, "a = null"},
		{"k", "[1,[2]]", "this[0] = 1 AND this[any] != 2"},
		{"k", `{"\u0061":"\u00e9"}`, "a = é"},
		{"42", "1", "__key = 42 AND __key != 042 AND __key LIKE '4%'"},
		{`{"shop":7}`, "1", "__key.shop = 7"},
	} {
		if !mustParse(t, c.predicate).Match(c.key, c.value) {
			t.Errorf("%s does not match %s = %s", c.predicate, c.key, c.value)
		}
	}
}

func TestSpecialCharactersInNamesStayNames(t *testing.T) {
	for _, name := range []string{"a*", "*", "a?", "#", "@this", "@reverse", "a|b", "!true", "{a}", "a-b", "$ref", "金額", `a\b`, "in", "a:b"} {
		expr := mustParse(t, name+" = 1")
		if !expr.Match("", `{"ab":2,"`+strings.ReplaceAll(name, `\`, `\\`)+`":1}`) {
			t.Errorf("the field %s was not found", name)
		}
		if !mustParse(t, name+" = null").Match("", `{"ab":1,"a":{"b":1}}`) {
			t.Errorf("%s found another field", name)
		}
	}
}

func TestSyntaxErrorsGiveThePositionAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		`a = "M1"`:          "position 5: put text in single quotes",
		"金額 = 'x":           "position 6: this quote is never closed",
		"a =":               "position 4: expected a value, found the end",
		"a = AND b":         "position 5: expected a value",
		"a = 1 b":           `position 7: expected AND, OR or the end, found "b"`,
		"a = 1 AND":         "position 10: expected a field",
		"(a = 1":            "position 7: expected )",
		"a IN ()":           "position 7: expected a value",
		"a IN 1":            "position 6: expected (",
		"a BETWEEN 1 OR 2":  "position 13: expected AND",
		"a NOT = 1":         "position 7: expected BETWEEN",
		"a IS 1":            "position 6: expected NULL",
		"a '4111'":          "position 3: expected an operator, found quoted text",
		"b AND a[x] = 1":    "position 7: expected a position like [0]",
		"a..b":              "position 1: a field's name is missing",
		"a REGEX 'a)|(?:b'": "position 9: error parsing regexp",
		"a = ?":             "position 5: this ? has no argument",
	} {
		_, err := Parse(text)
		if _, ok := errors.AsType[*SyntaxError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestLimitsAreExact(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("NOT (", depth) + "a" + strings.Repeat(")", depth) }
	padded := func(length int) string { return "a = " + strings.Repeat("x", length-4) }
	for text, want := range map[string]error{
		nested(MaxDepth): nil, nested(MaxDepth + 1): ErrTooDeep,
		padded(MaxLength): nil, padded(MaxLength + 1): ErrTooLong,
		strings.Repeat("(a) OR ", 9000) + "a":              nil,
		strings.Repeat("a.", MaxDepth) + "a":               ErrTooDeep,
		"a REGEX '" + strings.Repeat("x{1000}", 100) + "'": ErrTooLong,
	} {
		if _, err := Parse(text); !errors.Is(err, want) {
			t.Errorf("%.30s (%d bytes): got %v, want %v", text, len(text), err, want)
		}
	}
	for _, arg := range []any{strings.Repeat("x", MaxLength), make([]int, MaxLength/2), make([]int, 10*MaxLength)} {
		if _, err := Bind("a IN (?)", arg); !errors.Is(err, ErrTooLong) {
			t.Errorf("a huge %T gave %v", arg, err)
		}
	}
}

func TestPathTextIsCanonical(t *testing.T) {
	path, err := ParsePath("a")
	if err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]string{
		"1": "1", "1.0": "1", `"1"`: "1", "1e3": "1000", "-0.0": "0", "1234567.50": "1234567.5", "true": "true", `"01"`: "01",
		"-9223372036854775807": "-9223372036854775807", "18446744073709551615": "18446744073709551615",
		"null": "", "{}": "", "[1]": "",
	} {
		if got, ok := path.Text(&Document{Value: `{"a":` + field + `}`}); got != want || ok != (want != "") {
			t.Errorf("%s gave %q, %v", field, got, ok)
		}
	}
}

func TestParsePathRefusesWhatWouldBeSyntax(t *testing.T) {
	for _, text := range []string{"", "a b", " a", "a=1", "a)", "'a'", "not", "OR", "?", "a!=b", "a,b", "a[", "a[-1]", "a."} {
		if _, err := ParsePath(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestMatchingAllocatesNothing(t *testing.T) {
	expr := mustParse(t, "merchant IN (M1, M2) AND legs[any].amount > 800 AND shop LIKE '%m_s%' AND rate < 2")
	if allocations := testing.AllocsPerRun(100, func() { expr.Match("k", payment) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
