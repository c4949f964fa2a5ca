package audit_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
)

func TestAFloodOfRequestsThatChangeNothingLeavesFewRecords(t *testing.T) {
	t.Parallel()
	cluster := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: tokens + cards, Plugins: withPayments(t, newCards)})
	s := site{t, cluster.Node(0)}
	s.pay("p1", "")
	s.pay("p2", "")
	const each, most = 200, 350 // the allowance of 300 grows as the test runs
	for i := range each {
		s.do(202, shop, "POST /v1/card/payments/p1/cancel", "")
		s.do(404, shop, fmt.Sprintf("POST /v1/card/payments/none-%d/cancel", i), "")
	}
	s.do(202, shop, "POST /v1/card/payments/p2/cancel", "")
	s.do(404, root, "POST /v1/card/payments/p3/cancel", "")
	count := func() int { return len(s.search("action=card.cancel&limit=1000").Records) }
	if got := count(); got != 2*each+2 {
		t.Errorf("%d requests left %d records", 2*each+2, got)
	}
	cluster.Advance(time.Hour)
	gridtest.Eventually(t, "the excess to expire", func() bool { return count() <= most })
	s.finds("target=p2", "shop card.cancel p2 ok JPY 1000")
	s.finds("target=p3", "root card.cancel p3 failed not_found")
}
