package cardpay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/vault"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const resealPath, cardsCursor = "/v1/card/reseal", "cards"

// A resealing is the answer to one step of `paygrid payment reseal`, or the sum of all.
type resealing struct {
	KeyID    string `json:"key_id"`
	Resealed int64  `json:"resealed"`
	Busy     int64  `json:"busy"` // left as they were, as while they wait for their acquirer
	// OtherKeys are those that some node has sealed with in the last minute.
	OtherKeys []string `json:"other_keys,omitempty"`
	Next      string   `json:"next,omitempty"`
}

// reseal takes one page of the payments that have another key than this node seals with.
func (s *service) reseal(r *http.Request) (resealing, error) {
	if s.host.Format() < 2 {
		return resealing{}, errOldFormat("reseal")
	}
	key, err := s.keys.Sealing()
	if err != nil {
		return resealing{}, problem.Unavailable("%v", err)
	}
	given := r.URL.Query().Get("cursor")
	keyID, cursor, _ := strings.Cut(given, ".")
	cursor, ofCards := strings.CutPrefix(cursor, cardsCursor)
	if _, err := strconv.ParseUint(cursor, 10, 64); given != "" && (keyID != key.ID || err != nil) {
		return resealing{}, invalid("cursor", "is not from a node with this card_key; give every node the same one, and start again")
	}
	ctx, step := r.Context(), resealing{KeyID: key.ID}
	// This comes first: a key that is no longer announced gets no payment that the walk could miss.
	if step.OtherKeys, err = s.keys.Announced(ctx, key); err != nil {
		return step, err
	}
	others := grid.Where("key_id IN ?", s.keys.Others(key))
	if ofCards {
		return s.resealCards(ctx, step, key, cursor, others)
	}
	entries, next, err := s.payments.Page(ctx, cursor, maxPage, others)
	if err != nil {
		return step, err
	}
	count, err := s.rewrite(ctx, entries, func(r *record) error { return s.sealAgain(r, key) })
	if step.Resealed, step.Busy = count.changed.Load(), count.busy.Load(); next == "" && err == nil {
		return s.resealCards(ctx, step, key, "", others)
	}
	step.Next = key.ID + "." + next
	return step, err
}

// resealCards follows the payments, since one of those saves its card under its own key.
func (s *service) resealCards(ctx context.Context, step resealing, key *vault.Key, cursor string, others grid.Predicate) (resealing, error) {
	entries, next, err := s.cards.Page(ctx, cursor, maxPage/4, others)
	if err == nil && len(entries) > 0 {
		err = s.checkRoom(ctx, entries[0].Key)
	}
	if err != nil {
		return step, err
	}
	for _, entry := range entries {
		saved := entry.Value
		card, err := s.openCard(&saved)
		if saved.KeyID = key.ID; err == nil {
			saved.Sealed, err = key.Seal(saved.Token, card)
		}
		if err == nil {
			err = s.cards.Put(ctx, saved.Token, saved, grid.IfVersion(entry.Version))
		}
		if err == nil {
			step.Resealed++
		} else if !errors.Is(err, grid.ErrCondition) { // which says that it was forgotten or resealed meanwhile
			return step, err
		}
	}
	if next != "" {
		step.Next = key.ID + "." + cardsCursor + next
	}
	return step, nil
}

func (s *service) sealAgain(r *record, key *vault.Key) error {
	if r.KeyID == key.ID || r.KeyID == "" {
		return errUnchanged
	}
	old, err := s.keys.Key(r.KeyID)
	if err != nil {
		return problem.Unavailable("%v", err)
	}
	if r.KeyID = key.ID; r.SealedCard == nil {
		r.Fingerprint, r.EarlierKeys, err = key.Inherit(r.ID, old, r.Fingerprint, r.EarlierKeys)
		return err
	}
	card, err := old.Open(r.ID, r.SealedCard)
	if err != nil {
		return err
	}
	q := request{ID: r.ID, System: r.System, Merchant: r.Merchant, Amount: r.Amount, Currency: r.Currency}
	q.Card.Number, q.Card.Expiry = card.Number, card.Expiry
	r.Fingerprint, r.EarlierKeys = key.Fingerprint(q.content()...), nil
	r.SealedCard, err = key.Seal(r.ID, card)
	return err
}

// hasKey reports whether any payment or saved card needs a card key.
func (s *service) hasKey(ctx context.Context, keyID string) (bool, error) {
	if found, err := anyMatch(ctx, s.payments, grid.Field("key_id").Eq(keyID)); found || err != nil {
		return found, err
	}
	return anyMatch(ctx, s.cards, grid.Field("key_id").Eq(keyID))
}

// anyMatch stops at the first entry that passes a filter.
func anyMatch[V any](ctx context.Context, m *grid.Map[string, V], filter grid.Predicate) (bool, error) {
	for cursor := ""; ; {
		found, next, err := m.Page(ctx, cursor, 1, filter)
		if cursor = next; err != nil || len(found) > 0 || next == "" {
			return len(found) > 0, err
		}
	}
}

func resealCommand(cli plugin.CLI) *cobra.Command {
	const short = "Seal all payments again under the current card key"
	return &cobra.Command{
		Use: "reseal", Short: short, Args: cobra.NoArgs,
		Long: short + ".\n\nOnce it has succeeded, no payment needs any of other_card_keys. It is safe to interrupt, and to repeat.",
		RunE: func(command *cobra.Command, _ []string) error {
			var sum resealing
			for steps := 1; steps == 1 || sum.Next != ""; steps++ {
				var step resealing
				if err := cli.Call(command.Context(), http.MethodPost, resealPath+"?cursor="+sum.Next, nil, &step); err != nil {
					return fmt.Errorf("stopped after %d payments, and can be run again: %w", sum.Resealed, err)
				}
				sum.KeyID, sum.Next, sum.Resealed, sum.Busy = step.KeyID, step.Next, sum.Resealed+step.Resealed, sum.Busy+step.Busy
				if len(step.OtherKeys) > 0 {
					sum.OtherKeys = step.OtherKeys
				}
				if steps%100 == 0 {
					command.PrintErrf("%d payments so far\n", sum.Resealed)
				}
			}
			switch err := cli.Print(sum, [][]string{{"card key", sum.KeyID}, {"resealed", fmt.Sprint(sum.Resealed)}}); {
			case err != nil:
				return err
			case len(sum.OtherKeys) > 0:
				return fmt.Errorf("keep the old key: a node had %s as its card_key within the last minute; run this again a minute after all have the new one", sum.OtherKeys[0])
			case sum.Busy > 0:
				return fmt.Errorf("keep the old key: %d of its payments are still authorizing; run this again", sum.Busy)
			}
			return nil
		},
	}
}
