package cardpay

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// A new payment is screened before it exists: by the check, and then by the velocity rules.
//
// Its counts lie on other slots than it does, so no one commit can make both. It therefore first
// reserves its ID, which turns away every repeat, and the reservation lists the counts to come. The
// payment is created only in a transaction that removes the reservation. So one that expires is of a
// request that sent nothing and never will, and its listener takes the counts back.

// screen is what a node needs to screen payments.
type screen struct {
	reservations *grid.Map[string, reservation]
	counts       *grid.Map[string, count]
	fingerprints

	client     *http.Client  // of the check's webhook
	checks     chan struct{} // one for each that is running
	checkCalls *prometheus.HistogramVec
}

type reservation struct {
	Holder string   `json:"holder"`           // tells this request from others with its ID
	Counts []string `json:"counts,omitempty"` // their keys
}

// A screening is how far one attempt has come through that.
type screening struct {
	reservation
	version  uint64
	reserved bool    // or may be
	counted  []tally // likewise
	refusal  string  // the check's reason, if it has refused
	sent     bool    // or may be
	declined bool    // by the acquirer
}

// startScreening serves the reservations even without a check or a rule: another node may have one.
func (s *service) startScreening() error {
	c := &s.screen
	c.reservations, c.counts, c.secrets = mapOf[reservation](s.host, "screening"), mapOf[count](s.host, "velocity"), mapOf[sealedSecret](s.host, "fingerprints")
	c.checks = make(chan struct{}, maxChecks)
	c.checkCalls = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "paygrid_cardpay_check_seconds", Help: "Time spent waiting for the check of a payment, by its outcome.",
	}, []string{"outcome"})
	uncount := func(ctx context.Context, event grid.Event[string, reservation]) error {
		return s.uncount(ctx, event.Value.Counts)
	}
	return errors.Join(s.host.Metrics().Register(c.checkCalls), grid.Handle(s.host.Grid(), c.reservations.Name()+"/uncount", uncount))
}

func (s *service) declareScreening(ctx context.Context, running, next *setup) error {
	if len(running.Velocity)+len(next.Velocity) > 0 && differ(running.Velocity, next.Velocity) {
		if err := s.declareVelocity(ctx, next.Velocity); err != nil {
			return err
		}
	}
	if next.fingerprints && !running.fingerprints {
		if _, err := declare[sealedSecret](ctx, s.host, "fingerprints", config.Map{Bookkeeping: true}); err != nil {
			return err
		}
	}
	if !next.screens || running.screens {
		return nil
	}
	if _, err := declare[reservation](ctx, s.host, "screening", config.Map{}); err != nil {
		return err
	}
	return s.screen.reservations.OnExpired("uncount", nil)
}

// beginScreening returns no error for a payment that the check refuses: that one is stored.
func (a *attempt) beginScreening(ctx context.Context) (err error) {
	if !a.settings.screens {
		return nil
	}
	var fingerprint string
	if a.settings.fingerprints {
		if fingerprint, err = a.cardFingerprint(ctx, a.request.Card.Number); err != nil {
			return notScreened(err)
		}
	}
	a.screening.Holder = rand.Text()
	tallies := a.settings.Velocity.tallies(a.request, fingerprint, a.screening.Holder)
	a.screening.Counts = keysOf(tallies)
	if err := a.reserve(ctx); err != nil {
		return err
	}
	if a.screening.refusal, err = a.check(ctx, fingerprint); err != nil || a.screening.refusal != "" {
		return err
	}
	return a.count(ctx, tallies)
}

func (a *attempt) reserve(ctx context.Context) error {
	lifetime := a.route.Timeout + grace
	if c := a.settings.checker; c != nil {
		lifetime += c.Timeout * time.Duration(len(c.hooks))
	}
	txn := a.host.Grid().Txn()
	a.screen.reservations.In(txn).Put(a.request.ID, a.screening.reservation, grid.IfAbsent(), grid.TTL(lifetime))
	a.payments.In(txn).Check(a.request.ID, grid.IfAbsent())
	// The acquirer's backlog must refuse now: a transaction that removes a reservation passes such bounds.
	a.route.deadlines.In(txn).Put(a.request.ID, deadline{})
	a.route.deadlines.In(txn).Remove(a.request.ID)
	err := txn.Commit(ctx)
	a.screening.reserved = err == nil || errors.Is(err, grid.ErrUnknown)
	switch {
	case errors.Is(err, grid.ErrCondition):
		return errInFlight
	case err != nil:
		return notScreened(err)
	}
	a.screening.version = txn.Version(0)
	return nil
}

func notScreened(err error) error {
	if refusal, refused := errors.AsType[*grid.TxnError](err); refused {
		return refusal.Err
	}
	return problem.Unavailable("the payment could not be screened, and nothing was sent: %v", err)
}

// spendReservation makes the transaction that creates a payment depend on its reservation.
func (a *attempt) spendReservation(txn *grid.Txn) {
	if a.screening.reserved {
		a.screen.reservations.In(txn).Remove(a.request.ID, grid.IfVersion(a.screening.version))
	}
}

// hear notes what became of the authorization.
func (s *screening) hear(answer acquirer.Answer, err error) {
	s.sent = !errors.Is(err, acquirer.ErrNotSent)
	s.declined = err == nil && (answer.Outcome == acquirer.Declined || answer.Outcome == acquirer.NotFound)
}

// endScreening gives back what the payment has not used, before its caller gets the answer.
func (a *attempt) endScreening(ctx context.Context) {
	var err error
	switch s := &a.screening; {
	case !s.reserved:
	case s.declined:
		err = a.returnAmounts(ctx, s.counted)
	case !s.sent:
		if err = a.uncount(ctx, keysOf(s.counted)); err == nil && a.version == 0 { // else the reservation's expiry tries again
			_, err = a.screen.reservations.CompareAndRemove(ctx, a.request.ID, s.reservation)
		}
	}
	if err != nil {
		a.logger.Warn("a payment that holds no money may keep its ID for a moment, or count against a velocity rule", "payment", a.request.ID, "error", err)
	}
}
