package cardpay

import (
	"fmt"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
)

func TestARestoredClusterTakesReplayedConfirmsAndRepeatsNoNumber(t *testing.T) {
	t.Parallel()
	host := newBank(t)
	found := func() *site {
		s := &site{main: host}
		s.start(t, fmt.Sprintf("card_key: %s, confirm_within: %s, acquirers: [{name: main, address: %q, timeout: %s}]", oldKey, confirmWithin, host.Address, mainTimeout),
			func(options *gridtest.Options) { options.Nodes = 1 })
		return s
	}
	lost := found()
	approved, left, inFlight := lost.order(t, visa).authorized(), lost.order(t, visa).authorized(), lost.order(t, visa)
	answer, held := inFlight.hold(lost.Node(0))
	backup := lost.call("POST", lost.url(0)+"/v1/cluster/backup", nil).is(t, 200, "").body
	held.Answer("00")
	answer().is(t, 201, authorized)
	inFlight.confirm().is(t, 200, confirmed)
	approved.confirm().is(t, 200, confirmed)
	for range 20 {
		lost.order(t, visa).confirmed()
	}
	lost.Node(0).Kill()

	s := found()
	s.amounts.Store(lost.amounts.Load())
	s.Advance(2 * confirmWithin)
	s.call("POST", s.url(0)+"/v1/cluster/restore", backup).is(t, 200, "")
	approved.site, left.site, inFlight.site = s, s, s
	replay := func(o *order) reply { return o.do("POST", "/"+o.ID+"/replay-confirm", nil) }
	inFlight.confirm().is(t, 409, "payment_authorizing")
	equal(t, "attention", replay(inFlight).is(t, 200, confirmed).Attention, approvalLost)
	equal(t, "attention", replay(approved).is(t, 200, confirmed).Attention, "")
	replay(s.order(t, visa)).is(t, 404, "not_found")
	left.hasSent("042", 0)

	s.call("POST", s.url(0)+"/v1/cluster/resume", nil).is(t, 204, "")
	left.becomes(reversed)
	replay(left).is(t, 409, "payment_reversed")
	for range 20 {
		s.order(t, visa).confirmed()
	}
	s.drain(t)
	approved.hasSent("042", 0)
	inFlight.hasSent("042", 0)
	traces, references := map[string]bool{}, map[string]bool{}
	for _, r := range host.Received("0100") {
		traces[r.Fields[11]], references[r.Fields[37]] = true, true
	}
	equal(t, "distinct traces and references", [2]int{len(traces), len(references)}, [2]int{43, 43})
}
