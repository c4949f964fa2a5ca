package cardpay

import (
	"cmp"
	"context"
	"errors"

	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// take answers a request for a payment. key is the Idempotency-Key that its ID was made from, if any.
func (s *service) take(ctx context.Context, q *request, key string) (record, error) {
	settings := s.setup()
	if err := q.validate(&settings.settings); err != nil {
		return record{}, err
	}
	if !plugin.CallerOf(ctx).Owns(q.System, q.Merchant) {
		return record{}, errNotOwn
	}
	if term := cmp.Or(nameIf("card_token", q.CardToken != ""), q.first()); term != "" && s.format() < 2 {
		return record{}, errOldFormat(term)
	}
	// These refuse only a new payment. One whose token has been forgotten since, or that was stored
	// before the rule on card numbers, still answers its repeats.
	if refusal := cmp.Or(s.fillInCard(ctx, q), settings.refuseExposing(q, key)); refusal != nil {
		return s.repeatOr(ctx, q, refusal)
	}
	return s.authorizeDetached(ctx, settings, q)
}

// repeatOr answers a repeat with the payment as it stands, whatever would refuse a new one.
func (s *service) repeatOr(ctx context.Context, q *request, refusal error) (record, error) {
	r, err := s.lookUp(unsigned{ctx}, q.ID) // another tenant's payment takes the ID too, and differs
	if errors.Is(err, errNoPayment) {
		return r, refusal
	}
	if err != nil {
		return r, err
	}
	if r.lost() {
		return r, errLost
	}
	if r.ofOldSystem() {
		return r, errOldSystem // its content is not known here
	}
	switch same, err := s.repeats(q, &r); {
	case err != nil:
		return r, err
	case !same:
		return r, errDiffers
	case r.Status == authorizing:
		return r, errInFlight
	}
	return r, nil
}

func (s *service) repeats(q *request, r *record) (bool, error) {
	switch {
	case !q.equal(&r.ownTerms), !r.SaveCard && q.CardToken != r.CardToken:
		return false, nil
	case q.CardToken != "":
		return q.System == r.System && q.Merchant == r.Merchant && q.Amount == r.Amount && q.Currency == r.Currency, nil
	}
	key, err := s.keys.Key(r.KeyID)
	if err != nil {
		return false, problem.Unavailable("%v", err)
	}
	return key.Matches(r.ID, r.Fingerprint, r.EarlierKeys, q.content()...)
}
