package qrpay

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/live"
	"github.com/paygrid/paygrid/plugins/qrpay/internal/wallet"
)

var errNoNewKeys = errors.New("tokens.jwks_url: it gives no key, so nobody could pay; the node's log has the cause")

func (p *qrPlugin) Reload(ctx context.Context, section config.Section) (plugin.Change, error) {
	return live.Reload(section, p.running != nil, defaultSettings(), func(next *settings) (change plugin.Change, err error) {
		s, old := p.running, p.running.setup.Load()
		// Nodes that differed in the scheme would refuse each other's codes. The queues' names decide
		// which tokens are valid, and a change would part the notices from their workers.
		live.Keep(&change, "scheme", &next.Scheme, old.Scheme)
		live.Keep(&change, "notices.shop", &next.Notices.Shop, old.Notices.Shop)
		live.Keep(&change, "notices.customer", &next.Notices.Customer, old.Notices.Customer)
		if reflect.DeepEqual(*next, old.settings) {
			return change, nil
		}
		change.Apply = func(ctx context.Context) error { return s.apply(ctx, next) }
		return change, s.try(ctx, next, old)
	})
}

// try refuses settings under which payments would fail, or money be left behind.
func (s *service) try(ctx context.Context, settings *settings, old *setup) error {
	if s.host.Standby() {
		return nil // it calls nobody
	}
	next := s.newSetup(settings, old)
	defer next.closeFor(old)
	if next.keys != old.keys && next.keys.isEmpty(ctx) {
		return errNoNewKeys
	} else if next.wallet == old.wallet {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, live.TrialTimeout)
	defer cancel()
	id, moves := wallet.DebitID(""), next.Wallet.URL != old.Wallet.URL // no session has that one
	if moves {
		some, _, err := s.payments.Page(ctx, "", 1, grid.Field("status").Eq(paid))
		if err != nil {
			return fmt.Errorf("wallet.url: no payment can be read to try it with: %w", err)
		} else if len(some) > 0 {
			id = some[0].Value.ID
		}
	}
	_, sameLedger, err := next.wallet.Find(ctx, id)
	if err != nil {
		return fmt.Errorf("wallet: the new url and headers do not work: %w", err)
	} else if !moves || sameLedger {
		return nil
	}
	// Another service would say that it never got an unfinished debit, which would then stand for good.
	unfinished, err := s.debits.Unfinished(ctx)
	if err == nil && unfinished > 0 {
		err = fmt.Errorf("the new address knows none of the earlier payments, and %d unfinished ones may have to be cancelled at the old one: "+
			"stop new payments, and let those end or settle them with paygrid qr payment", unfinished)
	}
	if err != nil {
		return fmt.Errorf("wallet.url: %w", err)
	}
	return nil
}

func (s *service) apply(ctx context.Context, settings *settings) error {
	s.swapping.Lock()
	defer s.swapping.Unlock()
	old := s.setup.Load()
	next, err := s.newSetup(settings, old), errNoNewKeys
	if next.keys == old.keys || s.host.Standby() || !next.keys.isEmpty(ctx) {
		err = s.debits.Reconfigure(s.debitOptions(next))
	}
	if err != nil {
		next.closeFor(old)
		return err
	}
	s.setup.Swap(next, func() { old.closeFor(next) })
	return nil
}

// followRole gives a standby a keyring that fetches nothing until a customer looks a payment up.
func (s *service) followRole() error {
	s.swapping.Lock()
	defer s.swapping.Unlock()
	old := s.setup.Load()
	if s.stopped {
		return nil
	} else if !s.host.Standby() {
		_, err := old.keys.open()
		return err
	}
	next := *old
	next.keys = newKeyring(s.host, next.Tokens)
	s.setup.Swap(&next, old.keys.close)
	return nil
}
