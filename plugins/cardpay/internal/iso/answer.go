package iso

import (
	"fmt"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// A check compares an element of an answer, if the answer has it, with the request's.
type check struct {
	name   string
	number int
	// ofMoney elements count only in an approval: hosts often zero them when nothing has moved.
	ofMoney bool
	same    func(l layout, sent, echoed string) bool
}

func checksBut(unchecked []string) ([]check, error) {
	checks := []check{
		{"card", CardNumber, false, sameCard},
		{"merchant", Merchant, false, layout.same},
		{"processing_code", ProcessingCode, true, sameTransactionType},
		{"amount", Amount, true, layout.same},
		{"amount", Replacement, true, sameReplacement},
		{"currency", Currency, true, layout.same},
	}
	for _, name := range unchecked {
		if !slices.ContainsFunc(checks, func(c check) bool { return c.name == name }) {
			return nil, fmt.Errorf("unchecked has %q; use card, merchant, processing_code, amount or currency, and match for elements 37 and 41", name)
		}
	}
	return slices.DeleteFunc(checks, func(c check) bool { return slices.Contains(unchecked, c.name) }), nil
}

// sameCard allows for a number that is masked, with zeros too, or cut to its last digits.
func sameCard(_ layout, sent, echoed string) bool {
	if len(echoed) > len(sent) {
		return strings.TrimLeft(echoed, "0 ") == sent
	}
	sent = sent[len(sent)-len(echoed):]
	for i, digit := range []byte(echoed) {
		masked := digit < '0' || digit > '9' || digit == '0' && i < len(echoed)-4
		if !masked && digit != sent[i] {
			return false
		}
	}
	return true
}

// sameTransactionType leaves out the types of account, which an issuer may fill in.
func sameTransactionType(_ layout, sent, echoed string) bool {
	return zeroFill(sent, 6)[:2] == zeroFill(echoed, 6)[:2]
}

// understand says what an answer means for its request.
func (c *Client) understand(request, answer Message, codes codes) acquirer.Answer {
	a := acquirer.Answer{Outcome: codes.outcome(answer), ApprovalCode: c.codec.fitting(ApprovalCode, answer.Fields[ApprovalCode])}
	code := answer.Fields[ResponseCode]
	if _, listed := codes.listed[code]; !listed {
		c.environment.Unexpected("unknown_code", "an answer has a response code with no meaning here; give it one in the acquirer's settings", identify(answer)...)
	}
	if isCode(code) {
		a.Code = code
	}
	if a.ApprovalCode != answer.Fields[ApprovalCode] && a.Outcome == acquirer.Approved {
		c.environment.Unexpected("unreadable", "an approval code is no text, and is left out", identify(answer)...)
	}
	if a.Mismatch = c.mismatch(request, answer, a.Outcome); a.Mismatch != "" {
		a.Outcome = acquirer.Undecided
	}
	return a
}

func isRepeat(m Message) bool { return m.Type[3] == '1' }

func (c *Client) mismatch(request, answer Message, outcome acquirer.Outcome) string {
	if outcome == inPart {
		return "a code for only a part of the amount"
	}
	approves := outcome == acquirer.Approved || outcome == acquirer.Duplicate && isRepeat(request)
	movesNothing := request.Type[1] == '4' || outcome == acquirer.Duplicate // so the host may say 0
	for _, check := range c.checks {
		sent, echoed := request.Fields[check.number], answer.Fields[check.number]
		switch {
		case sent == "" || echoed == "" || check.ofMoney && !approves:
		case check.number == Amount && movesNothing && strings.Trim(echoed, "0") == "":
		case check.number == Amount && isPartOf(request, echoed):
		case echoed == unread:
			return fmt.Sprintf("an unreadable %s in element %d", check.name, check.number)
		case !check.same(c.codec.elements[check.number].layout, sent, echoed):
			return fmt.Sprintf("another %s in element %d", check.name, check.number)
		}
	}
	// A wrong layout shifts all that follows it, and any two zeros can then pass for an approval.
	// The reference or the terminal in its place shows that the response code beside it is too.
	inPlace := func(number int) bool {
		return answer.Fields[number] != "" && c.codec.elements[number].same(request.Fields[number], answer.Fields[number])
	}
	if approves && answer.Cut && !inPlace(Reference) && !inPlace(Terminal) {
		return "an element that cannot be read"
	}
	return ""
}
