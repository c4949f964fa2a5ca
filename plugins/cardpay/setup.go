package cardpay

import (
	"context"
	"reflect"
	"slices"
)

// A setup is the settings with all that is made from them. It never changes: a reload puts another in
// its place, and a new payment goes by the one that it began with.
type setup struct {
	settings
	routes    map[string]*route            // by acquirer, also those that a reload has removed
	endpoints map[string]*merchantEndpoint // by merchant
	checker   *checker                     // nil without a check

	screens, fingerprints bool // a payment reserves its ID; its card's fingerprint is needed
}

func (s *service) setup() *setup { return s.current.Load() }

// plan makes the setup that is to follow running. It opens nothing, and changes nothing.
func (s *service) plan(running *setup, wanted settings) (_ *setup, err error) {
	next := &setup{settings: wanted, endpoints: map[string]*merchantEndpoint{}, checker: s.newChecker(&wanted)}
	for i := range next.Notify {
		next.endpoints[next.Notify[i].Merchant] = &next.Notify[i]
	}
	next.screens = next.checker != nil || len(next.Velocity) > 0
	next.fingerprints = next.checker != nil || slices.ContainsFunc(next.Velocity, func(r velocityRule) bool { return r.By == "card" })
	next.routes, err = s.planRoutes(running, &next.settings)
	return next, err
}

// install puts a setup in force. All that needs the cluster comes first, so a failure leaves the running one.
func (s *service) install(ctx context.Context, running, next *setup) error {
	if err := s.declareChanges(ctx, running, next); err != nil {
		return err
	}
	newKeys := running.isBlank() || next.CardKey != running.CardKey || !slices.Equal(next.OtherCardKeys, running.OtherCardKeys)
	if newKeys {
		if err := s.keys.Use(ctx, next.CardKey, next.OtherCardKeys); err != nil {
			return err
		}
	}
	s.connect(running, next)
	s.current.Store(next)
	for _, r := range next.routes {
		r.setRemoved(r.removed)
	}
	if newKeys || !running.fingerprints {
		s.renewFingerprints(ctx)
	}
	s.watch.wake() // for the acquirers that are missing
	s.shareMerchants(next)
	return s.serveRoutes(running, next)
}

// declareChanges tells the cluster only of what differs from this node's running setup. So a node whose
// file is behind takes back nothing that another has declared, and most reloads need no quorum.
func (s *service) declareChanges(ctx context.Context, running, next *setup) error {
	if s.halfDeclared { // the cluster may have parts of a setup that never ran
		running = new(setup)
	}
	s.halfDeclared = true
	for _, step := range []func(ctx context.Context, running, next *setup) error{
		s.declareLimits, s.declareScreening, s.declareClearing, s.declareNotify, s.declareSweeps, s.declareRoutes,
	} {
		if err := step(ctx, running, next); err != nil {
			return err
		}
	}
	s.halfDeclared = false
	return nil
}

// isBlank reports whether this is the setup from before the plugin's start.
func (u *setup) isBlank() bool { return u.routes == nil }

func differ[T any](a, b T) bool { return !reflect.DeepEqual(a, b) }
