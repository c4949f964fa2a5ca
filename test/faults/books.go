package faults

import (
	"context"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

const paymentLost = "payment_lost"

// books are what the grid says of a card payment, beside its status.
type books struct {
	Attention, Capture string
	Amount             int64
	Refunds            []booked
	Captures           []bookedCapture
	CapturedAmount     int64 `json:"captured_amount"`
	Reversal           booked
}

type booked struct {
	Amount int64
	Status string
}

type bookedCapture struct {
	Amount            int64
	Status, Reference string
}

// finished reports whether the grid has nothing left to send for a payment of that status.
func (b *books) finished(status string) bool {
	if b.Capture == "manual" && status == "confirmed" && b.CapturedAmount < b.Amount && b.Reversal.Status == "" {
		return false // just past its deadline, a hold shows no release yet
	}
	return finished(status) && b.Reversal.Status != "reversing" &&
		!slices.ContainsFunc(b.Refunds, func(r booked) bool { return r.Status == "refunding" }) &&
		!slices.ContainsFunc(b.Captures, func(c bookedCapture) bool { return c.Status == "capturing" })
}

// awaitBooks waits for what the grid still owes, and reads its books.
func awaitBooks(ctx context.Context, s *stage, sales []*sale) {
	due, cancel := context.WithTimeout(ctx, dueWithin+time.Duration(len(sales))*5*time.Millisecond)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(16)
	for _, sale := range sales {
		calls.Go(func() error {
			sale.Final, _ = s.insistHTTP(ctx, request{method: http.MethodGet, path: sale.path(), answer: &sale.Books}, func(r reply) bool {
				if r.Code == http.StatusNotFound || sale.Books.finished(r.Status) || sale.Books.Attention == paymentLost || due.Err() != nil {
					return true
				}
				sale.Books = books{} // the next answer may leave a field out
				return false
			})
			return nil // the judge names what did not finish
		})
	}
	_ = calls.Wait()
}

// ledgers returns the acquirer's books of the plain sales, and of the holds.
func (w *cards) ledgers(ctx context.Context) (sales, holds []localcluster.LedgerEntry, err error) {
	ledger, err := w.acquirer.Ledger(ctx)
	for _, entry := range ledger {
		if entry.Amount < firstHold {
			sales = append(sales, entry)
		} else {
			holds = append(holds, entry)
		}
	}
	return sales, holds, err
}

// byAmount counts the entries of one amount as requests for one payment.
func byAmount(ledger []localcluster.LedgerEntry) map[int64]localcluster.LedgerEntry {
	entries := map[int64]localcluster.LedgerEntry{}
	for _, entry := range ledger {
		entry.Requests += entries[entry.Amount].Requests
		entries[entry.Amount] = entry
	}
	return entries
}
