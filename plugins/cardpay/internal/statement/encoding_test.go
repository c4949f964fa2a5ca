package statement

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
)

func encoded(t *testing.T, in encoding.Encoding, text string) string {
	t.Helper()
	text, err := in.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestAFileIsReadInTheEncodingThatIsNamed(t *testing.T) {
	text := with("reference", "照会番号", "amount", "金額")
	shiftJIS := encoded(t, japanese.ShiftJIS, text)
	for _, c := range []struct{ label, file string }{
		{"", text}, {"", "\ufeff" + text}, {"utf-8", "\ufeff" + text}, {"", with("approved", "approved,\ufffd", "status", "status,shop")},
		{"shift_jis", shiftJIS}, {"Shift-JIS", shiftJIS}, {"sjis", shiftJIS}, {"CP932", shiftJIS}, {"windows-31j", shiftJIS},
		{"shift_jis", plain}, {"shift_jis", shiftJIS + "\x1a\x00\x00"},
		{"euc-jp", encoded(t, japanese.EUCJP, text)},
		{"utf-16", encoded(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), text)},
	} {
		if got := differences(c.file, Options{Encoding: c.label}); got != "" {
			t.Errorf("%q as %q: %s", c.file, c.label, got)
		}
	}
}

func TestAFileInAnotherEncodingIsRefusedWithTheFlagsName(t *testing.T) {
	text := with("reference", "照会番号", "amount", "金額")
	inShop := func(cell string) string { return with("status", "status,shop", "reversed", "reversed,"+cell) }
	for _, c := range []struct{ label, file, want string }{
		{"", encoded(t, japanese.ShiftJIS, text), "line 1 is not UTF-8"},
		{"", encoded(t, japanese.ISO2022JP, text), "no line is a header"},
		{"", encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), plain), "line 1 is not UTF-8"},
		{"", inShop("\x93\x58"), "line 3 is not UTF-8"},
		{"", strings.ReplaceAll(inShop("\x93\x58"), "\n", "\r"), "line 3 is not UTF-8"},
		{"utf-8", "\ufeff" + inShop("\x93\x58"), "line 3 is not UTF-8"},
		{"shift_jis", inShop("4111111111111111\xff"), "line 3 has bytes that are not shift_jis"},
		{"shift_jis", inShop("\xf0\x40"), "line 3 has bytes that are not shift_jis"},
		{"shift_jis", plain + "\x94", "line 5 has bytes that are not shift_jis"},
		{"shift_jis", "\ufeff" + plain, "line 1 has bytes that are not shift_jis"},
		{"shift_jis", text, "line 1 has bytes that are not shift_jis"},
		{"shift_jis", with("1200", "▲1200"), "line 2: the amount"},
		{"windows-1252", encoded(t, japanese.ShiftJIS, with("reference", "参照番号")), "line 1 has bytes that are not windows-1252"},
		{"shiftjis", plain, `--encoding is "shiftjis"`},
		{"iso-2022-kr", plain, `--encoding is "iso-2022-kr"`},
	} {
		got := differences(c.file, Options{Encoding: c.label})
		if !strings.HasPrefix(got, c.want) || !strings.Contains(got, "--encoding") || strings.Contains(got, "4111") {
			t.Errorf("%q as %q: got %q; want %q", c.file, c.label, got, c.want)
		}
	}
}
