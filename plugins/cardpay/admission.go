package cardpay

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// Permits live on one slot, and payments on all. Where one shard holds both, a permit is taken in the
// transaction that creates its payment, and returned in the one that records the answer. Elsewhere it
// is taken first. It is never taken beside the payment: a refused payment would exist for a moment,
// and after a crash nobody could tell it from one that was sent, so it would be reversed and cleared.

// waryPayments is how many payments take their permits first once one has been refused. A refusal
// then costs no trace number, so a flood past a limit cannot make those go round.
const waryPayments = 100

// A flight is a permit as it is stored. It has the payment's ID for its key, so a storm of repeats
// takes one permit, not all.
type flight struct {
	System   string `json:"system"`
	Merchant string `json:"merchant"`
	Acquirer string `json:"acquirer"`
	Holder   string `json:"holder"` // so that no request frees the permit of another with the same ID
}

// A permit is one authorization's room under the limits. It lasts until it is released or, should
// this node die, until the request's time is up.
type permit struct {
	flight
	held     bool // or may be
	joint    bool // it is written with its payment's deadline, and so expires with it
	released sync.Once
}

// admit returns the transaction in which to create the payment. Once that has committed, the attempt
// has a permit.
func (a *attempt) admit(ctx context.Context) (*grid.Txn, error) {
	q := a.request
	if err := a.checkClearingRoom(ctx, q.ID); err != nil {
		return nil, err
	}
	if a.settings.Limits == (limits{}) {
		return a.host.Grid().Txn(), nil
	}
	a.permit.flight = flight{System: q.System, Merchant: q.Merchant, Acquirer: a.route.Name, Holder: rand.Text()}
	txn := a.jointTxn(q.ID)
	if txn == nil || a.wary.Add(-1) >= 0 {
		return a.admitFirst(ctx)
	}
	a.permit.joint = true
	return a.withPermit(txn), nil
}

// admitFirst takes the permit in a commit of its own.
func (a *attempt) admitFirst(ctx context.Context) (*grid.Txn, error) {
	a.permit.joint = false
	err := a.commitClaim(ctx, a.withPermit(a.host.Grid().Txn()))
	if errors.Is(err, grid.ErrUnknown) {
		a.release(ctx)
		err = problem.Unavailable("the payment was not admitted, and nothing was sent: %v", err)
	}
	return a.host.Grid().Txn(), err
}

func (a *attempt) withPermit(txn *grid.Txn) *grid.Txn {
	a.inFlight.In(txn).Put(a.request.ID, a.permit.flight, grid.IfAbsent(), grid.TTL(a.route.Timeout+grace))
	return txn
}

// parted reports whether a joint transaction failed, with nothing applied, because its keys no
// longer share a shard.
func (p *permit) parted(err error) bool { return p.joint && errors.Is(err, grid.ErrInvalid) }

// claim commits the transaction that creates the payment.
func (a *attempt) claim(ctx context.Context, txn *grid.Txn) error {
	a.notifier.checkRoom(txn, a.request.ID, a.request.Merchant)
	err := a.commitClaim(ctx, txn)
	if errors.Is(err, grid.ErrFull) && a.notifier.tells(a.request.Merchant) {
		a.notifier.full.Store(a.request.Merchant, true)
	}
	return err
}

// commitClaim commits a transaction that takes the payment's permit, its ID, or both.
func (a *attempt) commitClaim(ctx context.Context, txn *grid.Txn) error {
	err := txn.Commit(ctx)
	if err == nil || errors.Is(err, grid.ErrUnknown) {
		a.permit.held = a.permit.Holder != ""
	}
	refusal, refused := errors.AsType[*grid.TxnError](err)
	switch {
	case !refused:
		return err
	case errors.Is(err, grid.ErrCondition):
		return errInFlight
	}
	a.wary.Store(waryPayments)
	return refusal.Err
}

// release returns the permit in a commit of its own. A second call waits for the first.
func (a *attempt) release(ctx context.Context) {
	if a.permit.held {
		a.permit.released.Do(func() { a.removePermit(ctx) })
	}
}

func (a *attempt) removePermit(ctx context.Context) {
	if _, err := a.inFlight.CompareAndRemove(ctx, a.request.ID, a.permit.flight); err != nil {
		a.logger.Warn("a payment keeps its permit under the limits until its timeout", "payment", a.request.ID, "error", err)
	}
}

// commitAnswer commits an edit that needs the payment's first deadline to be there. While that is,
// a joint permit has not expired either and can be no other request's, so the same commit returns it.
func (a *attempt) commitAnswer(ctx context.Context, edit edit) (record, error) {
	if txn := a.jointTxn(a.request.ID); txn != nil && a.permit.joint && !a.record.InTable { // a row's approval needs no deadline
		a.inFlight.In(txn).Remove(a.request.ID)
		if r, err := a.commitIn(ctx, txn, a.record, a.version, edit); !a.permit.parted(err) {
			a.permit.held = errors.Is(err, grid.ErrCondition)
			if err != nil && !a.permit.held {
				// The shard may be down. A second timeout would come out of the caller's time to confirm.
				a.workers.Go(func() { a.removePermit(ctx) })
			}
			return r, err
		}
	}
	a.releaseBeside(ctx)
	return a.commit(ctx, a.record, a.version, edit)
}

// releaseBeside lets the release run beside the next write.
func (a *attempt) releaseBeside(ctx context.Context) {
	if a.permit.held {
		go a.release(ctx) // authorize waits for it
	}
}
