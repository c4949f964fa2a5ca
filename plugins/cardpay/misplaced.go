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
var clearFields = []string{"id", "system", "merchant", "metadata"}

// refuseCard refuses a card number in a field that is stored in clear. own, the payment's card, is
// refused even where the operator has allowed what only reads as one.
func (s *settings) refuseCard(field, name, text, own string) error {
	if slices.Contains(s.AllowCardLike, field) && !spells(text, own) {
		return nil
	}
	return plugin.RefuseCardNumber(name, text, own)
}

// refuseExposing looks at all of a request's texts that are stored in clear.
func (s *settings) refuseExposing(q *request, key string) error {
	name, id := idAsGiven(q.ID, key)
	refusal := cmp.Or(
		s.refuseCard("id", name, id, q.Card.Number),
		s.refuseCard("system", "system", q.System, q.Card.Number),
		s.refuseCard("merchant", "merchant", q.Merchant, q.Card.Number),
	)
	for _, pair := range q.pairs() {
		refusal = cmp.Or(refusal, s.refuseCard("metadata", "metadata", pair, q.Card.Number))
	}
	return refusal
}

// transferUnlessExposing refuses only a new transfer: one that was stored before the rule still answers its repeats.
func (s *service) transferUnlessExposing(ctx context.Context, k *kind, id string, q transferRequest, key string) (record, error) {
	if name, text := idAsGiven(q.ID, key); len(digitsIn(text)) >= shortestCard {
		r, _, err := s.load(ctx, id)
		if err != nil {
			return r, err
		}
		own, err := s.open(&r)
		if err != nil {
			own.Card.Number = behindMask(r.Card, digitsIn(text))
		}
		if refusal := s.setup().refuseCard("id", name, text, own.Card.Number); refusal != nil && k.find(&r.payment, q.ID) == nil {
			return r, refusal
		}
	}
	return s.transfer(ctx, k, id, q)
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
