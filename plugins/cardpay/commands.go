package cardpay

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bojanz/currency"
	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/plugin"
)

func (*cardPlugin) Commands(cli plugin.CLI) {
	payments := &cobra.Command{Use: "payment COMMAND", Short: "Look at card payments, and reconcile them"}
	payments.AddCommand(showCommand(cli), listCommand(cli), exportCommand(cli), settleCommand(cli), reconcileCommand(cli), resealCommand(cli), acquirersCommand(cli), migrationCommand(cli))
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
	v := p.Reversal
	table := slices.DeleteFunc([][]string{
		{"id", p.ID}, {"status", p.Status}, {"attention", p.Attention}, {"system", p.System}, {"merchant", p.Merchant},
		{"amount", money(p.Amount, p.Currency)}, {"card", p.Card}, {"acquirer", p.Acquirer}, {"reference", p.Reference},
		{"response code", p.ResponseCode}, {"approval code", p.ApprovalCode}, {"3-D Secure ECI", p.ECI},
		{"initiator", p.Initiator}, {"card token", p.CardToken}, {"captured", nameIf(money(p.charged(), p.Currency), p.manual())},
		{"capture before", nameIf(p.CaptureBefore.Format(toTheMillisecond), p.Status == held)},
		{"reversal", nameIf(v.Status+" "+money(v.Amount, p.Currency), v.Status != "")}, {"its attempts", nameIf(strconv.Itoa(v.Attempts), v.Status != "")},
		{"its last answer", strings.TrimSpace(v.LastAnswer + " " + v.ResponseCode)},
	}, func(row []string) bool { return row[1] == "" })
	for _, pair := range p.pairs() {
		table = append(table, []string{"metadata", pair})
	}
	for _, s := range p.Settlements {
		table = append(table, []string{"settled", cmp.Or(s.Transfer, s.Attention) + " at " + s.At.Format(toTheMillisecond) + nameIf(" by "+s.By, s.By != "")})
	}
	table = append(table, nil, []string{"STAGE", "SINCE", "TOOK", "REASON", "BY"})
	for _, stage := range p.History {
		took := "-"
		if stage.Milliseconds != nil {
			took = (time.Duration(*stage.Milliseconds) * time.Millisecond).String()
		}
		table = append(table, []string{stage.Status, stage.At.Format(toTheMillisecond), took, cmp.Or(stage.Reason, "-"), cmp.Or(stage.By, "-")})
	}
	for _, k := range kinds {
		if len(*k.of(p)) > 0 {
			table = append(table, nil, []string{strings.ToUpper(k.name), "SINCE", "STATUS", "AMOUNT", "REFERENCE", "BY"})
		}
		for _, f := range *k.of(p) {
			table = append(table, []string{f.ID, f.CreatedAt.Format(toTheMillisecond), f.Status, money(f.Amount, p.Currency), f.Reference, cmp.Or(f.By, "-")})
		}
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
	var query url.Values
	command := &cobra.Command{
		Use: "list", Short: "Find payments, newest first", Args: cobra.NoArgs,
		Example: "  paygrid payment list --amount 1200 --last4 1111\n  paygrid payment list --status reversing\n  paygrid payment list --attention --limit 0",
	}
	filters := addFilters(command)
	limit := command.Flags().Int("limit", 100, "the most payments to list, a `number`; 0 is all")
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		if *limit < 0 {
			return fmt.Errorf("--limit is %d; use 0 for all", *limit)
		}
		query, err = filters()
		return err
	}
	command.RunE = func(command *cobra.Command, _ []string) error {
		found := []payment{}
		more, err := eachPayment(command, cli, query, *limit, func(p payment) error {
			found = append(found, p)
			return nil
		})
		if err != nil {
			return err
		}
		if more {
			which := ""
			if isDigits(query.Get("cursor"), 1, 20) { // cluster format 1 has no order
				which = ", which need not be the newest"
			}
			defer command.PrintErrf("More may match than these %d%s; narrow the list, or use --limit 0.\n", *limit, which)
		}
		slices.SortStableFunc(found, func(a, b payment) int { return b.CreatedAt.Compare(a.CreatedAt) })
		table := [][]string{{"ID", "STATUS", "CREATED", "MERCHANT", "AMOUNT", "CARD", "ACQUIRER", "ATTENTION"}}
		for _, p := range found {
			table = append(table, []string{
				p.ID, p.Status, p.CreatedAt.Format(time.RFC3339), p.Merchant, money(p.Amount, p.Currency), p.Card, p.Acquirer, cmp.Or(p.Attention, "-"),
			})
		}
		return cli.Print(page{Payments: found}, table)
	}
	return command
}
