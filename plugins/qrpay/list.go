package qrpay

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/paging"
)

var paymentsMap = config.Map{Storage: "disk", Indexes: []config.Index{{Fields: []string{"merchant", "created_at"}, Type: "sorted"}}}

type paymentPage struct {
	Payments []payment `json:"payments"`
	Next     string    `json:"next,omitempty"`
}

// listPayments is how a tenant sees its payments, since it cannot query their map.
func (s *service) listPayments(r *http.Request) (int, any, error) {
	m, err := s.merchant(r.Context(), r.PathValue("id"))
	if err := cmp.Or(err, s.needFormat2("a list of payments")); err != nil {
		return 0, nil, err
	}
	entries, next, err := s.payments.PageDown(r.Context(), "created_at", r.URL.Query().Get("cursor"), pageSize, grid.Field("merchant").Eq(m.ID))
	page := paymentPage{make([]payment, len(entries)), next}
	for i, entry := range entries {
		page.Payments[i] = entry.Value.forShop()
	}
	return http.StatusOK, page, err
}

func paymentsCommand(cli plugin.CLI) *cobra.Command {
	return onMerchant("payments", "List a merchant's payments, newest first", func(command *cobra.Command, path string) error {
		all, err := paging.All(command.Context(), cli, path+"/payments?cursor=", func(p paymentPage) ([]payment, string) { return p.Payments, p.Next })
		if err != nil {
			return err
		}
		table := [][]string{{"ID", "STATUS", "CREATED", "AMOUNT", "CURRENCY", "REFERENCE"}}
		for _, p := range all {
			created := "-"
			if !p.CreatedAt.IsZero() {
				created = p.CreatedAt.Format(time.RFC3339)
			}
			table = append(table, []string{p.ID, p.Status, created, strconv.FormatInt(p.Amount, 10), p.Currency, cmp.Or(p.Reference, "-")})
		}
		return cli.Print(paymentPage{Payments: all}, table)
	})
}
