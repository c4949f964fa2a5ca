package cardpay

import (
	"context"
	"encoding/base32"
	"errors"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/vault"
)

// A card's fingerprint must outlast a rotation of card_key, or the card would begin its counts anew
// and become a stranger to the check. So it is an HMAC under a random secret of the cluster's. The grid
// holds that sealed, and each node that starts, or gets another card_key, seals it again under its own.

const secretEntry = "secret"

type fingerprints struct {
	secrets  *grid.Map[string, sealedSecret]
	loaded   atomic.Pointer[fingerprintKey]
	retrying atomic.Bool
}

type sealedSecret struct {
	KeyID  string `json:"key_id"`
	Sealed []byte `json:"sealed"`
}

type fingerprintKey struct {
	*vault.Key
	rewound time.Time // a later restore may have brought another secret
}

// renewFingerprints lets a rotation reach the secret also if no payment comes. A failure shows in the
// payments that need it.
func (s *service) renewFingerprints(ctx context.Context) {
	renewed := func(ctx context.Context) bool {
		if !s.setup().fingerprints || s.host.Standby() {
			return true
		}
		_, err := s.loadFingerprintKey(ctx, s.host.Rewound())
		return err == nil
	}
	if !renewed(ctx) && s.screen.retrying.CompareAndSwap(false, true) {
		s.workers.Go(func() {
			defer s.screen.retrying.Store(false)
			for wait.For(s.background, time.Second) && !renewed(s.background) {
			}
		})
	}
}

// cardFingerprint is in base 32, so that no part of it is likely to read as a card number.
func (s *service) cardFingerprint(ctx context.Context, number string) (string, error) {
	key, err := s.fingerprintKey(ctx)
	if err != nil {
		return "", err
	}
	return base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(key.Fingerprint(number)), nil
}

func (s *service) fingerprintKey(ctx context.Context) (*vault.Key, error) {
	rewound := s.host.Rewound()
	if loaded := s.screen.loaded.Load(); loaded != nil && loaded.rewound.Equal(rewound) {
		return loaded.Key, nil
	}
	return s.loadFingerprintKey(ctx, rewound)
}

func (s *service) loadFingerprintKey(ctx context.Context, rewound time.Time) (*vault.Key, error) {
	secret, err := s.loadSecret(ctx)
	if errors.Is(err, grid.ErrCondition) { // another node has stored it meanwhile
		secret, err = s.loadSecret(ctx)
	}
	if err != nil {
		return nil, err
	}
	key, err := vault.NewKey(secret)
	if err == nil {
		s.screen.loaded.Store(&fingerprintKey{key, rewound})
	}
	return key, err
}

func (s *service) loadSecret(ctx context.Context) (string, error) {
	current, err := s.keys.Sealing()
	if err != nil {
		return "", err
	}
	entry, found, err := s.screen.secrets.GetEntry(ctx, secretEntry)
	if err != nil {
		return "", err
	}
	secret, unchanged := vault.NewSecret(), grid.IfAbsent()
	if found {
		if secret, err = s.openSecret(ctx, entry.Value); err != nil || entry.Value.KeyID == current.ID {
			return secret, err
		}
		unchanged = grid.IfVersion(entry.Version)
	}
	sealed, err := current.SealSecret(secret)
	if err != nil {
		return "", err
	}
	return secret, s.screen.secrets.Put(ctx, secretEntry, sealedSecret{current.ID, sealed}, unchanged)
}

// openSecret makes a new secret only once the whole cluster has let go of the old one's key.
func (s *service) openSecret(ctx context.Context, stored sealedSecret) (string, error) {
	key, lacking := s.keys.Key(stored.KeyID)
	if lacking == nil {
		return key.OpenSecret(stored.Sealed)
	}
	if !s.keys.Refresh(ctx) || s.keys.Check(ctx) != nil {
		return "", lacking
	}
	s.logger.Warn("the card key that sealed the secret of card fingerprints is gone, so each card gets a new fingerprint", "key_id", stored.KeyID)
	return vault.NewSecret(), nil
}
