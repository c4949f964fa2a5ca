package cardpay

import (
	"context"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// A card outlives card_retention while anything may be sent with it. The commit that ends that need
// drops it, and a sweep drops those of the payments that nothing changes any more.

// sweepLag keeps a sweep behind every commit that found a card young enough to stay.
const sweepLag = time.Minute

var errCardDropped = problem.Conflict("card_dropped", "the card number was dropped after card_retention, and this acquirer's protocol needs it for a refund; nothing was sent, so refund it with the acquirer directly")

// cardIsDue reports whether the record has a card that is past its life, and that nothing needs.
func (s *service) cardIsDue(r *record) bool {
	life := s.setup().CardRetention
	return life > 0 && r.Format >= 2 && r.SealedCard != nil && r.Status == confirmed && r.finished() && r.Attention == "" &&
		!r.anyPresumed() && s.now().Sub(r.CreatedAt) >= life
}

// refundsWithoutCard reports whether the card is gone, and the payment's acquirer can do without it.
// An adapter of the user's own has been promised the card.
func (s *service) refundsWithoutCard(r *record) bool {
	route := s.setup().routes[r.Acquirer]
	return r.SealedCard == nil && route != nil && route.Protocol == "http" && s.setup().protocols["http"] == nil
}

// A sweep is how far cards have been dropped, in the order of their payments' creation.
type sweep struct {
	// It starts over after a restore, whose shards are not all of one moment.
	Rewound time.Time `json:"rewound"`

	// All before From are done, and a longer card_retention moves it back. Cursor, if set, is the place of a walk from Until down to From.
	From   string `json:"from"`
	Until  string `json:"until"`
	Cursor string `json:"cursor"`
}

func (s *service) dropOldCards(ctx context.Context) error {
	life, rewound := s.setup().CardRetention, s.host.Rewound()
	if life == 0 {
		return nil
	}
	at, _, err := s.sweeps.Get(ctx, "cards")
	if err != nil {
		return err
	}
	if !at.Rewound.Equal(rewound) {
		at = sweep{Rewound: rewound}
	}
	if at.Cursor == "" {
		at.Until = secondOf(s.now().Add(-life - sweepLag))
	}
	for {
		entries, next, err := s.payments.PageDown(ctx, "created_at", at.Cursor, maxPage,
			grid.Field("status").Eq(confirmed), createdAt.Ge(at.From), createdAt.Lt(at.Until))
		if err != nil {
			return err
		}
		if _, err := s.rewrite(ctx, entries, s.dropCard); err != nil {
			return err
		}
		if at.Cursor = next; next == "" {
			at.From = at.Until
		}
		if err := s.sweeps.Put(ctx, "cards", at); err != nil || next == "" {
			return err
		}
	}
}

func (s *service) dropCard(r *record) error {
	if r.Format = recordFormat; !s.cardIsDue(r) {
		return errUnchanged
	}
	r.SealedCard = nil
	return nil
}
