package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

// A refund is one of a sale's, as its caller saw it. Its amount finds it in the acquirer's ledger.
type refund struct {
	Amount int64
	Asked  reply
}

// newRefunds returns three, of which the grid can take the first two or the last. The acquirer
// would pay one of the first two twice, so its own bound hides no fault.
func newRefunds(amount int64) []refund {
	return []refund{{Amount: 100}, {Amount: 200}, {Amount: amount - 50}}
}

func refundID(amount int64) string { return fmt.Sprint("refund-", amount) }

// refund asks for all of the sale's refunds at once.
func (s *sale) refund(ctx context.Context, stage *stage) error {
	var calls errgroup.Group
	for i := range s.Refunds {
		calls.Go(func() (err error) {
			r := &s.Refunds[i]
			body := fmt.Sprintf(`{"id":%q,"amount":%d}`, refundID(r.Amount), r.Amount)
			r.Asked, err = stage.insistHTTP(ctx, request{method: http.MethodPost, path: s.path() + "/refunds", body: body}, answered)
			return err
		})
	}
	return calls.Wait()
}

func (s *sale) judgeRefunds(ledger []localcluster.LedgerMovement) string {
	paid := map[int64]int{}
	for _, r := range ledger {
		paid[r.Amount]++
	}
	for _, r := range s.Refunds {
		times, taken := paid[r.Amount], r.Asked.Code == http.StatusAccepted
		delete(paid, r.Amount)
		switch {
		case times > 1:
			return fmt.Sprintf("has a refund that was paid %d times", times)
		case s.Lost: // with its refunds
		case taken && times == 0:
			return "has a refund that was taken, and never paid"
		case !taken && times == 1:
			return "has a refund that was refused, and paid"
		case taken != slices.Contains(s.Books.Refunds, booked{r.Amount, "refunded"}):
			return "has a refund with another status in the grid than at the acquirer"
		}
	}
	if len(paid) > 0 {
		return "has a refund that nobody asked for"
	}
	return ""
}
