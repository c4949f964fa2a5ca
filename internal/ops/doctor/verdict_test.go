package doctor

import (
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

func TestWhatPutsMoneyAtRisk(t *testing.T) {
	gauge := func(name, subscription string) func(*exam) {
		return func(e *exam) { e.nodes[0].Gauges[name] = map[string]float64{subscription: 90} }
	}
	for name, c := range map[string]struct {
		fault  func(*exam)
		want   []api.Stake
		remove bool // whether node remove is advised
	}{
		"a stuck expiry listener": {fault: gauge(subscriptionOldest, "m/reverse"), want: []api.Stake{api.MoneyAtRisk}},
		"its dead letters":        {fault: gauge(subscriptionDead, "m/reverse"), want: []api.Stake{api.MoneyAtRisk}},
		"those of another":        {fault: gauge(subscriptionDead, "m/audit")},
		"late expiry":             {fault: gauge(expiryBehind, ""), want: []api.Stake{api.MoneyAtRisk}},
		"a hold":                  {fault: func(e *exam) { e.status.Held = true }, want: []api.Stake{api.MoneyAtRisk}},
		"a silent follower":       {fault: func(e *exam) { e.nodes[1].vitals = nil }, remove: true},
		"a silent leader":         {fault: func(e *exam) { e.nodes[0].vitals = nil }, want: []api.Stake{api.MoneyUnknown}, remove: true},
		"no quorum": {
			fault: func(e *exam) { e.nodes[1].vitals, e.nodes[2].vitals, e.status.Shards[0].Leader = nil, nil, "" },
			want:  []api.Stake{api.MoneyAtRisk},
		},
	} {
		var m catalog.Map
		m.Listeners = []config.Listener{{Name: "reverse", On: []string{"Expired"}}, {Name: "audit", On: []string{"added"}}}
		definitions := catalog.Catalog{Maps: map[string]catalog.Map{"m": m}}
		e := exam{maps: definitions.Maps, subscriptions: definitions.Subscriptions()}
		e.status.Shards = []api.ShardStatus{{Leader: "a", Replicas: []string{"a", "b", "c"}}}
		for _, name := range e.status.Shards[0].Replicas {
			e.nodes = append(e.nodes, node{api.NodeStatus{Name: name}, &vitals{Gauges: map[string]map[string]float64{}}})
		}
		c.fault(&e)
		var got []api.Stake
		remove := false
		for _, f := range e.diagnose().Findings {
			if remove = remove || strings.Contains(f.Advice, "node remove"); f.Money != "" {
				got = append(got, f.Money)
			}
		}
		if !slices.Equal(got, c.want) || remove != c.remove {
			t.Errorf("%s: got %q, and the advice to remove a node is %v", name, got, remove)
		}
	}
}

func TestOnlyThePaymentPluginsMarksCountAsToldByTheCheckOfMoney(t *testing.T) {
	for series, want := range map[string]bool{
		"cardpay_attention": true, "idempotency marks=qrpay.debits.marks": true,
		"idempotency marks=payouts.marks": false, "cardpay_missing_acquirer acquirer=main": false,
	} {
		e := exam{nodes: []node{{vitals: &vitals{Failures: []failure{{Series: series, Seconds: 61}}}}}}
		if e.plugins(); e.findings[0].OfMarks != want {
			t.Errorf("%s: got %v", series, !want)
		}
	}
}
