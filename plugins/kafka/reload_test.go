package kafka

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugins/internal/webtest"
)

func (b broker) awaitNoMember(t *testing.T) {
	t.Helper()
	gridtest.Eventually(t, "an empty group", func() bool {
		groups, err := b.admin.DescribeGroups(t.Context(), "paygrid.orders")
		return err == nil && len(groups["paygrid.orders"].Members) == 0
	})
}

func TestReloadAddsChangesAndRemovesFeedsAndLosesNoRecord(t *testing.T) {
	t.Parallel()
	address := fake(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "old", "one"), kfake.Superuser("PLAIN", "new", "two")).ListenAddrs()[0]
	b := connect(t, address, kgo.SASL(plain.Auth{User: "old", Pass: "one"}.AsMechanism()))
	section := func(user, password, more string) string {
		return fmt.Sprintf("plugins: {kafka: {brokers: %s, sasl: {mechanism: plain, user: %s, password: %s}, feeds: [{topic: orders, queue: orders}, %s]}}",
			address, user, password, more)
	}
	cluster, w := b.start(t, 1, "")
	close(w.released)
	b.produce(t, numbered(0, 20)...)
	webtest.Reload(t, cluster, section("old", "one", ""))
	w.await(t, 20)
	member := b.awaitMembers(t, 1)

	if said := webtest.Refused(t, cluster, section("new", "mistyped", ""), "no broker can be reached"); strings.Contains(said, "mistyped") {
		t.Errorf("the error shows the password: %s", said)
	}
	webtest.Refused(t, cluster, section("old", "one", "{topic: orders, queue: copies, start: now}"), "feeds.1.start")
	webtest.Reload(t, cluster, section("old", "one", "{topic: orders, queue: copies}"))
	gridtest.Eventually(t, "the added feed", func() bool { return strings.Contains(get(t, cluster.Node(0), "/v1/queues/copies"), `"pending":20`) })
	if now := b.awaitMembers(t, 1); !slices.Equal(now, member) {
		t.Errorf("the unchanged feed was %s, and has joined again as %s", member, now)
	}

	b.produce(t, numbered(20, 40)...)
	webtest.Reload(t, cluster, section("new", "two", ""))
	b.produce(t, numbered(40, 60)...)
	if jobs := w.await(t, 60); len(jobs) != 60 || slices.Equal(b.awaitMembers(t, 1), member) {
		t.Errorf("60 records made %d tasks, or the feed still has the old password", len(jobs))
	}
	if metrics := get(t, cluster.Node(0), "/metrics"); strings.Contains(metrics, "orders/paygrid.copies") || !strings.Contains(metrics, "orders/paygrid.orders") {
		t.Error("the gauges are not those of the feeds that run")
	}

	webtest.Reload(t, cluster, "")
	if b.awaitNoMember(t); b.committed(t) != 60 {
		t.Errorf("the feed left with %d of 60 records committed", b.committed(t))
	}
}
