//go:build integration

package cardpay

import (
	"fmt"
	"testing"

	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func TestIntegrationHoldsAndCardChecksWorkAgainstAHostBuiltOnJ8583(t *testing.T) {
	host := testhost.StartJ8583(t, "internal/iso/testdata/j8583", "bcd")["bcd"]
	s := new(site)
	s.start(t, fmt.Sprintf(`confirm_within: 1h, acquirers: [{name: java, address: %q, encoding: bcd, timeout: 1m}]`, host.Address))
	s.agreesWithLedger(t, host.URL, s.holdVoidAndCheck(t, visa))
}
