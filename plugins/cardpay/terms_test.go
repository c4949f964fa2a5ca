package cardpay

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

func (s *site) check(t *testing.T, card string) *order {
	o := s.order(t, card)
	o.Amount, o.Verify = 0, true
	return o
}

func TestAPaymentsTerms(t *testing.T) {
	t.Parallel()
	b := newBooks()
	s := b.start(t, "", oneNode)

	t.Run("are checked before anything is sent", func(t *testing.T) {
		many := map[string]string{}
		for i := range maxMetadata + 1 {
			many[fmt.Sprint(i)] = ""
		}
		for want, bad := range map[string]ownTerms{
			"capture: ":                    {Capture: "later"},
			"initiator: ":                  {Initiator: "bank"},
			"capture_within: needs":        {CaptureWithin: "1d"},
			"capture_within: must":         {Capture: manual, CaptureWithin: "0s"},
			"confirm_within: must":         {ConfirmWithin: "soon"},
			"at most 24h":                  {ConfirmWithin: "25h"},
			"amount: must be 0":            {Verify: true},
			"verify: ":                     {Verify: true, Capture: manual},
			"at most 20 keys":              {Metadata: many},
			"a key must":                   {Metadata: map[string]string{"a=b": "c"}},
			"a value must":                 {Metadata: map[string]string{"a": "\x1b[2J"}},
			"metadata: must not hold the ": {Metadata: map[string]string{"note": "4111-1111-1111-1111"}},
		} {
			o := s.order(t, visa)
			o.ownTerms = bad
			o.authorize().is(t, 400, want)
			o.get().is(t, 404, "not_found")
			equal(t, "what was sent", b.of(o.ID).asked.ID, "")
		}
		for _, value := range []string{"null", "1"} {
			s.order(t, visa).do("POST", "", `{"metadata":{"a":`+value+`}}`).is(t, 400, `"metadata: expected text`)
		}
	})

	t.Run("find it by its metadata, and tell a repeat from a reuse", func(t *testing.T) {
		o, other := s.order(t, visa), s.order(t, visa)
		o.Metadata, other.Metadata = map[string]string{"order": "A-17", "店": "=渋谷"}, map[string]string{"order": "A-18", "店": "=渋谷"}
		other.confirmed()
		equal(t, "the value", o.authorized().authorize().is(t, 201, authorized).Metadata["店"], "=渋谷")
		s.run(t, "list --metadata 店==渋谷", true, o.ID, other.ID)
		equal(t, "lines", strings.Count(s.run(t, "list --metadata 店==渋谷 --metadata order=A-17", true, o.ID), "\n"), 2)
		s.run(t, "list --metadata order", false, "order=A-17")
		s.run(t, "export --metadata order=A-18", true, fmt.Sprintf(`,%d,"{""order"":""A-18""`, other.Amount))
		o.Metadata["order"] = "B"
		o.authorize().is(t, 422, "id_reused")
	})

	t.Run("check a card, and never reverse it", func(t *testing.T) {
		good, bad, silent := s.check(t, visa), s.check(t, visa), s.check(t, visa)
		good.authorize().is(t, 201, verified)
		good.authorize().is(t, 201, verified)
		good.confirm().is(t, 409, "payment_verified")
		good.refund("r", 1).is(t, 409, "payment_verified")
		equal(t, "the card is dropped", good.stored().Value.SealedCard == nil, true)
		b.answering("authorize", bad, acquirer.Declined, nil)
		bad.authorize().is(t, 402, declined)
		b.answering("authorize", silent, acquirer.Undecided, errLostAnswer)
		equal(t, "reason", silent.authorize().is(t, 402, declined).History[1].Reason, "the acquirer did not answer")
		s.drain(t)
		equal(t, "stages", stages(silent.get().payment), "authorizing declined")
		s.check(t, mastercard).authorize().is(t, 400, "acquirer old cannot check")
	})

	t.Run("set its own deadline", func(t *testing.T) {
		early, usual, late := s.order(t, visa), s.order(t, visa).authorized(), s.order(t, visa)
		early.ConfirmWithin, late.ConfirmWithin = "10m", "1d"
		early.authorized()
		late.authorized()
		s.Advance(30 * time.Minute)
		v := early.becomes(reversed).Reversal
		equal(t, "the reversal", fmt.Sprint(v.Status, v.Amount == early.Amount, v.Attempts, v.ResponseCode), "reversedtrue 100")
		usual.get().is(t, 200, authorized)
		s.Advance(23 * time.Hour)
		usual.becomes(reversed)
		late.confirm().is(t, 200, confirmed)
	})
}

func TestTermsWaitForTheSecondClusterFormat(t *testing.T) {
	t.Parallel()
	s := newBooks().start(t, "", func(options *gridtest.Options) { options.Nodes, options.Format = 1, 1 })
	s.manual(t).authorize().is(t, 409, "capture needs cluster format 2")
	o := s.order(t, visa).authorized()
	o.cancel()
	equal(t, "the reversal", o.becomes(reversed).Reversal, reversal{})
}
