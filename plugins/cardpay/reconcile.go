package cardpay

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/statement"
)

// A reconciliation is one run of `paygrid payment reconcile`.
type reconciliation struct {
	day, zone, acquirer string
	options             statement.Options
	start               time.Time // of the day
}

func reconcileCommand(cli plugin.CLI) *cobra.Command {
	var r reconciliation
	command := &cobra.Command{
		Use: "reconcile FILE", Short: "Compare a day's payments with an acquirer's CSV, and list the differences",
		Long: "Compare a day's payments and refunds with an acquirer's CSV, and list the differences.\n\n" +
			"The file needs a column of retrieval references and one of amounts, and may have statuses, kinds and currencies.\n" +
			"Their usual English and Japanese headers are found without flags.\n" +
			"The exit status is 1 if there is a difference, or if no line is of that day.",
		Example: "  paygrid payment reconcile statement.csv --day 2026-12-25 --time-zone Asia/Tokyo\n" +
			"  paygrid payment reconcile meisai.csv --encoding shift_jis --status 売上=charged --status 返品=refunded",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(*cobra.Command, []string) error { return r.check() },
		RunE:    func(command *cobra.Command, args []string) error { return r.run(command, cli, args[0]) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&r.day, "day", "", "the statement's `day`, such as 2026-12-25 (default today)")
	flags.StringVar(&r.zone, "time-zone", "UTC", "the `zone` in which the acquirer's day begins")
	flags.StringVar(&r.acquirer, "acquirer", "", "the acquirer's `name`, if there are several")
	flags.BoolVar(&r.options.MajorUnits, "major-units", false, "amounts are written as 12.50, not as 1250")
	flags.StringVar(&r.options.DecimalMark, "decimal-mark", "", "the `mark`, . or , where an amount leaves it open")
	flags.StringVar(&r.options.ReferenceColumn, "reference-column", "", "the `header` of the retrieval references")
	flags.StringVar(&r.options.AmountColumn, "amount-column", "", "the `header` of the amounts")
	flags.StringVar(&r.options.StatusColumn, "status-column", "", "the `header` of the statuses")
	flags.StringVar(&r.options.KindColumn, "kind-column", "", "the `header` of the column that tells sales from refunds, if the status does not")
	flags.StringVar(&r.options.CurrencyColumn, "currency-column", "", "the `header` of the currencies")
	flags.StringArrayVar(&r.options.Statuses, "status", nil, "a status or kind as `word=charged`, or refunded, reversed or declined; can be repeated")
	flags.StringVar(&r.options.Encoding, "encoding", "", "the file's `encoding`, such as shift_jis (default UTF-8)")
	return command
}

func (r *reconciliation) check() error {
	zone, err := time.LoadLocation(r.zone)
	if err != nil {
		return fmt.Errorf("--time-zone: %w", err)
	}
	r.day = cmp.Or(r.day, time.Now().In(zone).Format(time.DateOnly))
	if r.start, err = time.ParseInLocation(time.DateOnly, r.day, zone); err != nil {
		return fmt.Errorf("--day is %q; write it as 2026-12-25", r.day)
	}
	return r.options.Check()
}

func (r *reconciliation) run(command *cobra.Command, cli plugin.CLI, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines, err := statement.Read(file, r.options)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	items, err := r.items(command, cli, lines)
	if err != nil {
		return err
	}
	report, err := statement.Compare(lines, items, r.options)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if err := cli.Print(report, r.table(report)); err != nil {
		return err
	}
	switch {
	case !slices.ContainsFunc(items, func(item statement.Item) bool { return item.InDay }):
		return fmt.Errorf("no line is of %s, and nothing was compared for it: the grid holds no payment of that day; "+
			"check --day, --time-zone and --acquirer, and that the day is within the retention", r.day)
	case report.OfDay == 0:
		return fmt.Errorf("no line is of %s, and nothing was compared for it; check the file, --day and --time-zone", r.day)
	case len(report.Differences) > 0:
		return errors.New("the statement and the grid differ")
	}
	return nil
}

func (r *reconciliation) table(report statement.Report) [][]string {
	table := [][]string{
		{"day", r.day}, {"lines", fmt.Sprint(report.Lines)}, {"agreed", fmt.Sprint(report.Agreed)},
		{"of other days", fmt.Sprint(report.OtherDays)}, {"differences", fmt.Sprint(len(report.Differences))},
	}
	if report.UnknownVoid > 0 {
		table = append(table, []string{"unknown, and void", fmt.Sprint(report.UnknownVoid)})
	}
	if len(report.Differences) > 0 {
		table = append(table, nil, []string{"REFERENCE", "DIFFERENCE", "PAYMENT", "GRID", "STATEMENT", "LINE"})
	}
	for _, d := range report.Differences {
		line := "-"
		if d.Line > 0 {
			line = fmt.Sprint(d.Line)
		}
		table = append(table, []string{d.Reference, d.Kind, cmp.Or(d.ID, "-"), cmp.Or(d.Grid, "-"), cmp.Or(d.Statement, "-"), line})
	}
	return table
}
