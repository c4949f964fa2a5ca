package cardpay

import (
	"fmt"
	"testing"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func TestADeclinedReleaseIsAtRiskWithOnlyTheRestOfItsHold(t *testing.T) {
	t.Parallel()
	s := start(t, "", oneNode)
	o := s.order(t, visa)
	o.Capture = manual
	s.main.On("042", testhost.Answering("05"))
	o.authorized().do("POST", "/"+o.ID+"/captures", `{"id":"c1","amount":300}`).is(t, 202, confirmed)
	o.marked(reversalDeclined)

	var sums summary
	s.decode(t, summaryPath, &sums)
	equal(t, "owed, at risk and marked", fmt.Sprint(sums.Owed, sums.AtRisk, sums.Marked), "[{JPY 1 700}] [{JPY 1 700}] []")
	var page workPage
	s.decode(t, workPath+"?at_risk=true", &page)
	equal(t, "items", len(page.Work), 1)
	equal(t, "the stake", fmt.Sprint(page.Work[0].AtStake, " ", page.Work[0].SettleEnds), "700 reversal")

	o.settle().is(t, 200, confirmed)
	s.decode(t, summaryPath, &sums)
	equal(t, "what is left", len(sums.Owed)+len(sums.Findings), 0)
}

func TestAReleaseThatIsNotSentIsAtRiskBeforeItIsMarked(t *testing.T) {
	t.Parallel()
	b := newBooks()
	s := b.start(t, "", oneNode)
	o := s.manual(t).held()
	b.answering("release", o, acquirer.Undecided, acquirer.ErrNotSent)
	o.capture("a", 3000, true)
	equal(t, "the mark", o.until("unsent", func(p payment) bool { return p.Reversal.LastAnswer == unsent }).Attention, "")

	var sums summary
	s.decode(t, summaryPath, &sums)
	equal(t, "owed and at risk", fmt.Sprint(sums.Owed, sums.AtRisk), "[{JPY 1 7000}] [{JPY 1 7000}]")

	b.answering("release", o, acquirer.Approved, nil)
	b.agrees(o, confirmed, 3000, 3000, 0)
	s.decode(t, summaryPath, &sums)
	equal(t, "what is left", len(sums.Owed)+len(sums.Findings), 0)
}
