package demo

import (
	"fmt"
	"io"
	"slices"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

// books are what the grid says of a payment.
type books struct {
	status            string
	Capture           string
	Amount            int64
	Captures, Refunds []transfer
	Reversal          transfer
}

type transfer struct {
	Status string
	Amount int64
}

func total(status string, transfers ...transfer) (sum int64) {
	for _, t := range transfers {
		if t.Status == status {
			sum += t.Amount
		}
	}
	return sum
}

// finished reports whether the grid has nothing left to send.
func (b books) finished() bool {
	if b.status == "confirmed" && b.yen(true).held > 0 { // just past its deadline, a hold shows no release yet
		return false
	}
	return slices.Contains([]string{"confirmed", "declined", "reversed"}, b.status) &&
		total("capturing", b.Captures...)+total("refunding", b.Refunds...)+total("reversing", b.Reversal) == 0
}

// yen is where a payment's money has gone. All but refunded are of holds.
type yen struct{ captured, released, held, refunded int64 }

func (y *yen) add(other yen) {
	*y = yen{y.captured + other.captured, y.released + other.released, y.held + other.held, y.refunded + other.refunded}
}

// yen needs to be told of the approval: the grid also reverses what may never have been approved.
func (b books) yen(approved bool) yen {
	y := yen{refunded: total("refunded", b.Refunds...)}
	if b.Capture == "manual" && approved {
		y.captured, y.released = total("captured", b.Captures...), total("reversed", b.Reversal)
		y.held = b.Amount - y.captured - y.released
	}
	return y
}

// judgeMoney returns what is wrong with one payment's amounts, if anything.
func (r *report) judgeMoney(sale sale, b books, entry localcluster.LedgerEntry) string {
	grid := b.yen(entry.Status == "approved" || entry.Status == "reversed")
	acquirer := yen{entry.Captured, entry.Released, entry.Held, entry.Refunded}
	r.grid.add(grid)
	r.acquirer.add(acquirer)
	switch {
	case acquirer.captured != sale.captured:
		return fmt.Sprintf("had captures of %d acknowledged, and %d captured", sale.captured, acquirer.captured)
	case acquirer.refunded != sale.refunded:
		return fmt.Sprintf("had refunds of %d acknowledged, and %d refunded", sale.refunded, acquirer.refunded)
	case acquirer.held != 0:
		return fmt.Sprintf("still has %d held", acquirer.held)
	case entry.Refused > 0:
		return "had a request refused that would have moved the wrong money"
	case grid != acquirer:
		return fmt.Sprintf("has %+v in the grid, and %+v at the acquirer", grid, acquirer)
	}
	return ""
}

func (r *report) printMoney(out io.Writer) {
	fmt.Fprintf(out, "\n%-18s%10s%10s\n", "In yen", "grid", "acquirer")
	line := func(name string, grid, acquirer int64) { fmt.Fprintf(out, "  %-16s%10d%10d\n", name, grid, acquirer) }
	line("holds captured", r.grid.captured, r.acquirer.captured)
	line("holds released", r.grid.released, r.acquirer.released)
	line("still held", r.grid.held, r.acquirer.held)
	line("refunded", r.grid.refunded, r.acquirer.refunded)
}
