package doctor

import (
	"slices"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// stake says what a finding of the current check means for reversals. Money is at risk whenever an
// expiry may not reach its listener's handler soon, since that is how a payment is reversed.
func (e *exam) stake(level api.Level) api.Stake {
	if level == api.Problem && slices.Contains([]string{"quorum", "expiry", "money"}, e.check) {
		return api.MoneyAtRisk
	}
	return ""
}

// about ties the findings from the index first on to a subscription.
func (e *exam) about(name string, first int) {
	s := e.subscriptions[name]
	for i := range e.findings[first:] {
		f := &e.findings[first+i]
		if f.Subscription = name; s.OnExpiry(e.maps) {
			f.Money = api.MoneyAtRisk
		}
	}
}

// silent notes a node that does not answer. Removing one takes a majority, so it is not advised without one.
func (e *exam) silent(n node) {
	advice := "start it, or mend the way to " + n.Addr
	if e.leaderless() == nil && 2*len(slices.Collect(e.answering())) > len(e.nodes) {
		advice += "; if it is gone for good: paygrid node remove " + n.Name
	}
	e.note(api.Problem, advice, "%s does not answer", n.Name)
	// Only a shard's leader has the figures of its listeners.
	if slices.ContainsFunc(e.status.Shards, func(s api.ShardStatus) bool { return s.Leader == n.Name }) {
		e.findings[len(e.findings)-1].Money = api.MoneyUnknown
	}
}
