package cardpay

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/singlelink"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const deadlinesPrefix = "pending."

// A route is one acquirer. Each has its own map of deadlines, and so its own listener with its own
// concurrency and bound: a stuck acquirer holds up no other, and its backlog refuses only its own
// new payments.
type route struct {
	acquirerSettings
	adapter   acquirer.Adapter
	holds     bool // the adapter is an acquirer.Capturer
	abilities acquirer.Abilities
	deadlines *grid.Map[string, deadline]
}

// serves refuses what the adapter would send as a plain payment.
func (r *route) serves(t *ownTerms) error {
	switch {
	case t.manual() && !r.holds:
		return invalid("capture", "acquirer %s cannot hold an amount", r.Name)
	case t.Verify && !r.abilities.Verify:
		return invalid("verify", "acquirer %s cannot check a card", r.Name)
	case t.Initiator == byMerchant && !r.abilities.MerchantInitiated:
		return invalid("initiator", "acquirer %s cannot be told that the merchant began a payment", r.Name)
	}
	return nil
}

// capturer fails if the acquirer's protocol has been changed since a hold was made.
func (r *route) capturer() (acquirer.Capturer, error) {
	if capturer, ok := r.adapter.(acquirer.Capturer); ok && r.holds {
		return capturer, nil
	}
	return nil, fmt.Errorf("acquirer %s has a hold, and its protocol takes no captures: %w", r.Name, acquirer.ErrNotSent)
}

func (s *service) startRoutes(ctx context.Context) error {
	for _, settings := range s.settings.Acquirers {
		r, err := s.newRoute(ctx, settings)
		if err != nil {
			return err
		}
		s.routes[r.Name] = r
		s.workers.Go(func() { r.adapter.Run(s.background) })
	}
	for _, r := range s.routes {
		err := r.deadlines.Listen(config.Listener{Name: "reverse", On: []string{string(grid.Expired)}, Delivery: config.Delivery{
			Concurrency: 256,
			Timeout:     r.Timeout + time.Minute,
			SlowAfter:   r.Timeout + grace,
			Retry:       config.Retry{Backoff: 200 * time.Millisecond, MaxBackoff: 5 * time.Second},
		}}, s.onDeadline)
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *service) newRoute(ctx context.Context, settings acquirerSettings) (r *route, err error) {
	r = &route{acquirerSettings: settings}
	if r.deadlines, err = declare[deadline](ctx, s.host, deadlinesPrefix+r.Name, config.Map{}); err != nil {
		return nil, err
	}
	r.adapter, err = s.settings.newAdapter(settings, acquirer.Environment{
		Logger:       s.logger.With("acquirer", r.Name),
		ApprovedLate: func(p acquirer.Payment) { s.approvedLate(r.Name, p) },
		Unexpected:   func(kind, message string, attributes ...any) { s.unexpected(r.Name, kind, message, attributes...) },
		NextTrace: func(ctx context.Context) (int, error) {
			message, err := s.traces.Next(ctx, s.now())
			return message.Trace, err
		},
	})
	_, r.holds = r.adapter.(acquirer.Capturer)
	if capable, ok := r.adapter.(acquirer.Capable); ok && err == nil {
		r.abilities = capable.Abilities()
	}
	if err != nil || !r.SingleLink {
		return r, err
	}
	holders, err := declare[string](ctx, s.host, "links", config.Map{Bookkeeping: true})
	if err != nil {
		return nil, err
	}
	r.adapter = singlelink.New(s.host, holders, r.Name, r.adapter)
	return r, nil
}

// routeFor returns the acquirer with the longest prefix of the card number, or nil.
func (s *service) routeFor(cardNumber string) (best *route) {
	longest := -1
	for _, r := range s.routes {
		for _, prefix := range r.prefixes() {
			if len(prefix) > longest && strings.HasPrefix(cardNumber, prefix) {
				best, longest = r, len(prefix)
			}
		}
	}
	return best
}

// deadlinesOf needs no route, so a node confirms and cancels even for an acquirer that it lacks.
func (s *service) deadlinesOf(r *record) *grid.Map[string, deadline] {
	return grid.NewMap[string, deadline](s.host.Grid(), mapPrefix+deadlinesPrefix+r.Acquirer)
}

// routeOf returns the acquirer that a payment went to.
func (s *service) routeOf(r *record) (*route, error) {
	if route := s.routes[r.Acquirer]; route != nil {
		return route, nil
	}
	return nil, problem.Unavailable("acquirer %s is not in this node's grid.yaml; use another node, or add it", r.Acquirer)
}
