package console

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/paygrid/paygrid/internal/api"
)

// A Finding is something that an operator should know. With none, no money is at risk.
type Finding struct {
	Level string `json:"level"`
	Text  string `json:"text"`
	Lane  string `json:"lane,omitempty"`
}

// The levels. Money is at risk whenever an expiry may not reach its listener's handler soon, since
// that is how a payment is reversed.
const (
	danger  = "danger"
	unknown = "unknown"
	warning = "warning"
)

var worstFirst = []string{danger, unknown, warning}

const (
	// stuckAfter is well past a change of leader and an acquirer's usual timeout.
	stuckAfter = 30 * time.Second
	lateAfter  = 5 * time.Second
)

type findings []Finding

func (f *findings) add(level, lane, format string, args ...any) {
	*f = append(*f, Finding{Level: level, Text: fmt.Sprintf(format, args...), Lane: lane})
}

// examine returns the worst first. gap is why a part of the status is missing, if one is.
func examine(status *Status, gap error) []Finding {
	found := findings{}
	held := status.Cluster != nil && status.Cluster.Held
	if held {
		found.add(danger, "", "The cluster is held: nothing expires and no reversal is sent until paygrid hold resume.")
	} else if last := len(status.Points) - 1; last >= 0 {
		found.examineExpiry(seconds(status.Points[last].Behind))
	}
	if status.Cluster != nil {
		found.examineShards(status.Cluster.Shards, status.Node)
		found.examineNodes(status.Cluster.Nodes)
	}
	for i := range status.Lanes {
		found.examineLane(&status.Lanes[i], held)
	}
	if gap != nil {
		found.add(unknown, "", "Backlogs and dead letters are not known: %v.", gap)
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return slices.Index(worstFirst, a.Level) - slices.Index(worstFirst, b.Level) })
	return found
}

func (f *findings) examineExpiry(behind time.Duration) {
	if behind >= stuckAfter {
		f.add(danger, "", "Expiry is %v behind, and so are reversals.", behind)
	} else if behind >= lateAfter {
		f.add(warning, "", "Expiry is %v behind.", behind)
	}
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

func (f *findings) examineNodes(nodes []api.NodeStatus) {
	for _, node := range nodes {
		switch {
		case node.State == "dead" || node.State == "suspect":
			f.add(warning, "", "Node %s is %s, so its shards have one replica fewer.", node.Name, node.State)
		case node.MemoryBudget > 0 && node.MemoryUsed >= node.MemoryBudget:
			f.add(warning, "", "Node %s is past its memory budget, so new entries are refused.", node.Name)
		}
	}
}

func (f *findings) examineLane(lane *Lane, held bool) {
	level, kind := warning, "Listener"
	if lane.OnExpiry {
		level, kind = danger, "Expiry listener"
	} else if lane.Map == "" {
		kind = "Queue"
	}
	add := func(format string, args ...any) {
		f.add(level, lane.Lane, "%s %s %s.", kind, lane.Lane, fmt.Sprintf(format, args...))
	}
	if lane.Dead > 0 {
		add("has %s %s", humanize.Comma(lane.Dead), english.PluralWord(int(lane.Dead), "dead letter", ""))
	}
	switch oldest := seconds(lane.OldestSeconds); {
	case held: // which pauses every lane
	case lane.Paused:
		add("is paused, with %s waiting", humanize.Comma(lane.Pending))
	case lane.Map != "" && oldest >= stuckAfter: // a queue's task may be old by design
		add("has %s waiting, the oldest for %v", humanize.Comma(lane.Pending), oldest)
	}
}

func seconds(s float64) time.Duration { return time.Duration(s) * time.Second }
