package cardpay

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

// approvingOnly is the rule of a host that says 00, and puts 500 into element 4.
func approvingOnly(r testhost.Request) {
	r.Send(testhost.Message{Type: r.Type[:2] + string(r.Type[2]+1) + "0", Fields: map[int]string{4: "000000000500", 11: r.Fields[11], 38: "A1B2C3", 39: "00"}})
}

func (o *order) settle() reply { return o.do("POST", "/"+o.ID+"/settle", nil) }

func (o *order) marked(attention string) payment {
	o.t.Helper()
	return o.until("marked "+attention, func(p payment) bool { return p.Attention == attention })
}

func (s *site) counts(t *testing.T, metric string) {
	t.Helper()
	gridtest.Eventually(t, metric, func() bool {
		for _, node := range s.Nodes() {
			if strings.Contains(s.call("GET", node.URL()+"/metrics", nil).body, "paygrid_cardpay_"+metric) {
				return true
			}
		}
		return false
	})
}

func TestEachAnswerIsUnderstoodOrGoesToAnOperator(t *testing.T) {
	t.Parallel()
	s := start(t, "", func(options *gridtest.Options) { options.Nodes = 1 })

	t.Run("an approval of another amount is reversed, and stays marked", func(t *testing.T) {
		o := s.order(t, visa).on("010", approvingOnly)
		equal(t, "attention", o.authorize().is(t, 504, reversing).Attention, approvalMismatch)
		o.confirm().is(t, 409, "payment_revers")
		p := o.becomes(reversed)
		equal(t, "attention and reason", p.Attention+": "+p.History[1].Reason, "approval_mismatch: the acquirer's answer has another amount in element 4")
		equal(t, "the reversal's approval code", o.sent("042")[0].Fields[38], "A1B2C3")
		s.counts(t, `marks_total{acquirer="main",attention="approval_mismatch"}`)
		s.counts(t, `unexpected_total{acquirer="main",kind="mismatch"}`)
		equal(t, "attention", o.settle().is(t, 200, reversed).Attention, "")
	})

	t.Run("settling that mark ends no reversal", func(t *testing.T) {
		o := s.order(t, visa).on("010", testhost.Answering("10")).on("042", testhost.Answering("96"))
		equal(t, "attention", o.authorize().is(t, 504, reversing).Attention, approvalMismatch)
		o.settle().is(t, 200, reversing)
		equal(t, "attention", o.on("042", testhost.Answering("00")).becomes(reversed).Attention, "")
	})

	t.Run("a partial approval that a cancel has overtaken is reversed again", func(t *testing.T) {
		o := s.order(t, visa)
		answer, held := o.hold(s.Node(0))
		o.cancel()
		o.becomes(reversed)
		held.Answer("10")
		answer().is(t, 504, reversing)
		equal(t, "attention", o.becomes(reversed).Attention, approvalMismatch)
		o.hasSent("042", 2)
	})

	t.Run("an approval that follows a decline is reversed", func(t *testing.T) {
		o := s.order(t, visa).on("010", testhost.Answering("05"))
		o.authorize().is(t, 402, declined)
		o.sent("010")[0].Answer("00")
		equal(t, "attention", o.becomes(reversed).Attention, approvalMismatch)
		s.counts(t, `unexpected_total{acquirer="main",kind="late_approval"}`)
	})

	t.Run("a late approval that cannot be committed holds back no other", func(t *testing.T) {
		service, blocked, o := s.plugins[0].running, s.order(t, visa), s.order(t, visa).on("010", testhost.Answering("05"))
		equal(t, "error", service.payments.Put(t.Context(), blocked.ID, record{Format: 99}), nil)
		service.approvedLate("main", acquirer.Payment{ID: blocked.ID})
		o.authorize().is(t, 402, declined)
		o.sent("010")[0].Answer("00")
		o.becomes(reversed)
	})

	t.Run("a first reversal that is called a duplicate goes under a new trace number", func(t *testing.T) {
		o := s.order(t, visa).on("042", inTurn("94", "96", "94", "00")).authorized()
		o.cancel()
		equal(t, "attention", o.becomes(reversed).Attention, "")
		o.hasSent("0420", 4)
		own, last := o.sent("010")[0].Fields, o.sent("042")[3].Fields
		equal(t, "a new number, which names the old", last[11] != own[11] && last[90][4:10] == own[11] && last[37] == own[37], true)
	})

	t.Run("and is marked if that is one too", func(t *testing.T) {
		o := s.order(t, visa).on("042", inTurn("25", "94")).authorized() // the copy that got 25 did nothing
		o.cancel()
		equal(t, "status", o.marked(reversalDeclined).Status, reversing)
		o.hasSent("042", 3)
		o.settle().is(t, 200, reversed)
	})

	t.Run("a reversal of another amount is not done", func(t *testing.T) {
		o := s.order(t, visa).on("042", approvingOnly).authorized()
		o.cancel()
		equal(t, "status", o.marked(reversalMismatch).Status, reversing)
		o.settle().is(t, 200, reversed)
	})

	t.Run("a first refund that is called a duplicate goes under a new trace number", func(t *testing.T) {
		o := s.order(t, visa).confirmed().on("022", inTurn("94", "96", "94"))
		o.refund("r", o.Amount)
		p, sent := o.refundsEnd(), o.sent("022")
		equal(t, "status and attention", p.Refunds[0].Status+p.Attention, refunded)
		equal(t, "types", sent[0].Type+sent[1].Type+sent[2].Type, "022002200221")
		equal(t, "one new number, and one reference", sent[0].Fields[11] != sent[1].Fields[11] && sent[1].Fields[11] == sent[2].Fields[11] &&
			sent[0].Fields[37] == sent[2].Fields[37], true)
	})

	t.Run("a refund that is refused for good is declined and marked", func(t *testing.T) {
		for code, copies := range map[string]int{"94": 2, "54": 1} {
			o := s.order(t, visa).confirmed().on("022", testhost.Answering(code))
			o.refund("r1", o.Amount)
			equal(t, "status", o.marked(refundDeclined).Refunds[0].Status, declined)
			o.hasSent("022", copies)
			equal(t, "attention", o.settle().is(t, 200, confirmed).Attention, "")
			o.on("022", testhost.Answering("00")).refund("r2", o.Amount).is(t, 202, confirmed)
			o.refundsEnd()
			s.run(t, "settle "+o.ID+" --refund r1", false, "refunded again")
		}
	})

	t.Run("a refund of another amount waits for an operator", func(t *testing.T) {
		o := s.order(t, visa).confirmed().on("022", approvingOnly)
		o.refund("r1", o.Amount)
		equal(t, "status", o.marked(refundMismatch).Refunds[0].Status, refunding)
		o.refund("r2", 1).is(t, 409, "refund_too_large")
		s.run(t, "settle "+o.ID+" --declined", false, "--refund")
		s.run(t, "settle "+o.ID+" --refund r9", false, "none with this id")
		s.run(t, "settle "+o.ID+" --refund r1 --declined", true, "declined")
		equal(t, "attention", o.get().Attention, "")
		s.run(t, "settle "+o.ID+" --refund r1", true, "refunded")
		o.hasSent("022", 1)
	})

	t.Run("whatever repeats for long is marked, until it is done or settled", func(t *testing.T) {
		reversal := func() *order {
			o := s.order(t, visa).on("042", testhost.Answering("12")).authorized()
			o.cancel()
			return o
		}
		refunds := func(ids ...string) *order {
			o := s.order(t, visa).confirmed().on("022", testhost.Answering("91"))
			for _, id := range ids {
				o.refund(id, o.Amount).is(t, 202, confirmed)
			}
			return o
		}
		healed, settled, paid, byHand := reversal(), reversal(), refunds("r"), refunds("r")
		offline := s.order(t, mastercard).confirmed()
		s.cutHasty(t)
		offline.refund("r1", 1)
		offline.refund("r2", 2)
		paid.await("022", 2)
		equal(t, "attention", paid.get().Attention+healed.get().Attention, "")
		paid.do("POST", "/"+paid.ID+"/settle-refund", refundSettlement{"r", refunded}).is(t, 409, "refund_refunding")

		s.Advance(mainTimeout + horizon + time.Minute)
		healed.marked(reversalStuck)
		paid.marked(refundStuck)
		healed.on("042", testhost.Answering("00"))
		paid.on("022", testhost.Answering("00"))
		settled.marked(reversalStuck)
		settled.settle().is(t, 200, reversed)
		byHand.marked(refundStuck)
		equal(t, "status", byHand.settle().is(t, 200, confirmed).Refunds[0].Status, refunded)
		offline.marked(refundStuck)
		offline.settle().is(t, 409, "several_refunds")
		s.hasty.SetDown(false)
		equal(t, "attention", healed.becomes(reversed).Attention+paid.refundsEnd().Attention+offline.refundsEnd().Attention, "")
		s.drain(t)
	})
}

// A waryAdapter cannot send its first refund, and then calls each a duplicate, as a host would.
type waryAdapter struct {
	ownAdapter
	refunds atomic.Int64
}

func (a *waryAdapter) Refund(_ context.Context, r acquirer.Refund) (acquirer.Answer, error) {
	if a.refunds.Add(1) == 1 {
		return acquirer.Answer{}, acquirer.ErrNotSent
	}
	return acquirer.Answer{Outcome: acquirer.Duplicate, Code: r.Payment.Card.Number}, nil
}

func TestARefundThatNeverLeftIsNoEarlierCopy(t *testing.T) {
	t.Parallel()
	s := new(site)
	s.start(t, "acquirers: [{name: main, protocol: wary}]", func(options *gridtest.Options) {
		options.Nodes, options.Plugins = 1, func() []plugin.Plugin {
			return []plugin.Plugin{New(WithProtocol("wary", func(acquirer.Environment) (acquirer.Adapter, error) { return new(waryAdapter), nil }))}
		}
	})
	o := s.order(t, visa).confirmed()
	o.refund("r", 1)
	f := o.refundsEnd().Refunds[0]
	equal(t, "status, and a code that was the card", f.Status+f.ResponseCode, declined)
}

// A stuckAdapter sends nothing until it is let go, and then finds that it cannot authorize.
type stuckAdapter struct {
	ownAdapter
	free chan struct{}
}

func (a *stuckAdapter) Authorize(context.Context, acquirer.Authorization) (acquirer.Answer, error) {
	<-a.free
	return acquirer.Answer{}, acquirer.ErrNotSent
}

func (*stuckAdapter) Reverse(context.Context, acquirer.Reversal) (acquirer.Answer, error) {
	return acquirer.Answer{Outcome: acquirer.Approved, Code: "00"}, nil
}

func TestAPaymentThatNeverLeftIsKeptOnceItsDeadlineHasExpired(t *testing.T) {
	t.Parallel()
	s, adapter := new(site), &stuckAdapter{free: make(chan struct{})}
	s.start(t, "acquirers: [{name: main, protocol: stuck, timeout: 30s}]", func(options *gridtest.Options) {
		options.Nodes, options.Plugins = 1, func() []plugin.Plugin {
			return []plugin.Plugin{New(WithProtocol("stuck", func(acquirer.Environment) (acquirer.Adapter, error) { return adapter, nil }))}
		}
	})
	o, answered := s.order(t, visa), make(chan reply, 1)
	letGo := sync.OnceFunc(func() { close(adapter.free) })
	defer letGo()
	go func() { answered <- s.call("POST", o.url(""), o.request) }()
	gridtest.Eventually(t, "the payment", func() bool { return strings.Contains(o.get().body, authorizing) })
	s.Advance(time.Minute)
	letGo() // which races the listener
	<-answered
	o.becomes(reversed)
}

func TestUnderFormat1ARefundKeepsItsFieldsAndItsTraceNumber(t *testing.T) {
	t.Parallel()
	s := start(t, "", func(options *gridtest.Options) { options.Nodes, options.Format = 1, 1 })
	repeated, refused := s.order(t, visa).confirmed().on("022", inTurn("96", "94")), s.order(t, visa).confirmed().on("022", testhost.Answering("94"))
	repeated.refund("r", repeated.Amount)
	refused.refund("r", refused.Amount)
	f := repeated.refundsEnd().Refunds[0]
	equal(t, "refunded, with no new field", f.Status == refunded && !f.Repeated && !f.Unverified, true)
	equal(t, "status", refused.marked(refundDeclined).Refunds[0].Status, declined)
	refused.hasSent("022", 1)
}
