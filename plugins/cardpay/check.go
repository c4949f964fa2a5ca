package cardpay

import (
	"cmp"
	"context"
	"maps"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/oldtable"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// A Check decides whether a new payment may go to its acquirer. It is called on the node that has the
// request, for many payments at once, and must return when ctx ends. An error or a panic goes by the
// setting check.on_error.
type Check func(ctx context.Context, payment CheckRequest) (CheckAnswer, error)

// WithCheck has each new payment checked before anything is sent. Of several checks, each must allow it.
func WithCheck(check Check) Option {
	return func(p *cardPlugin) { p.settings.checks = append(p.settings.checks, check) }
}

// A CheckRequest is a payment without its card's number, expiry and verification code.
type CheckRequest struct {
	ID       string `json:"id"`
	System   string `json:"system"`
	Merchant string `json:"merchant"`
	Amount   int64  `json:"amount"` // in minor units
	Currency string `json:"currency"`
	Card     string `json:"card"` // masked
	// CardFingerprint is the same for every payment with this card number, also once card_key is rotated.
	CardFingerprint string `json:"card_fingerprint"`
	Acquirer        string `json:"acquirer"`
	Capture         string `json:"capture"`   // automatic or manual
	Initiator       string `json:"initiator"` // customer or merchant
	Verify          bool   `json:"verify"`
	SaveCard        bool   `json:"save_card"`
	SavedCard       bool   `json:"saved_card"` // the card is that of a card_token
	ECI             string `json:"eci,omitempty"`
	// By is the name of the token that made the request.
	By       string            `json:"by,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// A CheckAnswer allows a payment, or has it declined with the Reason in its history.
type CheckAnswer struct {
	Allow  bool
	Reason string
}

func (a *attempt) checkRequest(ctx context.Context, fingerprint string) CheckRequest {
	q := a.request
	request := CheckRequest{
		ID: q.ID, System: q.System, Merchant: q.Merchant, Amount: q.Amount, Currency: q.Currency,
		Card: a.authorization.Card.Masked(), CardFingerprint: fingerprint, Acquirer: a.route.Name,
		Capture: cmp.Or(q.Capture, "automatic"), Initiator: cmp.Or(q.Initiator, byCustomer),
		Verify: q.Verify, SaveCard: q.SaveCard, SavedCard: q.CardToken != "",
		By: plugin.CallerOf(ctx).Name, Metadata: maps.Clone(q.Metadata),
	}
	if q.ThreeDS != nil {
		request.ECI = q.ThreeDS.ECI
	}
	return request
}

// storeRefused creates a payment as declined. It never has a deadline, so no crash can have it reversed.
func (a *attempt) storeRefused(ctx context.Context, txn *grid.Txn, before record) error {
	if before.InTable {
		if state, err := a.migration.table.State(ctx, before.ID); err != nil {
			return problem.Unavailable("nothing was sent: %v", err)
		} else if state != oldtable.Absent {
			return errOldSystem
		}
	}
	r := before
	r.InTable = false
	r.enter(declined, a.now(), a.screening.refusal)
	putStep := txn.Len()
	a.encoded.In(txn).Put(r.ID, r.encode(), grid.IfAbsent(), a.lifetime(&r))
	a.feed(txn, &before, &r)
	if err := a.claim(ctx, txn); err != nil {
		return err
	}
	a.record, a.version = r, txn.Version(putStep)
	a.metrics.payments.WithLabelValues(r.Acquirer, declined).Inc()
	return nil
}
