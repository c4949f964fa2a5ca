package statement

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/japanese"
)

// The second byte of 表 and of ソ is a backslash in Shift_JIS, and that of ポ is a bar.
const meisai = "売上明細表\r\n" +
	"取引日,店舗,照会番号,取引区分,金額（円）\r\n" +
	"令和８年１２月２５日,㈱髙橋①,０３５９００００００01,売上,\"\\1,200\"\r\n" +
	"2026年12月25日,ソポ,035900000002,取消,５００円\r\n" +
	"2026/12/25,ｿﾎﾟ,035900000003,返品,▲200\r\n" +
	"小計,,,,\"1,000\"\r\n合　計,,,,\"1,000\"\r\n"

var theirWords = []string{"売上=charged", "取消＝reversed", "返品=refunded"}

func TestAJapaneseStatementIsComparedOrItsFaultIsNamed(t *testing.T) {
	for _, c := range []struct {
		change []string
		want   string
	}{
		{nil, ""},
		{[]string{`"\1,200"`, "￥１，２００", "▲200", "－２００"}, ""},
		{[]string{`"\1,200"`, "ＪＰＹ　１２００", "５００円", "500円(税込)"}, ""},
		{[]string{"照会番号", "ＲＲＮ", "取引区分", "ｽﾃｰﾀｽ", "金額（円）", "ご利用金額【円】"}, ""},
		{[]string{"小計,,", "小計,,３件"}, ""},
		{[]string{"小計", "売上合計", "合　計", "総計"}, ""},
		{[]string{"店舗", "通貨", "㈱髙橋①", `\`, "ソポ", "円", "ｿﾎﾟ", "ＵＳＤ"}, "currency"},
		{[]string{"取消", "売上"}, "wrongly_charged"},
		{[]string{"返品,▲", "売上,"}, "direction"},
		{[]string{"５００円", "５千円"}, `line 4: the amount "5千円" has a word`},
		{[]string{"取消", "保留"}, `line 4: the kind "保留" is not known; say what it means with --status`},
		{[]string{"取消", "４１１１１１１１１１１１１１１１"}, `line 4: the kind "411111******1111" is not known`},
		{[]string{"小計", "時計"}, "line 6: it has an amount and no reference"},
		{[]string{"照会番号", "伝票番号"}, "no line is a header with a reference and an amount; name the missing column with --reference-column"},
		{[]string{"金額", "請求額"}, "no line is a header with a reference and an amount; name the missing column with --amount-column"},
	} {
		file := encoded(t, japanese.ShiftJIS, strings.NewReplacer(c.change...).Replace(meisai))
		got := differences(file, Options{Encoding: "shift_jis", Statuses: theirWords})
		if !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%q: got %q; want %q", c.change, got, c.want)
		}
	}
}

func TestAJapaneseColumnOfKindsIsNeverPassedOver(t *testing.T) {
	if got := differences(meisai, Options{}); !strings.HasPrefix(got, `line 3: the kind "売上" is not known`) {
		t.Errorf("got %q", got)
	}
}

func TestTheYenSignOfShiftJISIsACurrency(t *testing.T) {
	line := Line{amount: amount{text: `\1,200`}}
	if !line.mayBeIn("JPY") || line.mayBeIn("USD") {
		t.Errorf("it may be JPY: %t; USD: %t", line.mayBeIn("JPY"), line.mayBeIn("USD"))
	}
}
