package cardpay

import (
	"strings"
	"testing"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

func (s *site) withToken(t *testing.T, token string) *order {
	o := s.order(t, "")
	o.Card.Expiry, o.Card.CVV, o.CardToken = "", "", token
	return o
}

func TestASavedCardServesItsMerchantUntilItIsForgotten(t *testing.T) {
	t.Parallel()
	b := newBooks()
	s := b.start(t, "", oneNode)
	first, refused := s.check(t, visa), s.order(t, visa)
	first.SaveCard, refused.SaveCard = true, true
	token := first.authorize().is(t, 201, verified).CardToken
	equal(t, "the token of a repeat", first.authorize().CardToken, token)
	b.answering("authorize", refused, acquirer.Declined, nil)
	equal(t, "the token of a declined card", refused.authorize().is(t, 402, declined).CardToken, "")

	monthly := s.withToken(t, token)
	monthly.Initiator = byMerchant
	equal(t, "card and initiator", monthly.confirmed().get().Card+monthly.get().Initiator, "411111******1111merchant")
	sent := b.of(monthly.ID).asked
	equal(t, "what was sent", sent.Card.Number+sent.Card.Expiry+sent.VerificationCode, visa+"2812")
	equal(t, "its marks", sent.CardOnFile && sent.MerchantInitiated && b.of(first.ID).asked.SavesCard, true)
	equal(t, "the usual initiator", s.withToken(t, token).authorize().Initiator, byCustomer)

	stranger, both := s.withToken(t, token), s.order(t, visa)
	stranger.Merchant, both.CardToken = "M2", token
	stranger.authorize().is(t, 404, "card_token: ")
	both.authorize().is(t, 400, "card_token: ")
	stored := s.call("GET", s.url(0)+"/v1/maps/cardpay.cards/entries", nil).is(t, 200, "").body
	equal(t, "one card, and sealed", strings.Count(stored, "sealed_card") == 1 && !strings.Contains(stored, visa), true)

	url := s.url(0) + tokensPath + "/" + token
	s.call("GET", url, nil).is(t, 200, `"card":"411111******1111"`)
	s.call("DELETE", url, nil).is(t, 204, "")
	s.call("DELETE", url, nil).is(t, 404, "card_token: ")
	s.withToken(t, token).authorize().is(t, 404, "card_token: ")
	monthly.authorize().is(t, 200, confirmed)
	monthly.refund("r", 1).is(t, 202, confirmed)
	monthly.Amount++
	monthly.authorize().is(t, 422, "id_reused")

	old := s.order(t, mastercard)
	old.SaveCard = true
	again := s.withToken(t, old.authorize().CardToken)
	again.Initiator = byMerchant
	again.authorize().is(t, 400, "acquirer old cannot be told")
	again.Initiator = ""
	again.confirmed()
}
