package httpjson

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

const maxAnswer = 64 << 10

// PartialCode approves only a part of the amount, as in ISO 8583.
const PartialCode = "10"

// An Answer decides a call by its Result, never by the HTTP status, which a proxy may have made up.
type Answer struct {
	Result       string `json:"result"` // approved, declined or not_found
	Code         string `json:"code,omitempty"`
	ApprovalCode string `json:"approval_code,omitempty"`
}

var outcomes = map[string]acquirer.Outcome{"approved": acquirer.Approved, "declined": acquirer.Declined, "not_found": acquirer.NotFound}

// checkedBut returns the fields that an answer must have as its request has them, if at all.
func checkedBut(unchecked []string) ([]string, error) {
	checked := []string{"reference", "payment_id", "merchant", "card", "amount", "currency", "code"}
	for _, name := range unchecked {
		if !slices.Contains(checked, name) {
			return nil, fmt.Errorf("unchecked has %q; use one of %v", name, checked)
		}
	}
	return slices.DeleteFunc(checked, func(name string) bool { return slices.Contains(unchecked, name) }), nil
}

// A document is an answer before any field is read, so that the type of one cannot lose the others.
type document map[string]json.RawMessage

// text returns a string's value, or any other value as it is written, and "" for none.
func (d document) text(name string) (text string) {
	for key, value := range d {
		if strings.EqualFold(key, name) && json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
	}
	return text
}

// understand says what a response means for its request.
func (c *Client) understand(path string, request Request, response *http.Response) (acquirer.Answer, error) {
	var answer document
	status := response.StatusCode
	unreadable := status >= 500 || json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer) != nil
	if lacksPath(path, status) && answer.text("result") == "" {
		c.unexpected("unsupported", "the acquirer does not serve this kind of payment, so it is declined", "reference", request.Reference, "path", path, "status", status)
		return acquirer.Answer{Outcome: acquirer.Declined, Code: notSupported}, nil
	}
	if unreadable {
		c.unexpected("unreadable", "an answer from the acquirer has no result", "reference", request.Reference, "status", status)
		return acquirer.Answer{}, fmt.Errorf("the acquirer answered HTTP %d with no result", status)
	}
	outcome, known := outcomes[answer.text("result")]
	if !known {
		c.unexpected("unknown_code", "an answer's result is none of approved, declined and not_found", "reference", request.Reference, "status", status)
	}
	a := acquirer.Answer{Outcome: outcome, Code: answer.text("code"), ApprovalCode: answer.text("approval_code")}
	if a.Mismatch = c.mismatch(request, answer, status, outcome == acquirer.Approved); a.Mismatch != "" {
		a.Outcome = acquirer.Undecided
	}
	return a, nil
}

func (c *Client) mismatch(request Request, answer document, status int, approves bool) string {
	if approves && status >= 300 && status != http.StatusConflict { // which is how some servers answer a repeat
		return fmt.Sprint("an approval under the HTTP status ", status)
	}
	for _, name := range c.checked {
		if answer.text(name) != "" && !echoes(request, name, answer, approves) {
			return "another " + name
		}
	}
	if approves {
		return c.inPart(request, answer)
	}
	return ""
}

// inPart finds a partial approval that echoes the whole amount, or none.
func (c *Client) inPart(request Request, answer document) string {
	field, want := "approved_amount", request.Amount
	if request.CapturedAmount > 0 {
		field, want = "captured_amount", request.CapturedAmount
	}
	switch {
	case slices.Contains(c.checked, "code") && answer.text("code") == PartialCode:
		return "a code for only a part of the amount"
	case slices.Contains(c.checked, "amount") && answer.text(field) != "" && !sameAmount(answer.text(field), want):
		return "another " + field
	}
	return ""
}

func sameAmount(echoed string, want int64) bool {
	amount, err := strconv.ParseFloat(echoed, 64) // exact: an amount has at most 12 digits
	return err == nil && amount == float64(want)
}

// echoes compares one field. Amount and currency count only in an approval, since nothing else moves money.
func echoes(request Request, name string, answer document, approves bool) bool {
	switch echoed := answer.text(name); name {
	case "reference":
		return echoed == request.Reference
	case "payment_id":
		return echoed == request.PaymentID
	case "merchant":
		return echoed == request.Merchant
	case "amount":
		return !approves || sameAmount(echoed, request.Amount)
	case "code": // which no request has; see inPart
		return true
	case "currency":
		return !approves || strings.EqualFold(echoed, request.Currency)
	default:
		var card document
		if json.Unmarshal([]byte(echoed), &card) == nil {
			echoed = card.text("number")
		}
		last := echoed[max(0, len(echoed)-4):] // the rest may be masked
		return request.Card == nil || strings.Trim(last, "0123456789") != "" || strings.HasSuffix(request.Card.Number, last)
	}
}
