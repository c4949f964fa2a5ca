package cardpay

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

const week = 7 * 24 * time.Hour

func TestAHold(t *testing.T) {
	t.Parallel()
	b := newBooks()
	s := b.start(t, "", oneNode)

	t.Run("is captured in parts, and the rest is released", func(t *testing.T) {
		o := s.manual(t).held()
		equal(t, "it starts empty", strings.Contains(o.confirm().is(t, 200, held).body, `"captured_amount":0,"captures":[]`), true)
		o.refund("r", 1).is(t, 409, "refund_too_large")
		o.capture("a", 10_001, false).is(t, 409, "capture_too_large")
		o.capture("a", 0, false).is(t, 400, "amount: ")
		o.capture("a", 3000, false).is(t, 202, held)
		o.capture("a", 3000, false).is(t, 202, held)
		o.capture("a", 3000, true).is(t, 422, "id_reused")
		o.refund("r", 1000).is(t, 202, held)
		o.do("POST", "/"+o.ID+"/captures", `{"id":"b","amount":2000}`).is(t, 202, confirmed)
		o.capture("c", 1, true).is(t, 409, "payment_confirmed")
		o.cancel().is(t, 409, "payment_confirmed")
		o.refund("r2", 4001).is(t, 409, "refund_too_large")
		o.refund("r2", 4000).is(t, 202, confirmed)
		p := b.agrees(o, confirmed, 5000, 5000, 5000)
		equal(t, "the release", fmt.Sprint(p.Reversal.Status, p.Reversal.Amount, p.Reversal.Attempts, p.Reversal.LastAnswer), "reversed5000 1approved")
		equal(t, "the card is dropped", o.stored().Value.SealedCard == nil, true)
		s.run(t, "list --reference "+p.Captures[1].Reference, true, o.ID)
		s.run(t, "show "+o.ID, true, "captured 5000 JPY", "reversal reversed 5000 JPY\nits attempts 1", "\nCAPTURE ")
	})

	t.Run("that is captured whole needs no confirm and no release", func(t *testing.T) {
		o := s.manual(t).authorized()
		o.capture("a", 10_000, false).is(t, 202, confirmed)
		p := b.agrees(o, confirmed, 10_000, 10_000, 0)
		equal(t, "stages and release", stages(p)+p.Reversal.Status, "authorizing authorized held confirmed")
	})

	t.Run("is voided by a cancel, but for what is captured", func(t *testing.T) {
		whole, part := s.manual(t).held(), s.manual(t).authorized()
		whole.cancel().is(t, 202, reversing)
		whole.capture("a", 1, true).is(t, 409, "payment_revers")
		part.capture("a", 400, false).is(t, 202, held)
		part.cancel().is(t, 202, confirmed)
		part.cancel().is(t, 202, confirmed)
		b.agrees(whole, reversed, 0, 0, 0)
		b.agrees(part, confirmed, 400, 400, 0)
	})

	t.Run("waits with its release and its refunds until the capture is answered", func(t *testing.T) {
		o := s.manual(t).held()
		b.answering("capture", o, acquirer.Undecided, acquirer.ErrNotSent)
		o.capture("a", 6000, true).is(t, 202, confirmed)
		o.refund("r", 100).is(t, 202, confirmed)
		b.answering("capture", o, acquirer.Undecided, errLostAnswer)
		o.until("unanswered", func(p payment) bool { return p.Captures[0].Unanswered })
		equal(t, "released or refunded", b.of(o.ID).stays+total(b.of(o.ID).refunds), 10_000)
		b.answering("capture", o, acquirer.Approved, nil)
		b.agrees(o, confirmed, 6000, 6000, 100)
	})

	t.Run("keeps the amount of a declined capture for an operator", func(t *testing.T) {
		o := s.manual(t).held()
		o.capture("a", 1000, false)
		o.until("captured", func(p payment) bool { return p.Captures[0].Status == captured })
		b.answering("capture", o, acquirer.Undecided, acquirer.ErrNotSent)
		o.capture("b", 6000, true)
		o.refund("r", 2000).is(t, 202, confirmed)
		o.refund("small", 500).is(t, 202, confirmed)
		b.answering("capture", o, acquirer.Declined, nil)
		p := o.until("released", func(p payment) bool { return p.Reversal.Status == reversed })
		equal(t, "mark and refund", p.Attention+" "+p.Refunds[0].Status, "capture_declined refunding")
		equal(t, "what stays", b.of(o.ID).stays, 7000)
		equal(t, "what was settled", o.settle().is(t, 200, confirmed).Settlements[0].Attention, captureDeclined)
		p = b.agrees(o, confirmed, 1000, 1000, 500)
		equal(t, "mark and refund", p.Attention+" "+p.Refunds[0].Status, "refund_declined declined")
		s.run(t, "settle "+o.ID+" --capture b", false, "released since")
	})

	t.Run("whose only capture is declined ends as the operator says", func(t *testing.T) {
		for flags, status := range map[string]string{"": confirmed, " --declined": reversed} {
			o := s.manual(t).held()
			b.answering("capture", o, acquirer.Declined, nil)
			o.capture("a", 10_000, true)
			o.marked(captureDeclined)
			s.run(t, "settle "+o.ID+" --capture a"+flags, true, "settled capture a")
			p := o.until("finished", func(p payment) bool { return p.finished() })
			equal(t, "status and mark", p.Status+p.Attention, status)
			equal(t, "it is released", b.of(o.ID).stays == 0, status == reversed)
		}
	})

	t.Run("lowers its release when a capture is paid late", func(t *testing.T) {
		o := s.manual(t).held()
		o.capture("a", 1000, false)
		o.until("captured", func(p payment) bool { return p.Captures[0].Status == captured })
		b.answering("capture", o, acquirer.Declined, nil)
		o.capture("b", 6000, false)
		o.marked(captureDeclined)
		o.settle().is(t, 200, held)
		b.answering("release", o, acquirer.Undecided, acquirer.ErrNotSent)
		equal(t, "the release", o.cancel().Reversal.Amount, 9000)
		late := deadline{Payment: o.ID, Reference: o.get().Reference, Capture: "b"}
		must.OK(t, s.service().noteAnswer(t.Context(), late, acquirer.Answer{Outcome: acquirer.Approved, Code: "00"}, false))
		b.answering("release", o, acquirer.Declined, nil)
		p := o.until("refused", func(p payment) bool { return p.Reversal.LastAnswer == declined })
		equal(t, "release and mark", fmt.Sprint(p.Reversal.Amount, p.Attention), "3000capture_paid_late")
		equal(t, "the next mark", o.settle().Attention, reversalDeclined)
	})

	t.Run("whose release is declined is marked", func(t *testing.T) {
		o := s.manual(t).held()
		b.answering("release", o, acquirer.Declined, nil)
		o.capture("a", 1, true)
		v := o.marked(reversalDeclined).Reversal
		equal(t, "the release", v.Status+v.LastAnswer+v.ResponseCode, "reversingdeclined05")
		equal(t, "the release", o.settle().is(t, 200, confirmed).Reversal.Status, reversed)
	})

	t.Run("is refused where it cannot be served", func(t *testing.T) {
		s.order(t, visa).confirmed().capture("a", 1, true).is(t, 409, "not_manual")
		o := s.order(t, mastercard)
		o.Capture = "MANUAL"
		o.authorize().is(t, 400, "acquirer old cannot hold")
		o.Capture = "automatic"
		o.confirmed()
	})
}

func TestAHoldEndsAtItsDeadline(t *testing.T) {
	t.Parallel()
	b := newBooks()
	s := b.start(t, "", oneNode)
	unconfirmed, idle, partly, brief := s.manual(t).authorized(), s.manual(t).held(), s.manual(t).held(), s.manual(t)
	brief.CaptureWithin = "1d"
	brief.held()
	s.Advance(week - time.Hour)
	b.agrees(unconfirmed, reversed, 0, 0, 0)
	b.agrees(brief, reversed, 0, 0, 0)
	partly.capture("a", 2500, false).is(t, 202, held)

	// The log decides, not the listener.
	s.call("POST", s.url(0)+"/v1/listeners/cardpay.pending.main/reverse/pause", nil).is(t, 204, "")
	s.Advance(2 * time.Hour)
	idle.becomes(reversing)
	equal(t, "the release", partly.becomes(confirmed).Reversal, reversal{Status: reversing, Amount: 7500})
	equal(t, "the stored status", idle.stored().Value.Status, held)
	idle.capture("a", 1, true).is(t, 409, "payment_reversing")
	idle.confirm().is(t, 409, "payment_reversing")
	partly.capture("b", 1, false).is(t, 409, "payment_confirmed")
	s.call("POST", s.url(0)+"/v1/listeners/cardpay.pending.main/reverse/resume", nil).is(t, 204, "")
	b.agrees(idle, reversed, 0, 0, 0)
	b.agrees(partly, confirmed, 2500, 2500, 0)
}

func TestCapturesReachClearingAndReconcile(t *testing.T) {
	t.Parallel()
	b, house := newBooks(), newClearingHouse(t)
	s := b.start(t, fmt.Sprintf("clearing: {webhook: %q}", house.URL), oneNode)
	tomorrow := time.Now().UTC().Truncate(24 * time.Hour).Add(24 * time.Hour)
	s.Advance(time.Until(tomorrow) + time.Hour)
	o := s.manual(t)
	o.Metadata = map[string]string{"order": "A-17"}
	o.held().capture("a", 1000, false)
	o.capture("b", 2000, true)
	p := b.agrees(o, confirmed, 3000, 3000, 0)
	o.refund("r", 5)
	house.awaits(o, "capture captured 9000", "capture captured 8000", "refund refunded 9995")
	house.mu.Lock()
	first := house.entries[0]
	house.mu.Unlock()
	equal(t, "the first entry", first.CaptureID+first.Metadata["order"], "aA-17")

	file, back := filepath.Join(t.TempDir(), "statement.csv"), o.refundsEnd().Refunds[0].Reference
	for lines, want := range map[string]string{
		"A,1000,captured\nB,2000,captured":                  "differences 0",
		"P,2000,captured\nP,1000,captured\nP,7000,reversed": "differences 0",
		"P,3000,captured":                                   "differences 0",
		"P,10000,captured":                                  "wrongly_charged",
		"A,1000,captured\nP,3000,captured":                  "wrongly_charged",
		"A,1000,captured":                                   "not_in_statement",
		"A,1000,captured\nB,2001,captured":                  " amount ",
		"P,3000,captured\nP,10000,reversed":                 " amount ",
	} {
		lines = strings.NewReplacer("A", p.Captures[0].Reference, "B", p.Captures[1].Reference, "P", p.Reference).Replace(lines)
		must.OK(t, os.WriteFile(file, []byte("reference,amount,status\n"+lines+"\n"+back+",5,refund\n"), 0o600))
		s.run(t, "reconcile "+file+" --day "+tomorrow.Format(time.DateOnly), want == "differences 0", want)
	}
}

func TestACaptureThatARestoreLostIsNeitherRepeatedNorReleased(t *testing.T) {
	t.Parallel()
	b := newBooks()
	lost := b.start(t, "card_key: "+oldKey, oneNode)
	o, forgotten := lost.manual(t).held(), lost.manual(t).held()
	backup := lost.backUp(t)
	reference := o.capture("a", 4000, false).Captures[0].Reference
	o.until("captured", func(p payment) bool { return p.Captures[0].Status == captured })
	lost.Node(0).Kill()

	o.site = b.start(t, "card_key: "+oldKey, oneNode)
	o.site.Advance(week + time.Hour)
	o.site.call("POST", o.site.url(0)+"/v1/cluster/restore", backup).is(t, 200, "")
	o.cancel().is(t, 409, captureHeld)
	o.capture("a", 4000, false).is(t, 409, captureHeld)
	forgotten.site = o.site
	forgotten.capture("a", 1, true).is(t, 409, captureHeld)
	o.do("POST", "/"+o.ID+"/replay-capture", lostCapture{captureRequest{"a", 4000, new(false)}, reference}).is(t, 200, held)
	o.capture("a", 4000, false).is(t, 202, held)
	o.site.resume(t)
	b.agrees(o, confirmed, 4000, 4000, 0)
	equal(t, "the mark of a hold that nobody checked", b.agrees(forgotten, reversed, 0, 0, 0).Attention, captureHeld)
}
