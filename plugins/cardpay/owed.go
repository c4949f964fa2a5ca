package cardpay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const acquirersPath, acquirerCall = "/v1/card/acquirers", "acquirers.has"

// owed counts the payments for which an acquirer must get a message, or may come to. Its record shows
// each such need, also when the event for it is waiting or a dead letter.
type owed struct {
	Open      int `json:"open"`
	Holds     int `json:"holds"`
	Reversals int `json:"reversals"`
	Captures  int `json:"captures"` // with the release of the rest
	Refunds   int `json:"refunds"`
}

// debts are in the order of a payment's life, so one that moves on between two counts is in the later.
// A test of the reference lets an index find the payments that have captures or refunds at all.
var debts = []struct {
	filter grid.Predicate
	count  func(*owed) *int
}{
	{grid.Field("status").In(authorizing, authorized), func(o *owed) *int { return &o.Open }},
	{grid.Field("status").Eq(held), func(o *owed) *int { return &o.Holds }},
	{grid.Where("captures[any].reference >= '0' AND (captures[any].status = ? OR captures[any].retained = true OR captures[any].unverified = true OR reversal.status = ?)",
		capturing, reversing), func(o *owed) *int { return &o.Captures }},
	{grid.Field("status").Eq(reversing), func(o *owed) *int { return &o.Reversals }},
	{grid.Where("refunds[any].reference >= '0' AND refunds[any].status = ?", refunding), func(o *owed) *int { return &o.Refunds }},
}

// countOwed has an entry for each acquirer that is owed anything.
func (s *service) countOwed(ctx context.Context) (map[string]owed, error) {
	all := map[string]owed{}
	for _, debt := range debts {
		groups, err := s.payments.Aggregate(ctx, debt.filter, []string{"acquirer"})
		if err != nil {
			return nil, err
		}
		for _, group := range groups {
			if name, _ := group.Key[0].(string); name != "" { // a payment that a restore lost has none
				sum := all[name]
				*debt.count(&sum) = group.Count
				all[name] = sum
			}
		}
	}
	return all, nil
}

// refuseOwed fails if a running acquirer is owed anything, and not among those that are wanted.
func (s *service) refuseOwed(ctx context.Context, wanted []acquirerSettings) (refusal error) {
	dropped := slices.DeleteFunc(slices.Clone(s.setup().Acquirers), func(a acquirerSettings) bool {
		return slices.ContainsFunc(wanted, func(w acquirerSettings) bool { return w.Name == a.Name })
	})
	if len(dropped) == 0 {
		return nil
	}
	all, err := s.countOwed(ctx)
	if err != nil {
		return fmt.Errorf("cannot tell what acquirer %s, which the file drops, is owed: %w", dropped[0].Name, err)
	}
	for _, a := range dropped {
		if o, owes := all[a.Name]; owes {
			refusal = errors.Join(refusal, fmt.Errorf("acquirer %s cannot be dropped or renamed while it is owed, or may come to be owed, a reversal, capture or refund "+
				"(open payments: %d, holds: %d, reversals: %d, captures: %d, refunds: %d); keep it with drain: true until `paygrid payment acquirers` shows none, "+
				"and settle what `paygrid payment list --acquirer %[1]s --attention` shows", a.Name, o.Open, o.Holds, o.Reversals, o.Captures, o.Refunds))
		}
	}
	return refusal
}

func (s *service) answerPeers() {
	s.host.Answer(acquirerCall, func(_ context.Context, name []byte) ([]byte, error) {
		return []byte(s.setup().routes[string(name)].state()), nil
	})
}

// checkAcquirerStays refuses a refund that no node would send. One that only this node could not, as
// before its reload, is taken.
func (s *service) checkAcquirerStays(ctx context.Context, r *record, k *kind) error {
	if k != refunds || s.setup().routes[r.Acquirer].state() != removed || s.host.Format() < format.V2 {
		return nil
	}
	switch has, err := s.peerHas(ctx, r.Acquirer); {
	case has:
		return nil
	case err != nil:
		return problem.Unavailable("acquirer %s is not in this node's grid.yaml, and another node did not say whether it has it", r.Acquirer)
	}
	return problem.Conflict("acquirer_removed", "acquirer %s has been removed, so nothing was sent; refund the payment with it directly, or have it put back with drain: true", r.Acquirer)
}

// peerHas reports whether another node has an acquirer in its settings. The error is of those that did not say.
func (s *service) peerHas(ctx context.Context, name string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, swapTimeout)
	defer cancel()
	self := s.host.Self().ID
	members := slices.DeleteFunc(s.host.Members(), func(m plugin.Member) bool { return m.ID == self || m.State == "dead" })
	states, failures := make([][]byte, len(members)), make([]error, len(members))
	var calls sync.WaitGroup
	for i, member := range members {
		calls.Go(func() { states[i], failures[i] = s.host.Call(ctx, member.ID, acquirerCall, []byte(name)) })
	}
	calls.Wait()
	return slices.ContainsFunc(states, func(state []byte) bool { return string(state) == active || string(state) == draining }), errors.Join(failures...)
}

type acquirerStatus struct {
	Name  string `json:"name"`
	State string `json:"state"` // on the node that answers
	Owed  owed   `json:"owed"`  // by the whole cluster
}

type acquirerList struct {
	Acquirers []acquirerStatus `json:"acquirers"`
}

// listAcquirers has those of this node's settings, and any other that is owed something.
func (s *service) listAcquirers(r *http.Request) (list acquirerList, _ error) {
	all, err := s.countOwed(r.Context())
	if err != nil {
		return list, err
	}
	setup, names := s.setup(), slices.Collect(maps.Keys(all))
	for _, a := range setup.Acquirers {
		names = append(names, a.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		list.Acquirers = append(list.Acquirers, acquirerStatus{name, setup.routes[name].state(), all[name]})
	}
	return list, nil
}

func acquirersCommand(cli plugin.CLI) *cobra.Command {
	return &cobra.Command{
		Use: "acquirers", Short: "List the acquirers, with the payments for which each is still owed a message", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var list acquirerList
			if err := cli.Call(command.Context(), http.MethodGet, acquirersPath, nil, &list); err != nil {
				return err
			}
			table := [][]string{{"NAME", "STATE", "OPEN", "HOLDS", "REVERSALS", "CAPTURES", "REFUNDS"}}
			for _, a := range list.Acquirers {
				row := []string{a.Name, a.State}
				for _, count := range []int{a.Owed.Open, a.Owed.Holds, a.Owed.Reversals, a.Owed.Captures, a.Owed.Refunds} {
					row = append(row, strconv.Itoa(count))
				}
				table = append(table, row)
			}
			return cli.Print(list, table)
		},
	}
}
