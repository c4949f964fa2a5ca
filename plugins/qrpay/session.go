package qrpay

import (
	"context"
	"crypto/rand"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/bojanz/currency"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/idempotency"
	"github.com/paygrid/paygrid/plugins/qrpay/emv"
)

// An unused session is kept this long after its end, to tell it from one that never was.
const sessionLinger = time.Hour

var sessionID = regexp.MustCompile(`^[A-Z2-7]{1,64}$`)

// A session is one customer's right to pay one merchant once.
type session struct {
	ID        string    `json:"id"`
	Merchant  shop      `json:"merchant"`
	Currency  string    `json:"currency"`
	Amount    int64     `json:"amount,omitempty"` // set if the code has one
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
	opened := session{
		ID: rand.Text(), Merchant: shop{m.ID, m.Name, m.LocalName, m.City}, Currency: m.Currency,
		ExpiresAt: s.host.Now().UTC().Add(s.settings.SessionTTL).Truncate(time.Millisecond),
	}
	if code.Amount != "" {
		if opened.Amount, err = minorUnits(code.Amount, m.Currency); err != nil {
			return session{}, err
		} else if err := m.takes(opened.Amount); err != nil {
			return session{}, err
		}
	}
	return opened, s.sessions.Put(ctx, sessionKey(customer, opened.ID), opened, grid.TTL(s.settings.SessionTTL+sessionLinger))
}

// minorUnits reads a code's amount, and never rounds it.
func minorUnits(major, currencyCode string) (int64, error) {
	digits, _ := currency.GetDigits(currencyCode)
	whole, fraction, _ := strings.Cut(major, ".")
	fraction = strings.TrimRight(fraction, "0")
	if missing := int(digits) - len(fraction); missing >= 0 {
		if minor, err := strconv.ParseUint(whole+fraction+strings.Repeat("0", missing), 10, 63); err == nil {
			return int64(minor), nil
		}
	}
	return 0, errBadAmount.With("the code's amount %q is no amount of %s", major, currencyCode)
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
