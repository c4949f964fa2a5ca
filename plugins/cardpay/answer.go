package cardpay

import (
	"context"
	"errors"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// approve records an approval and starts the time to confirm. The caller hears of the approval only
// once that is durable.
func (a *attempt) approve(ctx context.Context, answer acquirer.Answer) (record, error) {
	r := a.record
	err := a.approveRow(ctx, answer)
	if err == nil {
		r, err = a.commit(ctx, r, a.version, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
			r.ResponseCode, r.ApprovalCode = answer.Code, answer.ApprovalCode
			r.enter(authorized, a.now(), "")
			conditions := []grid.Option{grid.TTL(a.settings.ConfirmWithin), grid.IfPresent()}
			if r.InTable {
				conditions = conditions[:1] // the row was in time, and the deadline only says when to look at it
			}
			deadlines.Put(r.ID, r.deadline(), conditions...)
			return nil
		})
	}
	if errors.Is(err, grid.ErrCondition) { // expiry or a cancel came first
		r, err = a.reverseAgain(ctx, a.authorization.Payment)
	}
	if err != nil {
		return r, outcomeUnknown(err)
	}
	return r, nil
}

func (a *attempt) decline(ctx context.Context, answer acquirer.Answer) (record, error) {
	r, err := a.commit(ctx, a.record, a.version, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		r.ResponseCode = answer.Code
		r.enter(declined, a.now(), "")
		deadlines.Remove(r.ID, grid.IfPresent())
		return nil
	})
	if err == nil {
		a.discardRow(ctx)
	}
	if errors.Is(err, grid.ErrCondition) { // a reversal is under way, and does no harm
		r, err = a.lookUp(ctx, r.ID)
	}
	if err != nil {
		return r, outcomeUnknown(err)
	}
	return r, nil
}

// giveUp starts the reversal of an authorization whose outcome is unknown.
func (a *attempt) giveUp(ctx context.Context, code, reason string) (record, error) {
	r, err := a.commit(ctx, a.record, a.version, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		r.ResponseCode = code
		r.startReversal(deadlines, a.now(), reason)
		return nil
	})
	if err != nil {
		// The answer holds all the same. Only this attempt could have made the payment authorized,
		// so whoever changed it has started the reversal, or else the deadline will.
		r.enter(reversing, a.now(), reason)
	}
	return r, nil
}

// forget removes a payment that was never sent, so that its ID can be used again, and returns why.
func (a *attempt) forget(ctx context.Context, why error) (record, error) {
	a.discardRow(ctx)
	txn := a.host.Grid().Txn()
	a.payments.In(txn).Remove(a.record.ID, grid.IfVersion(a.version))
	a.route.deadlines.In(txn).Remove(a.record.ID) // if it has expired, its listener finds no payment
	if err := txn.Commit(ctx); err != nil {
		return record{}, outcomeUnknown(err)
	}
	return record{}, why
}
