package cardpay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// withoutBraces lets any merchant's name be a hash tag.
var withoutBraces = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D")

// A count is one payment in one window, for which it lives. Its key's hash tag is the card's
// fingerprint, the merchant or the system, and the map's limits per tag do the rest.
type count struct {
	Window   string `json:"window"`
	Currency string `json:"currency"`
	Amount   int64  `json:"amount"`
}

// A tally is a count that one request makes.
type tally struct {
	count
	key, by string
	within  time.Duration
	summed  bool // some rule bounds the amount
}

func (s *service) declareVelocity(ctx context.Context, rules velocityRules) error {
	for began := time.Now(); s.host.Format() < 2; { // this may be the node whose upgrade raises it
		if time.Since(began) > 5*time.Second || !wait.For(ctx, 50*time.Millisecond) {
			return errOldFormat("velocity")
		}
	}
	return s.host.DeclareMap(ctx, s.screen.counts.Name(), rules.definition())
}

// tallies returns one for each window that has a rule for the payment. holder keeps an ID that is used
// again, once its retention has passed, from replacing the earlier payment's counts.
func (rules velocityRules) tallies(q *request, fingerprint, holder string) (tallies []tally) {
	tags := map[string]string{"card": fingerprint, "merchant": q.Merchant, "system": q.System}
	for _, rule := range rules {
		if rule.Currency != "" && rule.Currency != q.Currency {
			continue
		}
		window := rule.window()
		at := slices.IndexFunc(tallies, func(t tally) bool { return t.Window == window })
		if at < 0 {
			key := fmt.Sprintf("{%s}%s/%s/%.13s", withoutBraces.Replace(tags[rule.By]), window, q.ID, holder)
			at, tallies = len(tallies), append(tallies, tally{count: count{window, q.Currency, q.Amount}, key: key, by: rule.By, within: rule.Within})
		}
		tallies[at].summed = tallies[at].summed || rule.MaxAmount != nil
	}
	return tallies
}

func keysOf(tallies []tally) (keys []string) {
	for _, t := range tallies {
		keys = append(keys, t.key)
	}
	return keys
}

// count takes one commit for each of card, merchant and system that has a rule.
func (a *attempt) count(ctx context.Context, tallies []tally) error {
	for _, by := range velocityGroups {
		group := slices.DeleteFunc(slices.Clone(tallies), func(t tally) bool { return t.by != by })
		if len(group) == 0 {
			continue
		}
		txn := a.host.Grid().Txn()
		for _, t := range group {
			a.screen.counts.In(txn).Put(t.key, t.count, grid.TTL(t.within))
		}
		err := txn.Commit(ctx)
		if err == nil || errors.Is(err, grid.ErrUnknown) {
			a.screening.counted = append(a.screening.counted, group...)
		}
		if limit, over := errors.AsType[*grid.LimitError](err); over {
			return problem.New(http.StatusTooManyRequests, "velocity", "the payment would pass the velocity rule %s, which allows %d; nothing was sent", limit.Name, limit.Max)
		} else if err != nil {
			return notScreened(err)
		}
	}
	return nil
}

func (s *service) uncount(ctx context.Context, keys []string) (failure error) {
	for _, key := range keys {
		_, err := s.screen.counts.Remove(ctx, key)
		failure = errors.Join(failure, err)
	}
	return failure
}

// returnAmounts leaves a declined payment counted, since a card that is being tried out is mostly
// declined, but for no amount: otherwise anybody could use up a merchant's day with a bad card.
func (s *service) returnAmounts(ctx context.Context, tallies []tally) (failure error) {
	for _, t := range tallies {
		if t.summed && t.Amount > 0 {
			t.Amount = 0
			_, err := s.screen.counts.Replace(ctx, t.key, t.count)
			failure = errors.Join(failure, err)
		}
	}
	return failure
}
