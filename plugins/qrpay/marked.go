package qrpay

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/idempotency"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/paging"
)

// markedPageSize is small, since each mark costs a read of its payment.
const markedPageSize = 100

// A markedPayment needs an operator.
type markedPayment struct {
	payment
	Mark   idempotency.Cause `json:"mark"`
	Detail string            `json:"detail"`
	Since  time.Time         `json:"since"`
}

type markedPage struct {
	Payments []markedPayment `json:"payments"`
	Next     string          `json:"next,omitempty"`
}

type settlement struct {
	Decision string `json:"decision"`
}

func (s *service) listMarked(r *http.Request) (int, any, error) {
	marks, next, err := s.debits.Marks(r.Context(), r.URL.Query().Get("cursor"), markedPageSize)
	page := markedPage{make([]markedPayment, len(marks)), next}
	for i, m := range marks {
		page.Payments[i] = markedPayment{paymentOf(m.Call), m.Cause, m.Detail, m.Since}
	}
	return http.StatusOK, page, err
}

func (s *service) settle(r *http.Request) (int, any, error) {
	var body settlement
	if err := plugin.ReadJSON(r, &body); err != nil {
		return 0, nil, err
	}
	d, err := s.debits.Settle(r.Context(), r.PathValue("id"), idempotency.Decision(strings.ToLower(body.Decision)))
	auditSettlement(r.Context(), d, body.Decision)
	return http.StatusOK, paymentOf(d), err
}

func paymentCommand(cli plugin.CLI) *cobra.Command {
	marked := &cobra.Command{
		Use: "marked", Short: "List the payments that need an operator", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			all, err := paging.All(command.Context(), cli, paymentsPath+"/marked?cursor=", func(p markedPage) ([]markedPayment, string) { return p.Payments, p.Next })
			if err != nil {
				return err
			}
			table := [][]string{{"ID", "STATUS", "MERCHANT", "AMOUNT", "CURRENCY", "MARK", "SINCE", "DETAIL"}}
			for _, p := range all {
				table = append(table, []string{
					p.ID, p.Status, p.Merchant, strconv.FormatInt(p.Amount, 10), p.Currency, string(p.Mark), p.Since.Format(time.RFC3339), p.Detail,
				})
			}
			return cli.Print(markedPage{Payments: all}, table)
		},
	}
	settle := &cobra.Command{
		Use: "settle ID keep|cancel|close", Short: "Decide a marked payment", Args: cobra.ExactArgs(2),
		Long: `Decide a marked payment, and take its marks away.

  keep     its debit stands, so it is paid
  cancel   the payment service is to give its debit back
  close    you have squared it with the service by hand, so a pending one is cancelled without a call`,
		RunE: func(command *cobra.Command, args []string) error {
			var p payment
			if err := cli.Call(command.Context(), http.MethodPost, paymentsPath+"/"+url.PathEscape(args[0])+"/settle", settlement{args[1]}, &p); err != nil {
				return err
			}
			return cli.Print(p, [][]string{{"ID", "STATUS"}, {p.ID, p.Status}})
		},
	}
	group := &cobra.Command{Use: "payment COMMAND", Short: "Find and settle the QR payments that need an operator"}
	group.AddCommand(marked, settle)
	return group
}
