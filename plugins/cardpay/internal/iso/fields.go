package iso

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The data elements that this package and the simulator read or write.
const (
	CardNumber       = 2
	ProcessingCode   = 3
	Amount           = 4
	TransmissionTime = 7
	Trace            = 11
	LocalTime        = 12
	LocalDate        = 13
	Expiry           = 14
	entryMode        = 22
	Condition        = 25
	AcquirerID       = 32
	Reference        = 37
	ApprovalCode     = 38
	ResponseCode     = 39
	Terminal         = 41
	Merchant         = 42
	Currency         = 49
	NetworkCode      = 70
	OriginalData     = 90
	Replacement      = 95
)

// standardFields lists elements 1 to 128 of the 1987 edition, eight to a line. All are here because
// one unknown element in an answer makes everything after it unreadable.
const standardFields = `
	b8        n..19     n6        n12       n12       n12       n10       n8
	n8        n8        n6        n6        n4        n4        n4        n4
	n4        n4        n3        n3        n3        n3        n3        n3
	n2        n2        n1        ans9      ans9      ans9      ans9      n..11
	n..11     ans..28   ans..37   ans...104 ans12     ans6      ans2      ans3
	ans8      ans15     ans40     ans..25   ans..76   ans...999 ans...999 ans...999
	n3        n3        n3        b8        n16       ans...120 b...999   ans...999
	ans...999 ans...999 ans...999 ans...999 ans...999 ans...999 ans...999 b8
	b8        n1        n2        n3        n3        n3        n4        n4
	n6        n10       n10       n10       n10       n10       n10       n10
	n10       n12       n12       n12       n12       n16       n16       n16
	n16       n42       ans1      ans2      ans5      ans7      ans42     b8
	ans17     ans25     n..11     n..11     ans..17   ans..28   ans..28   ans...100
	ans...999 ans...999 ans...999 ans...999 ans...999 ans...999 ans...999 ans...999
	ans...999 ans...999 ans...999 ans...999 ans...999 ans...999 ans...999 ans...999
	ans...999 ans...999 ans...999 ans...999 ans...999 ans...999 ans...999 b8`

// iso87bFields are where the layout of jPOS's ISO87BPackager differs from those.
var iso87bFields = map[int]string{
	28: "x+n8", 29: "x+n8", 30: "x+n8", 31: "x+n8", 35: "n..37", 49: "an3", 50: "an3", 51: "an3",
	65: "b1", 93: "ans6", 96: "b16", 97: "x+n16",
}

// signed is the kind of an amount that follows a C for credit or a D for debit.
const signed = "x+n"

// A layout is an element's type and size, in the standard's notation: "n6" is six digits, and
// "ans..25" is up to 25 characters after a length of two digits.
type layout struct {
	kind         string // "n", "x+n", "an", "ans" or "b"
	lengthDigits int    // 0 for a fixed size
	size         int
}

var layoutPattern = regexp.MustCompile(`^(n|x\+n|an|ans|b)(\.{0,4})([1-9]\d{0,3})$`)

func parseLayout(text string) (layout, error) {
	parts := layoutPattern.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return layout{}, fmt.Errorf("%q is no field layout; write one like n6, ans15, n..19, ans...999 or b8", text)
	}
	size, _ := strconv.Atoi(parts[3]) // the pattern admits only digits
	if digits := len(parts[2]); digits > 0 && len(parts[3]) > digits {
		return layout{}, fmt.Errorf("%q needs one dot for each digit of its length", text)
	}
	if parts[1] == signed {
		if parts[2] != "" {
			return layout{}, fmt.Errorf("%q takes no dots: a signed amount has a fixed size", text)
		}
		size++
	}
	return layout{kind: parts[1], lengthDigits: len(parts[2]), size: size}, nil
}

// fit pads value to a fixed size, or says why the element cannot hold it.
func (l layout) fit(value string) (fitted, problem string) {
	switch {
	case len(value) > l.size:
		return "", fmt.Sprintf("is longer than the %d characters that the acquirer takes", l.size)
	case l.kind == "n" && strings.ContainsFunc(value, func(r rune) bool { return r < '0' || r > '9' }):
		return "", "must be digits for this acquirer"
	case l.kind == signed && (len(value) != l.size || value[0] != 'C' && value[0] != 'D'):
		return "", fmt.Sprintf("must be C or D and %d digits for this acquirer", l.size-1)
	case l.kind != "b" && strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", "must be printable ASCII for this acquirer"
	case l.lengthDigits > 0:
		return value, ""
	case l.kind == "n":
		return zeroFill(value, l.size), ""
	default:
		return value + strings.Repeat(" ", l.size-len(value)), ""
	}
}

// same reports whether a host has echoed a value, whichever way it pads.
func (l layout) same(sent, echoed string) bool {
	return strings.TrimLeft(echoed, "0 ") == strings.TrimLeft(sent, "0 ") ||
		l.kind != "n" && echoed == sent+strings.Repeat("0", max(0, l.size-len(sent)))
}

func zeroFill(digits string, size int) string {
	return strings.Repeat("0", max(0, size-len(digits))) + digits
}
