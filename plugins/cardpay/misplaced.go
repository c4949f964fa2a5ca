package cardpay

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/plugin"
)

// clearFields are the texts of a caller's that are stored as they come. An Idempotency-Key counts
// as the id: its digest has no secret, so a card number could be found from it by trying.
var clearFields = []string{"id", "system", "merchant"}

// refuseCard refuses a card number in a field that is stored in clear. own, the payment's card, is
// refused even where the operator has allowed what only reads as one.
func (s *settings) refuseCard(field, name, text, own string) error {
	if slices.Contains(s.AllowCardLike, field) && !spells(text, own) {
		return nil
	}
	return plugin.RefuseCardNumber(name, text, own)
}

// authorizeUnlessExposing refuses only a new payment: one that was stored before the rule still
// answers its repeats. key is the Idempotency-Key that the ID was made from, if any.
func (s *service) authorizeUnlessExposing(ctx context.Context, q *request, key string) (record, error) {
	name, id := idAsGiven(q.ID, key)
	refusal := cmp.Or(
		s.settings.refuseCard("id", name, id, q.Card.Number),
		s.settings.refuseCard("system", "system", q.System, q.Card.Number),
		s.settings.refuseCard("merchant", "merchant", q.Merchant, q.Card.Number),
	)
	if refusal == nil {
		return s.authorizeDetached(ctx, q)
	}
	if err := q.validate(); err != nil {
		return record{}, err
	}
	return s.repeatOr(ctx, q, refusal)
}

// refundUnlessExposing does the same for a refund.
func (s *service) refundUnlessExposing(ctx context.Context, id string, q refundRequest, key string) (record, error) {
	if name, text := idAsGiven(q.ID, key); len(digitsIn(text)) >= shortestCard {
		r, _, err := s.load(ctx, id)
		if err != nil {
			return r, err
		}
		own, err := s.open(&r)
		if err != nil {
			own.Card.Number = behindMask(r.Card, digitsIn(text))
		}
		if refusal := s.settings.refuseCard("id", name, text, own.Card.Number); refusal != nil && r.indexOfRefund(q.ID) < 0 {
			return r, refusal
		}
	}
	return s.refund(ctx, id, q)
}

// behindMask returns the part of some digits that may be a card which has been dropped, or "".
func behindMask(masked, digits string) string {
	first, last := masked[:max(strings.Index(masked, "*"), 0)], masked[strings.LastIndex(masked, "*")+1:]
	for ; masked != "" && len(digits) >= len(masked); digits = digits[1:] {
		if part := digits[:len(masked)]; strings.HasPrefix(part, first) && strings.HasSuffix(part, last) && hasCheckDigit(part) {
			return part
		}
	}
	return ""
}

func idAsGiven(id, key string) (name, text string) {
	if key != "" {
		return "Idempotency-Key", key
	}
	return "id", id
}

func spells(text, card string) bool { return card != "" && strings.Contains(digitsIn(text), card) }

func digitsIn(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r < '0' || r > '9' }), "")
}
