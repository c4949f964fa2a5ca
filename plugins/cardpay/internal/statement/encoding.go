package statement

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 1 << 30

func findEncoding(label string) (encoding.Encoding, error) {
	if strings.EqualFold(label, "cp932") { // its usual name in Japan, which the index lacks
		label = "shift_jis"
	}
	found, err := htmlindex.Get(cmp.Or(label, "utf-8"))
	if err != nil || found == encoding.Replacement { // which stands for the encodings that x/text cannot decode
		return nil, fmt.Errorf("--encoding is %s; use a name such as shift_jis, euc-jp or windows-1252", quoted(label))
	}
	return found, nil
}

// decode returns a file's text in UTF-8, and refuses one that is not wholly in the encoding.
func decode(file io.Reader, label string) ([]byte, error) {
	named, err := findEncoding(label)
	if err != nil {
		return nil, err
	}
	var decoder transform.Transformer = named.NewDecoder()
	// A decoder reports no error: it writes U+FFFD for the bytes that it cannot read.
	readable := func(line []byte) bool { return !bytes.Contains(line, []byte("\ufffd")) }
	fault := fmt.Sprintf("has bytes that are not %s text; check --encoding, and leave it out for a file in UTF-8; "+
		"if it is right, replace the damaged or user-defined character", label)
	switch canonical, _ := htmlindex.Name(named); canonical {
	case "utf-8":
		decoder, readable = unicode.BOMOverride(transform.Nop), utf8.Valid
		fault = "is not UTF-8 text; name the file's encoding, as in --encoding shift_jis"
	case "utf-16le", "utf-16be":
		decoder = unicode.BOMOverride(decoder)
	}

	limited := &io.LimitedReader{R: file, N: maxSize + 1}
	text, err := io.ReadAll(transform.NewReader(limited, decoder))
	if err != nil {
		return nil, err
	}
	if limited.N == 0 {
		return nil, errors.New("the file is larger than the limit of 1 GiB; split it")
	}
	text = bytes.TrimRight(text, "\x00\x1a") // a mainframe's padding, and the end-of-file mark of DOS
	if !bytes.Contains(text, []byte("\n")) { // "CSV (Macintosh)"
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	number := 0
	for line := range bytes.Lines(text) {
		// The bytes are not shown: they may hold a card number that masking would not recognise.
		if number++; !readable(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d %s", number, fault)
		}
	}
	return text, nil
}
