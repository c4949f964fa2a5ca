package cardpay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/plugin"
)

// A reload refuses to drop an acquirer or a card key that a payment needs. That check cannot be the
// last word: a payment may begin right after it, or on a node that reloads later. So the node also keeps
// what it drops for as long as it runs, and uses it for nothing but what is owed.

var errNeedsCardKey = errors.New("card_key is needed on a node that listens beyond loopback; make one with `openssl rand -base64 32` and give it to every node")

// PerNode names what an acquirer may give each node for itself. A reversal repeats its authorization's
// terminal, whichever node sends it.
func (*cardPlugin) PerNode() []string {
	return []string{"acquirers.*.terminal", "acquirers.*.links", "acquirers.*.tls.cert", "acquirers.*.tls.key"}
}

func (p *cardPlugin) Reload(ctx context.Context, section config.Section) (plugin.Change, error) {
	s, wanted := p.running, defaultSettings()
	wanted.protocols, wanted.checks = p.settings.protocols, p.settings.checks
	if section.Present() {
		if err := section.Decode(&wanted); err != nil {
			return plugin.Change{}, err
		}
	}
	if s != nil {
		if err := s.refuseOwed(ctx, wanted.Acquirers); err != nil {
			return plugin.Change{}, section.Errorf("%w", err)
		}
	}
	switch {
	case s == nil && !section.Present():
		return plugin.Change{}, nil
	case s == nil || !section.Present(): // the HTTP routes come and go only with the node
		return plugin.Change{NeedsRestart: []string{""}}, nil
	}
	change, err := s.reload(ctx, wanted)
	if err != nil {
		return change, section.Errorf("%w", err)
	}
	return change, nil
}

func (s *service) reload(ctx context.Context, wanted settings) (plugin.Change, error) {
	running := s.setup()
	change := plugin.Change{NeedsRestart: wanted.keepFixed(running)}
	if err := s.refuseUnfit(ctx, running, &wanted); err != nil {
		return change, err
	}
	next, err := s.plan(running, wanted)
	if err != nil {
		return change, err
	}
	change.Apply = func(ctx context.Context) error {
		s.changing.Lock()
		defer s.changing.Unlock()
		if s.setup() != running || s.background.Err() != nil {
			return errors.New("another reload, or the node's stop, came between the check and this one; reload again")
		}
		if err := s.install(ctx, running, next); err != nil {
			return err
		}
		s.logRoutes(running, next)
		return nil
	}
	return change, nil
}

// keepFixed gives the keys that a reload cannot take their running values, and returns those that differed.
func (s *settings) keepFixed(running *setup) (keys []string) {
	if differ(s.Migration, running.Migration) {
		s.Migration, keys = running.Migration, append(keys, "migration")
	}
	for i := range s.Acquirers {
		a, old := &s.Acquirers[i], running.routes[s.Acquirers[i].Name]
		if old == nil {
			continue
		}
		// While the nodes differ, a host that takes one link would get several.
		if a.SingleLink != old.SingleLink && !old.removed {
			a.SingleLink, keys = old.SingleLink, append(keys, fmt.Sprint("acquirers.", i, ".single_link"))
		}
		// A payment that is in flight has been prepared for its protocol, which the other keys go with.
		if a.Protocol != old.Protocol && !old.removed {
			kept := old.acquirerSettings
			kept.Prefixes, kept.Drain = a.Prefixes, a.Drain
			*a, keys = kept, append(keys, fmt.Sprint("acquirers.", i, ".protocol"))
		}
	}
	return keys
}

// refuseUnfit refuses settings that are valid, and yet not for this node or this cluster.
func (s *service) refuseUnfit(ctx context.Context, running *setup, wanted *settings) error {
	switch old := s.host.Format() < format.V2; {
	case wanted.CardKey == "" && !s.host.Loopback():
		return errNeedsCardKey
	case old && len(wanted.Velocity) > 0:
		return errOldFormat("velocity")
	case old && len(wanted.Notify) > 0:
		return errOldFormat("notify")
	}
	kept := keyIDs(wanted)
	for _, id := range keyIDs(&running.settings) {
		if slices.Contains(kept, id) {
			continue
		}
		if needed, err := s.hasKey(ctx, id); err != nil {
			return fmt.Errorf("cannot tell whether a payment needs card key %s, which the file drops: %w", id, err)
		} else if needed {
			return fmt.Errorf("payments or saved cards need card key %s, which the file drops: keep it in other_card_keys until `paygrid payment reseal` has succeeded", id)
		}
	}
	return nil
}

func (s *service) logRoutes(running, next *setup) {
	for _, name := range slices.Sorted(maps.Keys(next.routes)) {
		old, r := running.routes[name], next.routes[name]
		if old == nil || old.state() != r.state() || old.source != r.source {
			s.logger.Info("an acquirer has been reloaded", "acquirer", name, "state", r.state(), "new_connection", old == nil || old.source != r.source)
		}
		if old != nil && old.Address != r.Address { // nothing here can tell whether it is the same host
			s.logger.Warn("an acquirer has a new address, which also gets the reversals, captures and refunds of its earlier payments; "+
				"if another acquirer is there, put the address back, and add that one under a new name", "acquirer", name)
		}
	}
}
