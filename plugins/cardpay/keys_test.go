package cardpay

import (
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
)

const (
	oldKey = "b2xkLWtleS1vbGQta2V5LW9sZC1rZXktb2xkLWtleQ=="
	newKey = "bmV3LWtleS1uZXcta2V5LW5ldy1rZXktbmV3LWtleQ=="
)

func TestCardKeysRotate(t *testing.T) {
	t.Parallel()
	keys := "card_key: " + oldKey
	s := start(t, "KEYS", func(options *gridtest.Options) {
		text := options.Config
		options.Config, options.Configure = "", func(c *config.Config) {
			parsed, err := config.Parse("grid.yaml", []byte(strings.Replace(text, "KEYS", keys, 1)))
			equal(t, "error", err, nil)
			c.Plugins = parsed.Plugins
		}
	})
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
