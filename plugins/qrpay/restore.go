package qrpay

import (
	"context"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/qrpay/internal/wallet"
)

// lostDebit returns a session's debit if a restore has lost its payment, and else nil. Without this
// look its customer would be told to scan again, and pay twice.
func (s *service) lostDebit(ctx context.Context, customer, session string) (*wallet.Report, error) {
	current, done := s.setup.Use()
	defer done()
	key, rewound := sessionKey(customer, session), s.host.Rewound()
	if s.host.Standby() || s.host.Now().Sub(rewound) > current.Retention {
		return nil, nil
	}
	if open, _, err := s.sessions.Get(ctx, key); err != nil || open.ExpiresAt.After(rewound.Add(current.longestSession)) {
		return nil, err // it was opened since
	} else if _, known, err := s.payments.Get(ctx, key); err != nil || known {
		return nil, err
	}
	asking, cancel := context.WithTimeout(ctx, current.Wallet.Timeout)
	defer cancel()
	report, found, err := current.wallet.Find(asking, wallet.DebitID(session))
	if err != nil {
		s.host.Logger().Warn("a session from before the restore cannot be paid until the wallet answers", "cause", err)
		return nil, errNoWallet
	} else if !found || report.Customer != "" && report.Customer != customer {
		return nil, nil
	}
	if _, known, err := s.payments.Get(ctx, key); err != nil || known { // a twin of this request has just paid
		return nil, err
	}
	return &report, nil
}

// adopt is spend for a repeat of a lost payment, whose session may be lost or expired too.
func (s *service) adopt(ctx context.Context, txn *grid.Txn, id string, o order, lost *wallet.Report) (order, error) {
	key := sessionKey(o.Customer, o.Session)
	open, scanned, err := s.sessions.Get(ctx, key)
	if err != nil {
		return o, err
	}
	theirs := scanned || lost.Customer == o.Customer // the shop knows the session's ID too
	if amount, _ := lost.Amount.Int64(); !theirs || amount != o.Amount || amount > maxAmount || lost.Merchant == "" || lost.Currency == "" {
		return o, s.paymentLost(o.Session, lost)
	}
	o.Merchant, o.Currency = lost.Merchant, lost.Currency
	o.Fee, o.Tip, _ = open.split(o.Amount) // the total was judged when it was paid
	s.sessions.In(txn).Remove(key)
	s.payments.In(txn).Put(key, payment{ID: id, Status: pending, order: o}, grid.IfAbsent(), grid.TTL(0))
	return o, nil
}

func (s *service) paymentLost(session string, lost *wallet.Report) error {
	s.host.Logger().Warn("a customer asks for a payment that the restore has lost; reconcile it with the wallet", "payment", wallet.DebitID(session), "debit", lost.Status)
	return errPaymentLost.With("a restore has lost this session's payment %s, which the payment service has as %.40s; nothing more was debited", wallet.DebitID(session), lost.Status)
}
