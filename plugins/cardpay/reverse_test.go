package cardpay

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

// inTurn is the rule of a host that gives these codes, and the last one from then on.
func inTurn(codes ...string) func(testhost.Request) {
	var turn atomic.Int64
	return func(r testhost.Request) { r.Answer(codes[min(int(turn.Add(1)), len(codes))-1]) }
}

// lists reports whether an order is among the reversals still owed, and among those for an operator.
func (s *site) lists(t *testing.T, o *order) (in [2]bool) {
	for i, query := range []string{"?status=reversing", "?attention=true"} {
		in[i] = strings.Contains(s.call("GET", s.url(i)+paymentsPath+query, nil).is(t, 200, "payments").body, `"`+o.ID+`"`)
	}
	return in
}

func TestThePromise(t *testing.T) {
	t.Parallel()
	s := start(t, "")

	t.Run("only the unconfirmed payment is reversed, and not early", func(t *testing.T) {
		left, late := s.order(t, visa).authorized(), s.order(t, visa).authorized()
		s.Advance(confirmWithin - 5*time.Minute)
		late.confirm().is(t, 200, confirmed)
		left.get().is(t, 200, authorized)
		left.hasSent("042", 0)
		s.Advance(5 * time.Minute)
		left.confirm().is(t, 409, "payment_revers")
		equal(t, "reason", left.becomes(reversed).History[2].Reason, "not confirmed in time")
		late.confirm().is(t, 200, confirmed)
		s.drain(t)
		left.hasSent("042", 1)
		late.hasSent("042", 0)
	})

	t.Run("a confirm that races the deadline has one outcome", func(t *testing.T) {
		orders := make([]*order, 90)
		together(len(orders), func(i int) reply {
			orders[i] = s.order(t, visa)
			return orders[i].authorize()
		})
		// A third is confirmed before time passes, a third meanwhile, and a third afterwards.
		replies := together(30, func(i int) reply { return orders[i].confirm() })
		first, raced := make(chan struct{}, 30), make(chan []reply)
		go func() {
			raced <- together(30, func(i int) reply {
				defer func() { first <- struct{}{} }()
				return orders[30+i].confirm()
			})
		}()
		<-first
		s.Advance(confirmWithin)
		replies = append(append(replies, <-raced...), together(30, func(i int) reply { return orders[60+i].confirm() })...)
		s.drain(t)
		for i, r := range replies {
			if i < 30 || i < 60 && r.code == 200 {
				r.is(t, 200, confirmed)
				orders[i].get().is(t, 200, confirmed)
				orders[i].hasSent("042", 0)
			} else {
				r.is(t, 409, "payment_revers")
				orders[i].becomes(reversed)
				orders[i].await("042", 1)
			}
		}
	})

	t.Run("a confirm that races a cancel has one outcome", func(t *testing.T) {
		for range 10 {
			o := s.order(t, visa).authorized()
			replies := together(2, func(i int) reply { return []func() reply{o.confirm, o.cancel}[i]() })
			if replies[0].code == 200 {
				replies[1].is(t, 409, "payment_confirmed")
				o.hasSent("042", 0)
			} else {
				replies[1].is(t, 202, reversing)
				o.becomes(reversed)
			}
		}
	})

	t.Run("a payment that finishes between a read and its write stays finished", func(t *testing.T) {
		o, service, reads := s.order(t, visa).authorized(), s.plugins[0].running, 0
		_, err := service.change(t.Context(), o.ID, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
			if reads++; !r.undecided() {
				return errUnchanged
			}
			o.confirm().is(t, 200, confirmed)
			r.startReversal(deadlines, service.now(), "repair")
			return nil
		})
		equal(t, "error", err, nil)
		equal(t, "reads", reads, 2)
		s.drain(t)
		o.get().is(t, 200, confirmed)
		o.hasSent("042", 0)
	})

	t.Run("the node that approved a payment confirms it only as it now stands", func(t *testing.T) {
		cancelled, kept, lapsed := s.order(t, visa), s.order(t, visa), s.order(t, visa)
		post := func(node int, path string, body any) reply {
			return s.call("POST", s.url(node)+paymentsPath+path, body)
		}
		for _, o := range []*order{cancelled, kept, lapsed} {
			post(0, "", o.request).is(t, 201, authorized)
		}
		post(1, "/"+cancelled.ID+"/cancel", nil).is(t, 202, reversing)
		post(0, "/"+cancelled.ID+"/confirm", nil).is(t, 409, "payment_revers")
		post(1, "/"+kept.ID+"/confirm", nil).is(t, 200, confirmed)
		post(1, "/"+kept.ID+"/refunds", transferRequest{ID: "r", Amount: 1}).is(t, 202, confirmed)
		equal(t, "refunds", len(post(0, "/"+kept.ID+"/confirm", nil).is(t, 200, confirmed).Refunds), 1)
		s.Advance(confirmWithin)
		post(0, "/"+lapsed.ID+"/confirm", nil).is(t, 409, "payment_revers")
	})

	t.Run("a reversal is repeated as 0421 until it is done", func(t *testing.T) {
		o := s.order(t, visa).on("042", inTurn("68", "96", "91", "94")).authorized()
		o.cancel()
		equal(t, "attention", o.becomes(reversed).Attention, "")
		o.hasSent("0420", 1)
		o.hasSent("0421", 3)
	})

	t.Run("no such record is repeated until the horizon, and then flagged", func(t *testing.T) {
		o := s.order(t, visa).on("042", testhost.Answering("25")).authorized()
		o.cancel()
		o.await("042", 2)
		s.Advance(horizon - time.Minute)
		o.await("042", len(o.sent("042"))+2)
		o.get().is(t, 200, reversing)
		equal(t, "listed as owed, and for attention", s.lists(t, o), [2]bool{true, false})
		s.Advance(mainTimeout + time.Minute)
		equal(t, "attention", o.becomes(reversed).Attention, reversalUnmatched)
		equal(t, "listed as owed, and for attention", s.lists(t, o), [2]bool{false, true})
	})

	t.Run("a declined reversal waits for an operator", func(t *testing.T) {
		o := s.order(t, visa).on("042", inTurn("05", "00")).authorized()
		o.cancel()
		o.until("flagged", func(p payment) bool { return p.Status == reversing && p.Attention == reversalDeclined })
		listener := s.url(0) + "/v1/listeners/cardpay.pending.main/reverse"
		gridtest.Eventually(t, "the dead letter", func() bool { return strings.Contains(s.call("GET", listener+"/dead", nil).body, o.ID) })
		o.hasSent("042", 1)
		equal(t, "listed as owed, and for attention", s.lists(t, o), [2]bool{true, true})
		s.call("POST", listener+"/retry?all=true", nil).is(t, 200, "")
		equal(t, "attention", o.becomes(reversed).Attention, "")
		equal(t, "listed as owed, and for attention", s.lists(t, o), [2]bool{false, false})
	})

	t.Run("an operator can settle a declined reversal, and no other", func(t *testing.T) {
		owed := s.order(t, visa).on("042", testhost.Answering("96")).authorized()
		owed.do("POST", "/"+owed.ID+"/settle", nil).is(t, 409, "payment_authorized")
		owed.cancel()
		owed.do("POST", "/"+owed.ID+"/settle", nil).is(t, 409, "payment_reversing")
		owed.on("042", testhost.Answering("00")).becomes(reversed)

		o := s.order(t, visa).on("042", testhost.Answering("05")).authorized()
		o.cancel()
		listener := s.url(0) + "/v1/listeners/cardpay.pending.main/reverse"
		gridtest.Eventually(t, "the dead letter", func() bool { return strings.Contains(s.call("GET", listener+"/dead", nil).body, o.ID) })
		for range 2 {
			s.run(t, "settle "+o.ID, true, "settled by hand")
		}
		equal(t, "listed as owed, and for attention", s.lists(t, o), [2]bool{false, false})
		s.call("POST", listener+"/retry?all=true", nil).is(t, 200, "")
		s.drain(t)
		o.hasSent("042", 1)
	})

	t.Run("an approval after the timeout is reversed again", func(t *testing.T) {
		o := s.order(t, mastercard).on("010", testhost.Silent)
		o.authorize().is(t, 504, reversing)
		o.becomes(reversed)
		before := len(o.sent("042"))
		o.sent("010")[0].Answer("00")
		o.await("042", before+1)
		o.confirm().is(t, 409, "payment_revers")
		equal(t, "stages", stages(o.becomes(reversed)), "authorizing reversing reversed reversing reversed")
	})

	t.Run("an approval after a cancel or the deadline is reversed again", func(t *testing.T) {
		for _, overtake := range []func(*order){
			func(o *order) { o.cancel().is(t, 202, reversing) },
			func(*order) { s.Advance(mainTimeout + grace) }, // as for a node that stood still
		} {
			o := s.order(t, visa)
			answer, held := o.hold(s.Node(1))
			overtake(o)
			o.becomes(reversed)
			held.Answer("00")
			answer().is(t, 504, reversing)
			o.becomes(reversed)
			o.hasSent("042", 2)
		}
	})

	t.Run("a dead acquirer slows no other, and gets its reversals when it returns", func(t *testing.T) {
		waiting := s.order(t, mastercard).on("042", testhost.Silent)
		waiting.authorize()
		waiting.cancel().is(t, 202, reversing)
		s.cutHasty(t)
		together(30, func(int) reply {
			o := s.order(t, mastercard)
			return s.call("POST", o.url(""), o.request)
		})[0].is(t, 503, "nothing was sent") // by now the nodes have redialled many times
		other := s.order(t, visa).authorized()
		other.cancel()
		other.becomes(reversed)
		waiting.get().is(t, 200, reversing)

		signOns := len(s.hasty.Received("0800"))
		waiting.on("042", testhost.Answering("00"))
		s.hasty.SetDown(false)
		waiting.becomes(reversed)
		equal(t, "the link signed on again", len(s.hasty.Received("0800")) > signOns, true)
	})

	t.Run("a stuck reversal holds up no other", func(t *testing.T) {
		stuck, next := s.order(t, visa).on("042", testhost.Silent).authorized(), s.order(t, visa).authorized()
		stuck.cancel()
		held := stuck.await("042", 1)[0]
		next.cancel()
		next.becomes(reversed)
		held.Answer("00")
		stuck.becomes(reversed)
	})

	t.Run("a finished payment leaves after its retention, and an open one stays", func(t *testing.T) {
		finished, open := s.order(t, visa).confirmed(), s.order(t, visa).on("042", testhost.Answering("96")).authorized()
		open.cancel()
		s.Advance(retention - time.Hour)
		finished.get().is(t, 200, confirmed)
		s.Advance(time.Hour)
		finished.get().is(t, 404, "not_found")
		open.get().is(t, 200, reversing)
		open.on("042", testhost.Answering("00")).becomes(reversed)
		stored, _, err := s.plugins[0].running.load(t.Context(), open.ID)
		equal(t, "a reversed payment drops its card", err == nil && stored.SealedCard == nil, true)
	})
}

func TestThePromiseHoldsThroughCrashes(t *testing.T) {
	t.Parallel()
	s := start(t, "limits: {merchant: {max: 100, overrides: {LONE: 1}}}")

	t.Run("a payment whose node dies in mid-flight is reversed, and its permit comes back", func(t *testing.T) {
		o, next := s.order(t, visa), s.order(t, visa)
		o.Merchant, next.Merchant = "LONE", "LONE"
		victim := s.Leader("cardpay.payments", o.ID)
		answer, _ := o.hold(victim)
		victim.Kill()
		equal(t, "approved", answer().code == 201, false)
		s.Advance(mainTimeout + grace)
		o.becomes(reversed)
		o.await("042", 1)
		next.confirmed()
		o.authorize().is(t, 200, reversed)
		o.hasSent("010", 1)
		victim.Restart()
	})

	t.Run("a reversal whose node dies is sent again by another", func(t *testing.T) {
		s.Settle()
		o := s.order(t, visa).on("042", testhost.Silent).authorized()
		o.cancel()
		o.await("042", 1)
		o.on("042", testhost.Answering("00"))
		victim := s.Leader("cardpay.payments", o.ID)
		victim.Kill()
		o.becomes(reversed)
		o.await("042", 2)
		victim.Restart()
	})

	t.Run("a node that is cut off tells nobody of an approval", func(t *testing.T) {
		s.Settle()
		o := s.order(t, visa)
		lone := s.Leader("cardpay.payments", o.ID)
		answer, held := o.hold(lone)
		s.Isolate(lone)
		held.Answer("00")
		s.Leader("cardpay.payments", o.ID)
		s.Advance(mainTimeout + grace)
		o.await("042", 1)
		s.Heal()
		equal(t, "code", answer().code, 504)
		o.becomes(reversed)
	})

	for name, code := range map[string]string{"an approval": "00", "an open answer": "09"} {
		t.Run(name+" that a reversal has overtaken is reversed again, though it cannot be recorded at once", func(t *testing.T) {
			s.Settle()
			o := s.order(t, visa)
			lone := s.Leader("cardpay.payments", o.ID)
			answer, held := o.hold(lone)
			o.cancel().is(t, 202, reversing)
			o.becomes(reversed) // by a host that acknowledges what it cannot match
			s.Isolate(lone)
			held.Answer(code)
			equal(t, "code", answer().code, 504)
			s.Heal()
			o.await("042", 2)
			o.becomes(reversed)
		})
	}

	t.Run("an approval whose commit got through unseen starts no reversal", func(t *testing.T) {
		s.Settle()
		service := s.service()
		for _, step := range []func(*order){
			func(o *order) { o.authorized() },
			func(o *order) { o.confirm().is(t, 200, confirmed) },
			func(o *order) { o.cancel(); o.becomes(reversed) },
		} {
			o := s.order(t, visa).authorized()
			r, _, err := service.load(t.Context(), o.ID)
			equal(t, "error", err, nil)
			a := &attempt{service: service, route: service.setup().routes["main"], record: r}
			a.authorization.Payment, err = service.open(&r)
			equal(t, "error", err, nil)
			step(o)
			before := stages(o.get().payment)
			_, err = a.reverseUnrecorded(t.Context(), "", grid.ErrUnknown)
			equal(t, "the outcome is unknown", errors.Is(err, grid.ErrUnknown), true)
			equal(t, "error", service.late.Wait(), nil)
			equal(t, "stages", stages(o.get().payment), before)
		}
	})

	t.Run("all nodes die", func(t *testing.T) {
		kept, left, inFlight := s.order(t, visa).confirmed(), s.order(t, visa).authorized(), s.order(t, visa)
		answer, _ := inFlight.hold(s.Node(2))
		s.Restart(s.Nodes()...)
		answer()
		s.Advance(confirmWithin)
		left.becomes(reversed)
		inFlight.becomes(reversed)
		s.drain(t)
		kept.get().is(t, 200, confirmed)
		kept.hasSent("042", 0)
		left.await("042", 1)
		inFlight.await("042", 1)
	})
}
