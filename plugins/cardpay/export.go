package cardpay

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/plugin"
)

var exportColumns = []string{
	"id", "created_at", "status", "system", "merchant", "amount", "refunded", "currency", "card",
	"acquirer", "reference", "response_code", "approval_code", "attention", "captured", "metadata",
}

// formula finds where a spreadsheet would start one. Some split a line at semicolons or tabs, and
// then heed no quotes.
var formula = regexp.MustCompile(`(^|[;\t\r\n])([ "]*[-+=@＝＋－＠])`)

func exportCommand(cli plugin.CLI) *cobra.Command {
	var query url.Values
	command := &cobra.Command{
		Use: "export", Short: "Write payments to standard output, as CSV or JSON Lines", Args: cobra.NoArgs,
		Example: "  paygrid payment export --from 2026-12-01T00:00:00+09:00 --until 2027-01-01T00:00:00+09:00 > december.csv\n" +
			"  paygrid payment export --merchant M001 --format jsonl",
	}
	filters := addFilters(command)
	format := command.Flags().String("format", "csv", "`csv`, or jsonl for whole payments with their history and refunds")
	command.PreRunE = func(command *cobra.Command, _ []string) (err error) {
		output := command.Flag("output")
		wantsJSON := output != nil && output.Value.String() == "json"
		if *format = strings.ToLower(*format); wantsJSON && !command.Flags().Changed("format") {
			*format = "jsonl"
		}
		switch {
		case *format != "csv" && *format != "jsonl":
			return errors.New("--format must be csv or jsonl")
		case *format == "csv" && wantsJSON:
			return errors.New("--format csv contradicts --output json")
		}
		query, err = filters()
		return err
	}
	command.RunE = func(command *cobra.Command, _ []string) error {
		out, count := bufio.NewWriter(command.OutOrStdout()), 0
		write := jsonLines(out)
		if *format == "csv" {
			write = csvRows(out)
		}
		_, err := eachPayment(command, cli, query, 0, func(p payment) error {
			count++
			return write(p)
		})
		if err != nil && count == 0 {
			return err
		} else if err = cmp.Or(err, out.Flush()); err != nil {
			return fmt.Errorf("the export is incomplete: %w", err)
		}
		return nil
	}
	return command
}

func jsonLines(out io.Writer) func(payment) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return func(p payment) error { return encoder.Encode(p) }
}

// csvRows writes straight into out's buffer, which keeps an error until it is flushed.
func csvRows(out *bufio.Writer) func(payment) error {
	rows := csv.NewWriter(out)
	_ = rows.Write(exportColumns)
	return func(p payment) error {
		paidBack, taken := sumOf(p.Refunds, func(f transfer) bool { return f.Status == refunded }), p.charged()
		if p.Status != confirmed && p.Status != held {
			taken = 0
		}
		var metadata []byte
		if len(p.Metadata) > 0 {
			metadata, _ = json.Marshal(p.Metadata) // plain data always encodes
		}
		row := []string{
			p.ID, p.CreatedAt.Format(toTheMillisecond), p.Status, p.System, p.Merchant, strconv.FormatInt(p.Amount, 10),
			strconv.FormatInt(paidBack, 10), p.Currency, p.Card, p.Acquirer, p.Reference, p.ResponseCode, p.ApprovalCode, p.Attention,
			strconv.FormatInt(taken, 10), string(metadata),
		}
		for i, cell := range row {
			row[i] = formula.ReplaceAllString(cell, "$1'$2")
		}
		return rows.Write(row)
	}
}
