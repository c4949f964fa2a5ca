package qrpay

import (
	"context"
	"crypto/rand"
	"regexp"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/idempotency"
	"github.com/paygrid/paygrid/plugins/qrpay/emv"
)

// An unused session is kept this long after its end, to tell it from one that never was.
const sessionLinger = time.Hour

var sessionID = regexp.MustCompile(`^[A-Z2-7]{1,64}$`)

// A session is one customer's right to pay one merchant once.
type session struct {
	ID       string `json:"id"`
	Merchant shop   `json:"merchant"`
	price
	ExpiresAt time.Time `json:"expires_at"`
}

// A shop is what a customer sees of a merchant.
type shop struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	LocalName string `json:"local_name,omitempty"`
	City      string `json:"city"`
}

// sessionKey is also the key of the session's payment.
func sessionKey(customer, id string) string { return idempotency.Slot(customer) + id }

func (s *service) scan(ctx context.Context, customer, payload string) (session, error) {
	code, err := emv.Decode(payload)
	if err != nil {
		return session{}, errBadCode.With("%v", err)
	}
	m, err := s.merchantOf(ctx, code)
	if err != nil {
		return session{}, err
	}
	if code.Currency != m.numericCurrency() {
		return session{}, errBadCode.With("the code is not in %s, which is the merchant's currency", m.Currency)
	}
	due, err := priceOf(code, m.Currency)
	if err == nil && due.Amount != 0 {
		err = m.takes(due.Amount)
	}
	if err != nil {
		return session{}, err
	}
	ttl := s.setup.Load().SessionTTL
	opened := session{
		ID: rand.Text(), Merchant: shop{m.ID, m.Name, m.LocalName, m.City}, price: due,
		ExpiresAt: s.host.Now().UTC().Add(ttl).Truncate(time.Millisecond),
	}
	stored := opened
	if s.host.Format() < 2 {
		// A node of the first release asks for exactly the amount, if there is one, and knows of no parts.
		stored.price, opened.Tip = price{Currency: due.Currency, Amount: due.Amount}, due.Tip && due.Amount == 0
	}
	return opened, s.sessions.Put(ctx, sessionKey(customer, opened.ID), stored, grid.TTL(ttl+sessionLinger))
}

// openSession returns a session that can still be paid.
func (s *service) openSession(ctx context.Context, key string) (session, error) {
	open, found, err := s.sessions.Get(ctx, key)
	switch {
	case err != nil:
		return open, err
	case found && s.host.Now().Before(open.ExpiresAt):
		return open, nil
	case found:
		return open, errSessionExpired
	}
	if _, spent, err := s.payments.Get(ctx, key); err != nil {
		return open, err
	} else if spent {
		return open, errSessionSpent
	}
	return open, errUnknownSession
}
