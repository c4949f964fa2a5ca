package console

import (
	"slices"
	"testing"

	"github.com/paygrid/paygrid/internal/kv/api"
)

func TestTheBannerHasTheDoctorsFindings(t *testing.T) {
	diagnosis := api.Diagnosis{Findings: []api.Finding{
		{Check: "disk", Level: api.Fine, Detail: "there is room"},
		{Check: "settings", Level: api.Warning, Detail: "n1 differs"},
		{Check: "queues", Level: api.Warning, Detail: "mail is paused", Subscription: "mail"},
		{Check: "money", Level: api.Warning, Detail: "marked: 1 QR payment"},
		{Check: "plugins", Level: api.Problem, Detail: "idempotency marks=qrpay.debits.marks has been failing on n1 for 2m0s", OfMarks: true},
		{Check: "quorum", Level: api.Problem, Detail: "no leader", Money: api.MoneyAtRisk},
		{Check: "expiry", Level: api.Problem, Detail: "held", Money: api.MoneyAtRisk},
		{Check: "listeners", Level: api.Problem, Detail: "m/reverse is paused", Subscription: "m/reverse", Money: api.MoneyAtRisk},
	}}
	mail := Subscription{SubscriptionStats: api.SubscriptionStats{Subscription: "mail"}}
	reverse := Subscription{SubscriptionStats: api.SubscriptionStats{Subscription: "m/reverse", Map: "m"}, OnExpiry: true}
	check := func(status *Status, whole bool, want ...string) {
		t.Helper()
		var got []string
		for _, finding := range examine(status, diagnosis, whole) {
			got = append(got, finding.Level+": "+finding.Text)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	check(&Status{Subscriptions: []Subscription{mail, reverse}}, false,
		"danger: no leader", "danger: held", "danger: Expiry listener m/reverse is paused.",
		"unknown: Backlogs and dead letters are not known, since not every shard answers.", "warning: n1 differs", "warning: Queue mail is paused.",
		"warning: Marked: 1 QR payment.")
	check(&Status{Subscriptions: []Subscription{mail}, Caller: Caller{Limited: true}}, true,
		"danger: The cluster has a fault that may hold up expiry.", "warning: Queue mail is paused.", "warning: Marked: 1 QR payment.")
}
