package console

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Finding is something that an operator should know. With none, no money is at risk.
type Finding struct {
	Level        string `json:"level"`
	Text         string `json:"text"`
	Advice       string `json:"advice,omitempty"`
	Subscription string `json:"lane,omitempty"`
}

// The levels. Money is at risk whenever an expiry may not reach its listener's handler soon, since
// that is how a payment is reversed.
const (
	danger  = "danger"
	unknown = "unknown"
	warning = "warning"
)

var worstFirst = []string{danger, unknown, warning}

// These are the doctor's, and those of the alert rules.
const (
	stuckAfter = time.Minute
	lateAfter  = 5 * time.Second
)

// machineChecks are what the console takes from the doctor. It makes the other checks itself,
// because it must tell an expiry listener from the rest, and keep to a token's reach.
var machineChecks = []string{"nodes", "releases", "secrets", "replicas", "clocks", "disk", "memory", "handlers", "upgrades", "plugins", "standby"}

type findings []Finding

func (f *findings) add(level, subscription, format string, args ...any) {
	*f = append(*f, Finding{Level: level, Text: fmt.Sprintf(format, args...), Subscription: subscription})
}

// examine returns the worst first. whole says that no part of the status is missing.
func examine(status *Status, diagnosis api.Diagnosis, whole bool) []Finding {
	found := findings{}
	held := status.Cluster != nil && status.Cluster.Held
	if held && status.Cluster.Standby != nil {
		found.add(warning, "", "This cluster is a standby: it serves reads, and sends nothing until paygrid cluster promote.")
	} else if held {
		found.add(danger, "", "The cluster is held: nothing expires and no reversal is sent until paygrid hold resume.")
	} else if last := len(status.Points) - 1; last >= 0 && seconds(status.Points[last].Behind) > lateAfter {
		found.add(danger, "", "Expiry is %v behind, and so are reversals.", seconds(status.Points[last].Behind))
	}
	if status.Cluster != nil {
		found.examineShards(status.Cluster.Shards, status.Node)
	}
	for i := range status.Subscriptions {
		found.examineSubscription(&status.Subscriptions[i], held)
	}
	for _, finding := range diagnosis.Findings {
		if finding.Level != api.Fine && slices.Contains(machineChecks, finding.Check) {
			found = append(found, Finding{Level: warning, Text: finding.Detail, Advice: finding.Advice})
		}
	}
	if !whole {
		found.add(unknown, "", "Backlogs and dead letters are not known, since not every shard answers.")
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return slices.Index(worstFirst, a.Level) - slices.Index(worstFirst, b.Level) })
	return found
}

func (f *findings) examineShards(shards []api.ShardStatus, self string) {
	var leaderless []string
	for _, shard := range shards {
		if shard.Leader == "" {
			leaderless = append(leaderless, strconv.Itoa(shard.ID))
		}
	}
	if len(leaderless) > 0 {
		f.add(danger, "", "Node %s finds no leader for %s %s: payments there can be neither confirmed nor reversed.",
			self, english.PluralWord(len(leaderless), "shard", ""), strings.Join(leaderless, ", "))
	}
}

func (f *findings) examineSubscription(subscription *Subscription, held bool) {
	level, kind := warning, "Listener"
	if subscription.OnExpiry {
		level, kind = danger, "Expiry listener"
	} else if subscription.Map == "" {
		kind = "Queue"
	}
	add := func(format string, args ...any) {
		f.add(level, subscription.Subscription, "%s %s %s.", kind, subscription.Subscription, fmt.Sprintf(format, args...))
	}
	if subscription.Dead > 0 {
		add("has %s %s", humanize.Comma(subscription.Dead), english.PluralWord(int(subscription.Dead), "dead letter", ""))
	}
	switch oldest := seconds(subscription.OldestSeconds); {
	case held: // which pauses every subscription
	case subscription.Paused:
		add("is paused, with %s waiting", humanize.Comma(subscription.Pending))
	case subscription.Map != "" && oldest > stuckAfter: // a queue's task may be old by design
		add("has %s waiting, the oldest for %v", humanize.Comma(subscription.Pending), oldest)
	}
}

func seconds(s float64) time.Duration { return time.Duration(s) * time.Second }
