package cardpay

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
)

const (
	oldKey = "b2xkLWtleS1vbGQta2V5LW9sZC1rZXktb2xkLWtleQ=="
	newKey = "bmV3LWtleS1uZXcta2V5LW5ldy1rZXktbmV3LWtleQ=="
)

func TestCardKeysRotate(t *testing.T) {
	t.Parallel()
	keys := "card_key: " + oldKey
	s := start(t, "KEYS", withKeys(t, &keys))
	keyOf := func(o *order) string {
		r, _, err := s.plugins[len(s.plugins)-1].running.load(t.Context(), o.ID)
		equal(t, "error", err, nil)
		return r.KeyID
	}
	before := s.order(t, visa).authorized()

	keys = "card_key: " + newKey
	hasty := s.Node(2)
	hasty.Restart()
	s.call("GET", hasty.URL()+"/readyz", nil).is(t, 503, "lacks card key "+keyOf(before))
	s.call("POST", hasty.URL()+paymentsPath, s.order(t, visa).request).is(t, 503, "lacks card key")
	s.call("GET", s.Node(0).URL()+"/readyz", nil).is(t, 200, "")

	keys = "card_key: " + newKey + ", other_card_keys: [" + oldKey + "]"
	s.Restart(s.Nodes()...)
	s.awaitReady(t)
	after := s.order(t, visa).confirmed()
	equal(t, "a new payment has the old key", keyOf(after) == keyOf(before), false)
	before.authorize().is(t, 201, authorized)
	before.cancel()
	before.becomes(reversed)
	equal(t, "the reversal's card", before.sent("042")[0].Fields[2], visa)

	s.Advance(retention + time.Minute)
	before.get().is(t, 404, "not_found")
	keys = "card_key: " + newKey
	hasty.Restart()
	s.awaitReady(t)
}

func TestResealingRetiresAKeyAtOnce(t *testing.T) {
	t.Parallel()
	keys := "card_key: " + oldKey
	s := start(t, "KEYS", oneNode, withKeys(t, &keys))
	restart := func(with string) {
		keys = with
		s.Restart(s.Nodes()...)
		s.awaitReady(t)
	}
	kept, open, cardless := s.order(t, visa).confirmed(), s.order(t, visa).authorized(), s.order(t, visa).authorized()
	cardless.cancel()
	cardless.becomes(reversed)
	expiry, saving := kept.stored().ExpiresAt, s.order(t, visa)
	saving.SaveCard = true
	token := saving.confirmed().get().CardToken

	for _, key := range [][2]string{{oldKey, newKey}, {newKey, strings.Repeat("third-key", 4)}} {
		restart("card_key: " + key[1] + ", other_card_keys: " + key[0])
		s.run(t, "reseal", false, "resealed 5", "keep the old key")
		s.Advance(2 * time.Minute)
		s.run(t, "reseal", true, "resealed 0")
		restart("card_key: " + key[1])
		for o, code := range map[*order]int{kept: 200, open: 201, cardless: 200} {
			equal(t, "a repeat of "+o.ID, o.authorize().code, code)
			other := o.request
			other.Card.Expiry = "2901"
			o.do("POST", "", other).is(t, 422, "id_reused")
		}
	}
	equal(t, "the expiry", kept.stored().ExpiresAt, expiry)
	equal(t, "an open payment's expiry", open.stored().ExpiresAt.IsZero(), true)
	equal(t, "the saved card", s.withToken(t, token).confirmed().sent("010")[0].Fields[2], visa)
	kept.refund("r1", 1).is(t, 202, confirmed)
	equal(t, "the refund's card", kept.await("022", 1)[0].Fields[2], visa)
	s.Advance(confirmWithin)
	equal(t, "the reversal's card", open.await("042", 1)[0].Fields[2], visa)
	s.call("POST", s.url(0)+resealPath+"?cursor=abc.1", nil).is(t, 400, "cursor")
}

func TestARewriteLeavesAnAuthorizationAloneAndLosesNoConfirm(t *testing.T) {
	t.Parallel()
	s := start(t, "", oneNode)
	waiting, racing := s.order(t, visa), s.order(t, visa).authorized()
	answer, held := waiting.hold(s.Node(0))
	seen := []grid.Entry[string, record]{waiting.stored(), racing.stored()}
	racing.confirm().is(t, 200, confirmed)
	count, err := s.service().rewrite(t.Context(), seen, func(*record) error { return nil })
	equal(t, "error", err, nil)
	equal(t, "changed and busy", [2]int64{count.changed.Load(), count.busy.Load()}, [2]int64{1, 1})
	racing.get().is(t, 200, confirmed)
	held.Answer("00")
	answer().is(t, 201, authorized)
}

// notes is a user's plugin, whose map has a name like that of the card keys.
type notes struct{}

func (notes) Name() string               { return "notes" }
func (notes) Stop(context.Context) error { return nil }

func (notes) Start(ctx context.Context, host plugin.Host) error {
	return host.DeclareMap(ctx, "notes.keys", config.Map{Bookkeeping: true})
}

func TestOnlyTheCardKeysAreClosedAlsoWithoutThePlugin(t *testing.T) {
	t.Parallel()
	s := start(t, "", oneNode)
	s.call("GET", s.url(0)+"/v1/maps/cardpay.keys/entries", nil).is(t, 403, "no token reaches it")
	s.SetConfig("{}")
	must.OK(t, s.Node(0).RestartWith(func() []plugin.Plugin { return []plugin.Plugin{notes{}} }))
	s.call("GET", s.url(0)+"/v1/maps/cardpay.keys/entries", nil).is(t, 403, "no token reaches it")
	s.call("GET", s.url(0)+"/v1/maps/notes.keys/entries", nil).is(t, 200, "entries")
}

// withKeys puts what keys holds at each start in the place of the setting KEYS.
func withKeys(t *testing.T, keys *string) func(*gridtest.Options) {
	return func(options *gridtest.Options) {
		text := options.Config
		options.Config, options.Configure = "", func(c *config.Config) {
			parsed, err := config.Parse("grid.yaml", []byte(strings.Replace(text, "KEYS", *keys, 1)))
			equal(t, "error", err, nil)
			c.Plugins = parsed.Plugins
		}
	}
}
