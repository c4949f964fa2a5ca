package qrpay

import (
	"maps"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/idempotency"
	"github.com/paygrid/paygrid/plugins/qrpay/internal/wallet"
)

// A setup is the settings that hold, with what was made from them. It never changes.
type setup struct {
	settings
	// longestSession is the highest session_ttl since the start, as a session outlasts a reload.
	longestSession time.Duration

	wallet *wallet.Client
	keys   *keyring
	parser *jwt.Parser
}

// newSetup keeps those of old's clients whose settings are the same. It calls nobody.
func (s *service) newSetup(settings *settings, old *setup) *setup {
	next := &setup{*settings, max(settings.SessionTTL, old.longestSession), old.wallet, old.keys, newParser(s.host, settings.Tokens)}
	if next.Wallet.URL != old.Wallet.URL || !maps.Equal(next.Wallet.Headers, old.Wallet.Headers) {
		next.wallet = wallet.NewClient(next.Wallet.URL, next.Wallet.Headers)
	}
	if next.Tokens.JWKSURL != old.Tokens.JWKSURL || next.Tokens.Refresh != old.Tokens.Refresh {
		next.keys = newKeyring(s.host, next.Tokens)
	}
	return next
}

// closeFor closes the clients that other does not share.
func (s *setup) closeFor(other *setup) {
	if s.wallet != other.wallet {
		s.wallet.Close()
	}
	if s.keys != other.keys {
		s.keys.close()
	}
}

func (s *service) debitOptions(with *setup) idempotency.Options[order] {
	return idempotency.Options[order]{
		Name: "qrpay.debits", Downstream: debiter{with.wallet}, Finish: func(txn *grid.Txn, d debit) { s.finish(txn, d, with.Retention) },
		Timeout: with.Wallet.Timeout, RepairAfter: with.RepairAfter, Horizon: with.RepairHorizon, Keep: with.Retention,
	}
}
