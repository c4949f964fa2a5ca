package console

import (
	"errors"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/internal/api"
	"github.com/paygrid/paygrid/internal/trend"
)

func TestFindings(t *testing.T) {
	const reverse, audit, mail = 0, 1, 2
	for name, c := range map[string]struct {
		change func(*Status)
		gap    error
		want   []string // the start of each finding
	}{
		"a busy cluster":        {change: func(s *Status) { s.Lanes[reverse].Pending, s.Lanes[reverse].OldestSeconds = 9000, 29.9 }},
		"a delayed task":        {change: func(s *Status) { s.Lanes[mail].Pending, s.Lanes[mail].OldestSeconds = 1, 3600 }},
		"a draining node":       {change: func(s *Status) { s.Cluster.Nodes[0].State = "draining" }},
		"a dead node":           {change: func(s *Status) { s.Cluster.Nodes[0].State = "dead" }, want: []string{"warning: Node n1 is dead"}},
		"a full node":           {change: func(s *Status) { s.Cluster.Nodes[0].MemoryUsed = 100 }, want: []string{"warning: Node n1 is past"}},
		"late expiry":           {change: func(s *Status) { s.Points[0].Behind = 6 }, want: []string{"warning: Expiry is 6s behind"}},
		"stalled expiry":        {change: func(s *Status) { s.Points[0].Behind = 30 }, want: []string{"danger: Expiry is 30s behind"}},
		"a paused reverser":     {change: func(s *Status) { s.Lanes[reverse].Paused = true }, want: []string{"danger: Expiry listener pending/reverse is paused"}},
		"a shard that is quiet": {change: func(s *Status) { s.Lanes = nil }, gap: errors.New("no answer"), want: []string{"unknown: Backlogs"}},
		"stuck listeners": {
			change: func(s *Status) { s.Lanes[audit].OldestSeconds, s.Lanes[reverse].OldestSeconds = 90, 30 },
			want:   []string{"danger: Expiry listener pending/reverse has", "warning: Listener pending/audit has"},
		},
		"dead letters": {
			change: func(s *Status) { s.Lanes[mail].Dead, s.Lanes[reverse].Dead = 1200, 1 },
			want:   []string{"danger: Expiry listener pending/reverse has 1 dead letter.", "warning: Queue mail has 1,200 dead letters."},
		},
		"a hold is said once": {
			change: func(s *Status) {
				s.Cluster.Held, s.Lanes[reverse].Paused, s.Lanes[mail].Paused, s.Points[0].Behind = true, true, true, 60
			},
			want: []string{"danger: The cluster is held"},
		},
		"the worst comes first": {
			change: func(s *Status) { s.Cluster.Nodes[0].State, s.Cluster.Shards[0].Leader = "suspect", "" }, gap: errors.New("no answer"),
			want: []string{"danger: Node n2 finds no leader for shard 0", "unknown: ", "warning: Node n1 is suspect"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			status := Status{
				Node: "n2", Points: make([]trend.Point, 1),
				Cluster: &api.ClusterStatus{
					Nodes: []api.NodeStatus{{Name: "n1", State: "alive", MemoryBudget: 100}}, Shards: []api.ShardStatus{{Leader: "n1"}},
				},
				Lanes: []Lane{
					reverse: {LaneStats: api.LaneStats{Lane: "pending/reverse", Map: "pending"}, OnExpiry: true},
					audit:   {LaneStats: api.LaneStats{Lane: "pending/audit", Map: "pending"}},
					mail:    {LaneStats: api.LaneStats{Lane: "mail"}},
				},
			}
			c.change(&status)
			got := examine(&status, c.gap)
			if len(got) != len(c.want) {
				t.Fatalf("got %q, want %q", got, c.want)
			}
			for i, finding := range got {
				if !strings.HasPrefix(finding.Level+": "+finding.Text, c.want[i]) {
					t.Errorf("got %q, want %q", finding, c.want[i])
				}
			}
		})
	}
}
