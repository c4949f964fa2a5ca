package cardpay

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/bojanz/currency"
	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/plugin"
)

func (*cardPlugin) Commands(cli plugin.CLI) {
	payments := &cobra.Command{Use: "payment COMMAND", Short: "Look at card payments, and reconcile them"}
	payments.AddCommand(showCommand(cli), listCommand(cli), settleCommand(cli), reconcileCommand(cli), migrationCommand(cli))
	cli.Add(payments)
	cli.AddSimulator(simulateCommand())
}

func showCommand(cli plugin.CLI) *cobra.Command {
	return paymentCommand(cli, "show ID", "Show a payment with its history", http.MethodGet, "")
}

// paymentCommand calls a route of one payment, and prints the payment.
func paymentCommand(cli plugin.CLI, use, short, method, action string) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if !isIdentifier(args[0]) {
				return errNoPayment
			}
			var p payment
			if err := cli.Call(command.Context(), method, paymentsPath+"/"+args[0]+action, nil, &p); err != nil {
				return err
			}
			return cli.Print(p, p.describe())
		},
	}
}

func (p *payment) describe() [][]string {
	table := slices.DeleteFunc([][]string{
		{"id", p.ID}, {"status", p.Status}, {"attention", p.Attention}, {"system", p.System}, {"merchant", p.Merchant},
		{"amount", money(p.Amount, p.Currency)}, {"card", p.Card}, {"acquirer", p.Acquirer}, {"reference", p.Reference},
		{"response code", p.ResponseCode}, {"approval code", p.ApprovalCode}, {"3-D Secure ECI", p.ECI},
	}, func(row []string) bool { return row[1] == "" })
	table = append(table, nil, []string{"STAGE", "SINCE", "TOOK", "REASON"})
	for _, stage := range p.History {
		took := "-"
		if stage.Milliseconds != nil {
			took = (time.Duration(*stage.Milliseconds) * time.Millisecond).String()
		}
		table = append(table, []string{stage.Status, stage.At.Format(toTheMillisecond), took, cmp.Or(stage.Reason, "-")})
	}
	if len(p.Refunds) > 0 {
		table = append(table, nil, []string{"REFUND", "SINCE", "STATUS", "AMOUNT", "REFERENCE"})
	}
	for _, r := range p.Refunds {
		table = append(table, []string{r.ID, r.CreatedAt.Format(toTheMillisecond), r.Status, money(r.Amount, p.Currency), r.Reference})
	}
	return table
}

const toTheMillisecond = "2006-01-02T15:04:05.000Z07:00"

// money writes minor units as major ones: 1250 USD is "12.50 USD".
func money(minor int64, code string) string {
	amount, err := currency.NewAmountFromInt64(minor, code)
	if err != nil {
		return "" // a payment of the old system's has no amount here
	}
	return amount.String()
}

func listCommand(cli plugin.CLI) *cobra.Command {
	var (
		limit     int
		attention bool
		filters   = map[string]*string{}
	)
	command := &cobra.Command{
		Use: "list", Short: "List payments", Args: cobra.NoArgs,
		Example: "  paygrid payment list --status reversing\n  paygrid payment list --attention --limit 0",
		PreRunE: func(command *cobra.Command, _ []string) error {
			for name, value := range filters {
				if *value == "" && command.Flags().Changed(name) {
					return fmt.Errorf("--%s is empty; give it a value, or leave it out to list all", name)
				}
			}
			if limit < 0 {
				return fmt.Errorf("--limit is %d; use 0 for all", limit)
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error {
			query := url.Values{}
			for name, value := range filters {
				if *value != "" {
					query.Set(name, *value)
				}
			}
			if attention {
				query.Set("attention", "true")
			}
			found := []payment{}
			more, err := eachPayment(command, cli, query, limit, func(p payment) { found = append(found, p) })
			if err != nil {
				return err
			}
			if more {
				defer command.PrintErrf("More may match than these %d, which need not be the oldest; narrow the list, or use --limit 0.\n", limit)
			}
			slices.SortFunc(found, func(a, b payment) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
			table := [][]string{{"ID", "STATUS", "CREATED", "MERCHANT", "AMOUNT", "CARD", "ACQUIRER", "ATTENTION"}}
			for _, p := range found {
				table = append(table, []string{
					p.ID, p.Status, p.CreatedAt.Format(time.RFC3339), p.Merchant, money(p.Amount, p.Currency), p.Card, p.Acquirer, cmp.Or(p.Attention, "-"),
				})
			}
			return cli.Print(page{Payments: found}, table)
		},
	}
	flags := command.Flags()
	for name, usage := range map[string]string{
		"status": "only payments with this `status`", "system": "only those of this calling `system`",
		"merchant": "only those of this `merchant`", "acquirer": "only those sent to this `acquirer`",
		"reference": "only the one that has this retrieval `reference`, or a refund with it",
		"from":      "only those created at or after this `time`, such as 2026-12-25T00:00:00Z",
		"until":     "only those created before this `time`",
	} {
		filters[name] = flags.String(name, "", usage)
	}
	flags.BoolVar(&attention, "attention", false, "only those that need an operator")
	flags.IntVar(&limit, "limit", 100, "the most payments to list, a `number`; 0 is all")
	return command
}

// eachPayment visits up to limit payments that pass the query, or all of them for 0, and reports
// whether it stopped short.
func eachPayment(command *cobra.Command, cli plugin.CLI, query url.Values, limit int, visit func(payment)) (more bool, err error) {
	for seen := 0; limit == 0 || seen < limit; {
		size := maxPage
		if limit > 0 {
			size = min(size, limit-seen)
		}
		query.Set("limit", strconv.Itoa(size))
		var answer page
		if err := cli.Call(command.Context(), http.MethodGet, paymentsPath+"?"+query.Encode(), nil, &answer); err != nil {
			return false, err
		}
		for _, p := range answer.Payments {
			visit(p)
		}
		if answer.Next == "" {
			return false, nil
		}
		seen += len(answer.Payments)
		query.Set("cursor", answer.Next)
	}
	return true, nil
}
