package cardpay

import (
	"fmt"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

// withBudget gives a node, at each start, the memory budget that size then holds.
func withBudget(size *config.Size) func(*gridtest.Options) {
	return func(options *gridtest.Options) {
		configure := options.Configure
		options.Configure = func(c *config.Config) {
			if configure != nil {
				configure(c)
			}
			c.Node.MemoryBudget = *size
		}
	}
}

func TestAFullNodeFinishesItsPaymentsAfterItsLeasesHaveRunOut(t *testing.T) {
	t.Parallel()
	var budget config.Size
	s := &site{main: newBank(t)}
	s.start(t, fmt.Sprintf("confirm_within: 1h, acquirers: [{name: main, address: %q, single_link: true}]", s.main.Address), oneNode, withBudget(&budget))
	paid, open, left := s.order(t, visa).confirmed(), s.order(t, visa).authorized(), s.order(t, visa).authorized()
	refused := s.order(t, visa).on("042", testhost.Answering("05")).authorized()

	budget = 1
	s.Node(0).Kill()
	s.Advance(5 * time.Minute)
	s.Restart(s.Nodes()...)
	s.awaitReady(t)
	s.order(t, visa).authorize().is(t, 507, "full")

	paid.authorize().is(t, 200, confirmed)
	open.confirm().is(t, 200, confirmed)
	paid.refund("r1", 1).is(t, 202, confirmed)
	paid.refundsEnd()
	s.Advance(time.Hour)
	left.becomes(reversed)
	refused.until("marked", func(p payment) bool { return p.Attention == reversalDeclined })
	equal(t, "the marked", s.found(t, "attention=true"), refused.ID)
}

func TestResealingWaitsForRoom(t *testing.T) {
	t.Parallel()
	var budget config.Size
	keys := "card_key: " + oldKey
	s := start(t, "KEYS", oneNode, withKeys(t, &keys), withBudget(&budget))
	restart := func(with config.Size) {
		budget = with
		s.Restart(s.Nodes()...)
		s.awaitReady(t)
	}
	o := s.order(t, visa).confirmed()
	keys = "card_key: " + newKey + ", other_card_keys: " + oldKey
	restart(0)
	s.Advance(2 * time.Minute)
	before := o.stored().Version

	restart(1)
	s.run(t, "reseal", false, "short of disk")
	equal(t, "the version", o.stored().Version, before)
	restart(0)
	s.run(t, "reseal", true, "resealed 1")
}
