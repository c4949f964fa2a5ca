package cardpay

import (
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func TestDoctorReportsAMarkUntilItIsSettled(t *testing.T) {
	t.Parallel()
	s := start(t, "", oneNode)
	reported := func() bool {
		s.Advance(2 * time.Minute)
		return strings.Contains(s.call("GET", s.url(0)+"/v1/cluster/doctor", nil).is(t, 200, "").body, "paygrid payment list --attention")
	}
	equal(t, "reported", reported(), false)
	o := s.order(t, visa).on("042", testhost.Answering("05")).authorized()
	o.cancel()
	o.marked(reversalDeclined)
	gridtest.Eventually(t, "the finding", func() bool { return s.plugins[0].running.watch.since.Load() != nil && reported() })
	s.counts(t, "at_risk_payments 1\n")
	doctor := s.call("GET", s.url(0)+"/v1/cluster/doctor", nil).body
	equal(t, "the money in "+doctor, strings.Contains(doctor, "does not get through for 1 card payment ("), true)

	s.Node(0).Kill()
	s.Node(0).Restart()
	gridtest.Eventually(t, "the finding after a restart", func() bool { return s.plugins[1].running.watch.since.Load() != nil && reported() })
	o.settle().is(t, 200, reversed)
	s.counts(t, "attention_failing_seconds 0\n")
	s.counts(t, "at_risk_payments 0\n")
	equal(t, "reported", reported(), false)
}
