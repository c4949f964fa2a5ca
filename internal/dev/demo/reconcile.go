package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

// A report sets three accounts side by side: the callers', the grid's and the acquirer's.
type report struct {
	approved, confirmed, reversed, declined, limited int
	lost, wronglyReversed                            int
	lateness                                         []time.Duration // ascending
	grid, acquirer                                   yen
	mismatches                                       []string
}

func (s *stage) reconcile(ctx context.Context, shop *shop) (report, error) {
	inGrid := make([]books, len(shop.sales))
	var group errgroup.Group
	group.SetLimit(32)
	settling, cancel := context.WithTimeout(ctx, timeout+time.Duration(len(inGrid))*time.Millisecond)
	defer cancel()
	for index := range inGrid {
		group.Go(func() (err error) {
			inGrid[index], err = shop.finalBooks(settling, index)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return report{}, err
	}
	ledger, err := s.acquirer.Ledger(ctx)
	if err != nil {
		return report{}, err
	}
	return compare(shop.sales, inGrid, ledger), nil
}

func compare(sales []sale, inGrid []books, ledger []localcluster.LedgerEntry) report {
	var r report
	entries := make([]localcluster.LedgerEntry, len(sales))
	for _, entry := range ledger {
		index := int(entry.Amount - firstAmount)
		if index < 0 || index >= len(sales) {
			r.mismatches = append(r.mismatches, fmt.Sprintf("the acquirer has an amount of %d that nobody asked for", entry.Amount))
			continue
		}
		entry.Requests += entries[index].Requests
		entries[index] = entry
	}
	for index, sale := range sales {
		r.count(sale.ending, entries[index])
		fault := cmp.Or(r.judge(sale.ending, inGrid[index].status, entries[index]), r.judgeMoney(sale, inGrid[index], entries[index]))
		if fault != "" {
			r.mismatches = append(r.mismatches, fmt.Sprintf("%s %s (grid: %q, acquirer: %q)",
				paymentID(index), fault, inGrid[index].status, entries[index].Status))
		}
	}
	slices.Sort(r.lateness)
	return r
}

func (r *report) count(sale ending, entry localcluster.LedgerEntry) {
	switch entry.Status {
	case "approved":
		r.approved++
	case "reversed":
		r.approved++
		r.reversed++
		if sale == abandoned {
			r.lateness = append(r.lateness, lateness(entry))
		}
	case "declined":
		r.declined++
	}
	if sale == confirmed {
		r.confirmed++
	}
	if sale == limited {
		r.limited++
	}
}

// lateness counts from the acquirer's approval, so it includes the time that the approval took to
// reach the grid.
func lateness(entry localcluster.LedgerEntry) time.Duration {
	return entry.ReversedAt.Sub(entry.Time.Add(confirmWithin))
}

// judge returns what is wrong with one payment, if anything.
func (r *report) judge(sale ending, status string, entry localcluster.LedgerEntry) string {
	charged := entry.Status == "approved"
	switch {
	case sale == confirmed && entry.Status == "reversed":
		r.wronglyReversed++
		return "was confirmed, and reversed all the same"
	case sale != confirmed && charged:
		r.lost++
		return "was not confirmed, and never reversed"
	case sale == confirmed && status != "confirmed", sale != limited && status == "":
		r.lost++
		return "was acknowledged, and then forgotten"
	case entry.Requests > 1:
		return "reached the acquirer twice"
	case sale == limited && entry.Requests > 0:
		return "was refused by a limit, and sent all the same"
	case sale == abandoned && entry.Status == "reversed" && lateness(entry) < 0:
		return "was reversed early"
	case charged != (status == "confirmed"), status == "declined" && entry.Status != "declined":
		return "has another status in the grid than at the acquirer"
	case status == "authorizing" || status == "authorized" || status == "held" || status == "reversing":
		return "never finished"
	}
	return ""
}

func (r *report) print(out io.Writer) {
	fmt.Fprintf(out, `
Reconciliation against the acquirer's ledger
  approved            %6d
    confirmed         %6d
    reversed          %6d
  declined            %6d
  refused by a limit  %6d
  lost                %6d
  wrongly reversed    %6d
`, r.approved, r.confirmed, r.reversed, r.declined, r.limited, r.lost, r.wronglyReversed)
	if count := len(r.lateness); count > 0 {
		at := func(percent int) time.Duration { return r.lateness[(count-1)*percent/100].Round(time.Millisecond) }
		fmt.Fprintf(out, "  reversals were late by: median %s, 99th percentile %s, at most %s\n", at(50), at(99), at(100))
	}
	r.printMoney(out)
	if len(r.mismatches) == 0 {
		fmt.Fprintln(out, "\nEvery unconfirmed payment was reversed, and no confirmed one was.")
		fmt.Fprintln(out, "Every capture was made once, and the rest of each hold was released.")
		return
	}
	fmt.Fprintf(out, "\n%d mismatches:\n", len(r.mismatches))
	for _, mismatch := range r.mismatches[:min(len(r.mismatches), 20)] {
		fmt.Fprintln(out, " ", mismatch)
	}
}
