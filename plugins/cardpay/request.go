package cardpay

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/bojanz/currency"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

const (
	digits        = "0123456789"
	maxAmount     = 999_999_999_999
	maxIdentifier = 128
	shortestCard  = 12
)

// A request is the body of POST /v1/card/payments.
type request struct {
	ID       string `json:"id"`
	System   string `json:"system"`
	Merchant string `json:"merchant"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
	Card     struct {
		Number string `json:"number"`
		Expiry string `json:"expiry"`
		CVV    string `json:"cvv"`
	} `json:"card"`
	CardToken string            `json:"card_token,omitempty"`
	ThreeDS   *acquirer.ThreeDS `json:"three_ds"`
	ownTerms
}

// validate names the first bad field. It quotes no value: a card number may be in the wrong field.
func (q *request) validate(s *settings) error {
	amount := q.Amount
	if q.Verify {
		amount = 1
	}
	if err := cmp.Or(checkIDAndAmount(q.ID, amount), q.ownTerms.validate(s, q.CardToken != "")); err != nil {
		return err
	}
	switch {
	case q.Verify && q.Amount != 0:
		return invalid("amount", "must be 0 with verify")
	case !isText(q.System, 1, 64):
		return invalid("system", "must be 1 to 64 printable ASCII characters, with no space at either end")
	case !isText(q.Merchant, 1, 64):
		return invalid("merchant", "must be 1 to 64 printable ASCII characters, with no space at either end")
	case q.Currency == "" || !currency.IsValid(q.Currency):
		return invalid("currency", "must be an ISO 4217 code in capitals, such as JPY")
	}
	return cmp.Or(q.validateCard(), q.validateThreeDS())
}

func (q *request) validateCard() error {
	switch {
	case q.CardToken != "" && q.Card.Number+q.Card.Expiry != "":
		return invalid("card_token", "stands in place of card.number and card.expiry; leave those out")
	case q.CardToken != "":
	case !isDigits(q.Card.Number, shortestCard, 19):
		return invalid("card.number", "must be 12 to 19 digits")
	case !hasCheckDigit(q.Card.Number):
		return invalid("card.number", "has a wrong check digit")
	case !isDigits(q.Card.Expiry, 4, 4) || q.Card.Expiry[2:] < "01" || q.Card.Expiry[2:] > "12":
		return invalid("card.expiry", "must be the year and month as YYMM")
	}
	if q.Card.CVV != "" && !isDigits(q.Card.CVV, 3, 4) {
		return invalid("card.cvv", "must be 3 or 4 digits")
	}
	return nil
}

func (q *request) validateThreeDS() error {
	switch {
	case q.ThreeDS == nil:
		return nil
	case !isDigits(q.ThreeDS.ECI, 2, 2):
		return invalid("three_ds.eci", "must be 2 digits")
	case !isText(q.ThreeDS.Cryptogram, 0, 64):
		return invalid("three_ds.cryptogram", "must be at most 64 printable ASCII characters")
	case !isText(q.ThreeDS.TransactionID, 0, 64):
		return invalid("three_ds.transaction_id", "must be at most 64 printable ASCII characters")
	case !isText(q.ThreeDS.Version, 0, 8):
		return invalid("three_ds.version", "must be at most 8 printable ASCII characters")
	}
	return nil
}

func checkIDAndAmount(id string, amount int64) error {
	switch {
	case len(id) > maxIdentifier || !isIdentifier(id):
		return invalid("id", "must be 1 to %d letters, digits and . _ : -, and start with none of . : -", maxIdentifier)
	case amount < 1 || amount > maxAmount:
		return invalid("amount", "must be from 1 to %d, in minor units", int64(maxAmount))
	}
	return nil
}

// isIdentifier accepts what is safe as a part of a URL, and has no braces, which would choose its slot.
func isIdentifier(text string) bool {
	const first = digits + "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	return text != "" && strings.Contains(first, text[:1]) && strings.TrimLeft(text, first+".:-") == ""
}

func isText(text string, shortest, longest int) bool {
	return len(text) >= shortest && len(text) <= longest && text == strings.TrimSpace(text) &&
		!strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

func isDigits(text string, shortest, longest int) bool {
	return len(text) >= shortest && len(text) <= longest && strings.Trim(text, digits) == ""
}

// hasCheckDigit is Luhn's test.
func hasCheckDigit(number string) bool {
	sum := 0
	for i := range len(number) {
		digit := int(number[len(number)-1-i]-'0') << (i % 2)
		sum += digit/10 + digit%10
	}
	return sum%10 == 0
}

// content is what a fingerprint is of. It leaves out the verification code and the cryptogram,
// of which nothing may be stored.
func (q *request) content() []string {
	return []string{q.ID, q.System, q.Merchant, strconv.FormatInt(q.Amount, 10), q.Currency, q.Card.Number, q.Card.Expiry}
}

func (q *request) authorization() acquirer.Authorization {
	return acquirer.Authorization{
		Payment: acquirer.Payment{
			ID: q.ID, Merchant: q.Merchant, Amount: q.Amount, Currency: q.Currency,
			Card: acquirer.Card{Number: q.Card.Number, Expiry: q.Card.Expiry},
			Hold: q.manual(), SavesCard: q.SaveCard, CardOnFile: q.CardToken != "", MerchantInitiated: q.Initiator == byMerchant,
		},
		VerificationCode: q.Card.CVV,
		ThreeDS:          q.ThreeDS,
	}
}
