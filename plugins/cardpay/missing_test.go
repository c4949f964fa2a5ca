package cardpay

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func TestARestartWithoutAnOwedAcquirerIsReported(t *testing.T) {
	t.Parallel()
	s := &site{main: newBank(t), hasty: newBank(t)}
	with := func(more string) string {
		return fmt.Sprintf(`confirm_within: 1h, acquirers: [{name: other, address: %q, timeout: 5m, prefixes: ["55"]}, %s]`, s.hasty.Address, more)
	}
	main := fmt.Sprintf("{name: main, address: %q, timeout: 5m}", s.main.Address)
	s.start(t, with(main+`, {name: idle, protocol: simulated, prefixes: ["6"]}`), func(options *gridtest.Options) { options.Nodes = 2 })
	open, other, paid := s.order(t, visa).authorized(), s.order(t, mastercard).authorized(), s.order(t, visa).confirmed()
	s.main.On("022", testhost.Silent)
	paid.refund("r1", 1).is(t, 202, confirmed)
	s.main.Await("022", 1)
	shows := func(path, text string) bool { return strings.Contains(s.call("GET", s.url(1)+path, nil).body, text) }
	restart := func(node int) {
		s.Node(node).Restart()
		s.awaitReady(t)
	}

	s.SetConfig(section(with("")))
	restart(0)
	gridtest.Eventually(t, "a look that finds the acquirer on the other node", func() bool {
		missing, err := s.service().findMissing(t.Context(), nil)
		return err == nil && len(missing) == 0
	})

	restart(1)
	s.counts(t, `missing_acquirer_failing_seconds{acquirer="main"}`)
	gridtest.Eventually(t, "the summary's finding", func() bool { return shows(summaryPath, "Acquirer main is owed 2 messages") })
	equal(t, "one that is owed nothing is reported", shows("/metrics", `acquirer="idle"`), false)
	s.Advance(time.Hour)
	other.await("042", 1)
	other.becomes(reversed)
	open.hasSent("042", 0)
	gridtest.Eventually(t, "the doctor's finding", func() bool {
		return shows("/v1/cluster/doctor", "cardpay_missing_acquirer acquirer=main") && shows("/v1/cluster/doctor", "drain: true")
	})

	s.main.On("022", testhost.Answering("00"))
	s.reload(t, with(main))
	open.becomes(reversed)
	paid.until("refunded", func(p payment) bool { return p.finished() })
	gridtest.Eventually(t, "the end of the report", func() bool { return !shows("/metrics", `missing_acquirer_failing_seconds{`) })
}
