package cardpay

import (
	"fmt"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

// startLimited starts a node with room for one authorization. With one shard, every permit is joint.
func startLimited(t *testing.T, host *bank, shards, format int) *site {
	s := &site{main: host}
	s.start(t, fmt.Sprintf("card_key: %s, confirm_within: %s, limits: {merchant: {max: 1}}, acquirers: [{name: main, address: %q, timeout: %s}]", oldKey, confirmWithin, host.Address, mainTimeout),
		func(options *gridtest.Options) {
			options.Nodes, options.Format, options.Configure = 1, format, func(c *config.Config) { c.Cluster.Shards = shards }
		})
	return s
}

func (s *site) newest() *service {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.plugins[len(s.plugins)-1].running
}

func (s *site) holdsPermits(t *testing.T, want int) {
	t.Helper()
	gridtest.Eventually(t, fmt.Sprint(want, " permits"), func() bool {
		count, err := s.newest().inFlight.Count(t.Context())
		return err == nil && count == want
	})
}

func (s *site) commits(t *testing.T) int {
	counter := regexp.MustCompile(`(?m)^paygrid_requests_total\{.*"write".*\} (\d+)$`)
	sum := 0
	for _, match := range counter.FindAllStringSubmatch(s.call("GET", s.url(0)+"/metrics", nil).body, -1) {
		count, _ := strconv.Atoi(match[1]) // digits
		sum += count
	}
	return sum
}

func TestAPermitComesAndGoesWithItsPayment(t *testing.T) {
	t.Parallel()
	s := startLimited(t, newBank(t), 1, 1) // the first release's format, which has all that this takes
	run := func(name string, test func(t *testing.T, o *order)) {
		t.Run(name, func(t *testing.T) {
			s.newest().wary.Store(0)
			test(t, s.order(t, visa))
			s.holdsPermits(t, 0)
		})
	}
	// An older node takes the permit before it looks for the payment.
	takeAsOlderNode := func(t *testing.T, o *order) {
		must.OK(t, s.newest().inFlight.Put(t.Context(), o.ID, flight{Merchant: "M2", Holder: "older"}, grid.IfAbsent(), grid.TTL(mainTimeout)))
	}

	run("a confirmed payment makes three commits, and a declined one two", func(t *testing.T, _ *order) {
		const each = 15
		before := s.commits(t)
		for range each {
			s.order(t, visa).confirmed()
			s.order(t, visa).on("010", testhost.Answering("05")).authorize().is(t, 402, declined)
		}
		if more := s.commits(t) - before - each*(3+2); more < 0 || more >= each { // a few take trace numbers
			t.Errorf("%d commits more", more)
		}
	})

	run("a refused payment never exists, whatever repeats race it", func(t *testing.T, o *order) {
		answer, held := s.order(t, visa).hold(s.Node(0))
		for _, r := range together(20, func(i int) reply {
			s.newest().wary.Store(int64(i % 2)) // both ways of taking a permit
			o.cancel().is(t, 404, "not_found")
			return o.authorize()
		}) {
			r.is(t, 429, `"name":"merchant"`)
		}
		held.Answer("00")
		answer().is(t, 201, authorized)
		s.Advance(mainTimeout + grace)
		s.drain(t)
		o.hasSent("0", 0)
		o.confirmed()
	})

	run("a flood past a limit takes few trace numbers", func(t *testing.T, o *order) {
		answer, held := s.order(t, visa).hold(s.Node(0))
		for range 80 {
			o.authorize().is(t, 429, `"name":"merchant"`)
		}
		next, err := s.newest().traces.Next(t.Context(), s.newest().now())
		must.OK(t, err)
		held.Answer("00")
		if taken := (next.Trace - answer().is(t, 201, authorized).Trace + 999_999) % 999_999; taken >= 80 { // a stale block skips some
			t.Errorf("it took %d", taken)
		}
	})

	run("a permit without a payment keeps the ID until its time is up", func(t *testing.T, o *order) {
		takeAsOlderNode(t, o)
		o.authorize().is(t, 409, "in_flight")
		o.get().is(t, 404, "not_found")
		s.holdsPermits(t, 1)
		s.Advance(mainTimeout)
		o.confirmed()
		o.authorize().is(t, 200, confirmed)
		o.hasSent("0", 1)
	})

	for _, code := range []string{"00", "05", "96"} {
		run("the answer "+code+" after a cancel returns the permit", func(t *testing.T, o *order) {
			answer, held := o.hold(s.Node(0))
			o.cancel()
			o.becomes(reversed)
			s.holdsPermits(t, 1)
			held.Answer(code)
			answer()
			o.becomes(reversed)
		})
	}

	run("an approval after the deadline frees no other request's permit", func(t *testing.T, o *order) {
		answer, held := o.hold(s.Node(0))
		s.Advance(mainTimeout + grace)
		o.becomes(reversed)
		takeAsOlderNode(t, o)
		held.Answer("00")
		answer().is(t, 504, reversing)
		o.await("042", 2)
		s.holdsPermits(t, 1)
		s.Advance(mainTimeout)
	})

	run("after a crash the permit lasts until its payment is reversed", func(t *testing.T, o *order) {
		answer, _ := o.hold(s.Node(0))
		s.Node(0).Kill()
		answer()
		s.Node(0).Restart()
		s.order(t, visa).authorize().is(t, 429, `"name":"merchant"`)
		s.Advance(mainTimeout + grace)
		o.becomes(reversed)
		s.order(t, visa).confirmed()
	})
}

func TestAPaymentGoesOnWhenItsPermitMovesToAnotherShard(t *testing.T) {
	t.Parallel()
	s := startLimited(t, newBank(t), 1, 0)
	service := s.newest()
	var untilParted atomic.Int64
	joint := service.jointTxn
	service.jointTxn = func(id string) *grid.Txn {
		if untilParted.Add(-1) < 0 {
			return service.host.Grid().Txn() // the router refuses it as it does one across shards
		}
		return joint(id)
	}
	for _, joined := range []int64{0, 1} { // it moves before the payment is created, or before its answer
		service.wary.Store(0)
		untilParted.Store(joined)
		o := s.order(t, visa)
		answer, held := o.hold(s.Node(0))
		s.order(t, visa).authorize().is(t, 429, `"name":"merchant"`)
		held.Answer("00")
		answer().is(t, 201, authorized)
		s.holdsPermits(t, 0)
		o.confirm().is(t, 200, confirmed)
		o.hasSent("0", 1)
	}
}

// The approval may have been stored, and then the time to confirm runs while its caller waits.
func TestAnUnknownOutcomeIsToldWithoutWaitingForThePermit(t *testing.T) {
	t.Parallel()
	s := start(t, "limits: {merchant: {max: 1}}", func(options *gridtest.Options) {
		options.Configure = func(c *config.Config) { c.Cluster.Shards = 1 }
	})
	s.Settle()
	o := s.order(t, visa)
	lone := s.Leader("cardpay.payments", o.ID)
	answer, held := o.hold(lone)
	s.Isolate(lone)
	began := time.Now()
	held.Answer("00")
	answer().is(t, 504, "outcome_unknown")
	if took := time.Since(began); took >= 2*api.Timeout {
		t.Errorf("it took %s", took)
	}

	s.Heal()
	s.Advance(confirmWithin)
	o.becomes(reversed)
	s.holdsPermits(t, 0)
}

func TestAJointPermitIsRestoredOntoOtherShards(t *testing.T) {
	t.Parallel()
	lost := startLimited(t, newBank(t), 1, 0)
	o := lost.order(t, visa)
	answer, _ := o.hold(lost.Node(0))
	backup := lost.backUp(t)
	lost.Node(0).Kill()
	answer()

	s := startLimited(t, lost.main, 3, 0)
	s.amounts.Store(lost.amounts.Load())
	s.call("POST", s.url(0)+"/v1/cluster/restore", backup).is(t, 200, "")
	o.site = s
	s.holdsPermits(t, 1)
	s.resume(t)
	s.Advance(mainTimeout + grace)
	o.becomes(reversed)
	s.order(t, visa).confirmed()
}
