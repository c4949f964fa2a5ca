package cardpay

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/line"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const deadlinesPrefix, reverseListener = "pending.", "reverse"

// A route is one acquirer in one setup. Each has its own map of deadlines, and so its own listener with
// its own concurrency and bound: a stuck acquirer holds up no other, and its backlog refuses only its own
// new payments.
type route struct {
	acquirerSettings
	*source
	*connection // nil in a setup that is only planned, if the acquirer is new
	deadlines   *grid.Map[string, deadline]
	removed     bool // by a reload
}

// A source is an adapter as it was built. Setups share it for as long as its settings and files stay the same.
type source struct {
	built     acquirer.Adapter
	files     [32]byte // a digest of those under tls
	holds     bool     // it is an acquirer.Capturer
	abilities acquirer.Abilities
}

// The states of an acquirer on a node.
const active, draining, removed = "active", "draining", "removed"

func (r *route) state() string {
	switch {
	case r == nil, r.removed:
		return removed
	case r.Drain:
		return draining
	}
	return active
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

// planRoutes keeps the running adapter of each acquirer that has not changed, and of each that is gone.
func (s *service) planRoutes(running *setup, wanted *settings) (map[string]*route, error) {
	routes := map[string]*route{}
	for name, old := range running.routes {
		gone := *old
		gone.removed, routes[name] = true, &gone
	}
	for _, a := range wanted.Acquirers {
		r, old := &route{acquirerSettings: a, deadlines: mapOf[deadline](s.host, deadlinesPrefix+a.Name)}, running.routes[a.Name]
		if old != nil && old.SingleLink != a.SingleLink {
			return nil, fmt.Errorf("acquirer %s had another single_link before it was removed, and that cannot change in a running node; restart the nodes one at a time", a.Name)
		}
		files, err := a.TLS.digest()
		if old != nil {
			r.source, r.connection = old.source, old.connection
		}
		if err == nil && (old == nil || old.files != files || differ(old.ofAdapter(), a.ofAdapter())) {
			r.source, err = s.newSource(wanted, a, files)
		}
		if err != nil {
			return nil, fmt.Errorf("acquirer %s: %w", a.Name, err)
		}
		routes[a.Name] = r
	}
	return routes, nil
}

// ofAdapter leaves out the keys that only choose an acquirer for a payment.
func (a acquirerSettings) ofAdapter() acquirerSettings {
	a.Prefixes, a.Drain = nil, false
	return a
}

func (s *service) newSource(all *settings, a acquirerSettings, files [32]byte) (*source, error) {
	adapter, err := all.newAdapter(a, acquirer.Environment{
		Logger:       s.logger.With("acquirer", a.Name),
		ApprovedLate: func(p acquirer.Payment) { s.approvedLate(a.Name, p) },
		Unexpected:   func(kind, message string, attributes ...any) { s.unexpected(a.Name, kind, message, attributes...) },
		NextTrace: func(ctx context.Context) (int, error) {
			message, err := s.traces.Next(ctx, s.now())
			return message.Trace, err
		},
	})
	if err != nil {
		return nil, err
	}
	holds, abilities := line.AbilitiesOf(adapter)
	return &source{adapter, files, holds, abilities}, nil
}

// declareRoutes gives each acquirer its listener before any payment can have a deadline there.
func (s *service) declareRoutes(ctx context.Context, running, next *setup) error {
	for name, r := range next.routes {
		if old := running.routes[name]; r.removed || old != nil && !old.removed && old.Timeout == r.Timeout {
			continue
		}
		if _, err := declare[deadline](ctx, s.host, deadlinesPrefix+name, config.Map{}); err != nil {
			return err
		}
		if r.SingleLink {
			if _, err := declare[string](ctx, s.host, "links", config.Map{Bookkeeping: true}); err != nil {
				return err
			}
		}
		err := r.deadlines.Listen(config.Listener{Name: reverseListener, On: []string{string(grid.Expired)}, Delivery: config.Delivery{
			Concurrency: 256,
			Timeout:     r.Timeout + time.Minute,
			SlowAfter:   r.Timeout + grace,
			Retry:       config.Retry{Backoff: 200 * time.Millisecond, MaxBackoff: 5 * time.Second},
		}}, nil)
		if err != nil {
			return err
		}
	}
	return nil
}

// serveRoutes takes the deadlines of the acquirers that are new to this node. Until then they wait.
func (s *service) serveRoutes(running, next *setup) (err error) {
	for name, r := range next.routes {
		if running.routes[name] == nil {
			err = errors.Join(err, grid.Handle(s.host.Grid(), r.deadlines.Name()+"/"+reverseListener, s.onDeadline))
		}
	}
	return err
}

// routeFor returns the acquirer with the longest prefix of the card number, of those that take payments.
func (u *setup) routeFor(cardNumber string) (best *route, _ error) {
	var drained *route
	longest := -1
	for _, r := range u.routes {
		for _, prefix := range r.prefixes() {
			switch {
			case r.removed || !strings.HasPrefix(cardNumber, prefix):
			case r.Drain:
				drained = r
			case len(prefix) > longest:
				best, longest = r, len(prefix)
			}
		}
	}
	switch {
	case best != nil:
		return best, nil
	case drained != nil:
		return nil, problem.Unavailable("acquirer %s is draining, and no other takes this card; nothing was sent", drained.Name)
	}
	return nil, invalid("card.number", "no acquirer takes this card")
}

// deadlinesOf needs no route, so a node confirms and cancels even for an acquirer that it lacks.
func (s *service) deadlinesOf(r *record) *grid.Map[string, deadline] {
	return mapOf[deadline](s.host, deadlinesPrefix+r.Acquirer)
}

// useRouteOf returns the acquirer that a payment went to, whose connection stays open until done.
func (s *service) useRouteOf(r *record) (*route, error) {
	route := s.setup().routes[r.Acquirer]
	switch {
	case s.host.Standby(): // a handler that began before may still be running
		return nil, grid.ErrStandby
	case route == nil:
		return nil, problem.Unavailable("acquirer %s is not in this node's grid.yaml; add it, and reload", r.Acquirer)
	case route.removed:
		route.warned.Do(func() {
			s.logger.Warn("a removed acquirer is still owed messages, which this node sends only until it stops; put it back with drain: true",
				"acquirer", route.Name, "payment", r.ID)
		})
	}
	route.use()
	return route, nil
}
