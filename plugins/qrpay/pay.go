package qrpay

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/idempotency"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/qrpay/internal/wallet"
)

// The statuses of a payment. All but pending are final.
const (
	pending   = "pending"
	paid      = "paid"
	declined  = "declined"
	cancelled = "cancelled" // its outcome was not learned in time, and any debit is given back
)

// An order is what the customer agreed to.
type order struct {
	Session  string `json:"session"`
	Customer string `json:"customer,omitempty"`
	Merchant string `json:"merchant"`
	Amount   int64  `json:"amount"` // in minor units, with any fee or tip
	Fee      int64  `json:"fee,omitempty"`
	Tip      int64  `json:"tip,omitempty"`
	Currency string `json:"currency"`
}

// A payment is an order with its outcome. It is also the body of both notices.
type payment struct {
	ID     string `json:"id"` // also the debit's, at the payment service
	Status string `json:"status"`
	order
	Reference string    `json:"reference,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	CreatedAt time.Time `json:"created_at,omitzero"`
}

type debit = idempotency.Call[order]

func paymentOf(d debit) payment {
	status := cancelled
	switch d.State {
	case idempotency.Initial, idempotency.Cancelling:
		status = pending
	case idempotency.Authorized:
		status = paid
	case idempotency.Declined:
		status = declined
	}
	return payment{d.ID, status, d.Input, d.Reference, d.Reason, d.Created.Truncate(time.Millisecond)}
}

func (s *service) pay(ctx context.Context, key string, o order) (payment, error) {
	if !sessionID.MatchString(o.Session) {
		return payment{}, errUnknownSession
	}
	request := idempotency.Request{
		Caller: o.Customer, Key: key, Content: []any{o.Session, o.Amount}, Slot: idempotency.Slot(o.Customer), ID: wallet.DebitID(o.Session),
	}
	lost, err := s.lostDebit(ctx, o.Customer, o.Session)
	if err != nil {
		return payment{}, err
	}
	request.Recovered = lost != nil
	d, err := s.debits.Do(ctx, request, func(ctx context.Context, txn *grid.Txn, id string) (order, error) {
		if err := plugin.RefuseCardNumber("Idempotency-Key", key); err != nil && !slices.Contains(s.setup.Load().AllowCardLike, "key") {
			return o, err
		} else if lost != nil {
			return s.adopt(ctx, txn, id, o, lost)
		}
		return s.spend(ctx, txn, id, o)
	})
	return paymentOf(d), err
}

// spend turns the session into a pending payment. A refusal leaves the session as it is.
func (s *service) spend(ctx context.Context, txn *grid.Txn, id string, o order) (order, error) {
	key := sessionKey(o.Customer, o.Session)
	open, err := s.openSession(ctx, key)
	if err != nil {
		return o, err
	}
	m, err := s.merchant(ctx, open.Merchant.ID) // it may have been removed or changed since the scan
	switch {
	case err != nil:
		return o, err
	case m.Currency != open.Currency:
		return o, errSessionExpired.With("the merchant's currency has changed; scan the code again")
	}
	if err := m.takes(o.Amount); err != nil {
		return o, err
	} else if o.Fee, o.Tip, err = open.split(o.Amount); err != nil {
		return o, err
	}
	o.Merchant, o.Currency = m.ID, m.Currency
	s.sessions.In(txn).Remove(key, grid.IfPresent())
	s.payments.In(txn).Put(key, payment{ID: id, Status: pending, order: o}, grid.TTL(0))
	return o, nil
}

// finish stores the result and queues the notices, so that there is never one without the others.
func (s *service) finish(txn *grid.Txn, d debit, retention time.Duration) {
	p := paymentOf(d)
	s.payments.In(txn).Put(sessionKey(p.Customer, p.Session), p, grid.TTL(retention))
	s.customerNotices.In(txn).Enqueue(grid.Task[payment]{Value: p})
	s.shopNotices.In(txn).Enqueue(grid.Task[payment]{Value: p.forShop()})
}

// forShop leaves out who paid and why they could not, which is not the shop's business.
func (p payment) forShop() payment {
	p.Customer, p.Reason = "", ""
	return p
}

func (s *service) paymentIn(ctx context.Context, customer, session string) (payment, error) {
	if !sessionID.MatchString(session) {
		return payment{}, errNoPayment
	}
	p, found, err := s.payments.Get(ctx, sessionKey(customer, session))
	if err != nil || found {
		return p, err
	}
	lost, err := s.lostDebit(ctx, customer, session)
	if lost != nil {
		err = s.paymentLost(session, lost)
	}
	return p, cmp.Or[error](err, errNoPayment)
}
