//go:build integration

package cardpay

import (
	"strings"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/simulator"
	"github.com/paygrid/paygrid/plugins/internal/sqltest"
	"github.com/paygrid/paygrid/plugins/sqlsink"
)

func TestIntegrationTheClearingFeedFillsTheManualsTable(t *testing.T) {
	t.Parallel()
	db, s := sqltest.Postgres(t), new(site)
	s.start(t, "", func(options *gridtest.Options) {
		options.Config = strings.NewReplacer("${DATABASE_URL}", db.URL, "clearing: {", "confirm_within: 1h\n    clearing: {").Replace(examples(t, "card-payments.md", "yaml")[1])
		options.Plugins = func() []plugin.Plugin { return []plugin.Plugin{New(), sqlsink.New()} }
	})
	kept, cancelled := s.order(t, visa).confirmed(), s.order(t, visa).authorized()
	kept.refund("r1", 200)
	cancelled.cancel()
	s.order(t, simulator.DeclinedCard).authorize()
	kept.refundsEnd()
	cancelled.becomes(reversed)

	// The table comes late, so the entries have to outlast failed writes and a crash.
	s.Restart(s.Nodes()...)
	_, err := db.Exec(examples(t, "card-payments.md", "sql")[0])
	equal(t, "error", err, nil)
	var rows string
	gridtest.Eventually(t, "the rows", func() bool {
		return db.QueryRow(`SELECT string_agg(concat_ws(' ', payment, kind, status, amount, currency), ', ' ORDER BY payment, kind)
			FROM clearing HAVING count(*) >= 4`).Scan(&rows) == nil
	})
	equal(t, "rows", rows, "order-1 payment confirmed 1000 JPY, order-1 refund refunded 200 JPY, order-2 payment reversed 2000 JPY, order-3 payment declined 3000 JPY")
}
