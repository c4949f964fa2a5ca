package cardpay

import (
	"context"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
)

const clearingQueue = "cardpay.clearing"

// A clearingEntry is a payment or a refund that has finished. It is flat, to fit a table's row.
type clearingEntry struct {
	// Entry is the same on every entry for this payment or refund, and on no other. A payment's ID
	// is not enough: it can be used again once its retention has passed.
	Entry            string    `json:"entry"`
	Kind             string    `json:"kind"` // payment or refund
	ID               string    `json:"id"`   // of the payment
	RefundID         string    `json:"refund_id,omitempty"`
	Status           string    `json:"status"`
	System           string    `json:"system"`
	Merchant         string    `json:"merchant"`
	Amount           int64     `json:"amount"`
	Currency         string    `json:"currency"`
	Card             string    `json:"card"` // masked
	Acquirer         string    `json:"acquirer"`
	Reference        string    `json:"reference"`
	PaymentReference string    `json:"payment_reference"`
	ResponseCode     string    `json:"response_code,omitempty"`
	ApprovalCode     string    `json:"approval_code,omitempty"`
	ECI              string    `json:"eci,omitempty"`
	Attention        string    `json:"attention,omitempty"`
	InTable          bool      `json:"in_table"` // the old system has it too
	CreatedAt        time.Time `json:"created_at"`
	FinishedAt       time.Time `json:"finished_at"`
}

func validateClearing(queue *config.Queue) error {
	if queue == nil {
		return nil
	}
	if queue.Merge || len(queue.Periodic) > 0 {
		return config.Invalid("clearing", "takes neither merge nor periodic: each of its tasks is one payment or refund")
	}
	if err := (&config.Definitions{Queues: map[string]config.Queue{clearingQueue: *queue}}).Validate(); err != nil {
		return config.Invalid("clearing", "%v", err)
	}
	return nil
}

func (s *service) startClearing(ctx context.Context) error {
	if s.settings.Clearing == nil {
		return nil
	}
	if err := s.host.DeclareQueue(ctx, clearingQueue, *s.settings.Clearing); err != nil {
		return fmt.Errorf("declare queue %s: %w", clearingQueue, err)
	}
	s.clearing = grid.NewQueue[clearingEntry](s.host.Grid(), clearingQueue)
	return nil
}

// feed queues whatever an edit has finished, in the edit's own transaction. So the feed has an entry
// exactly when the record has the status.
func (s *service) feed(txn *grid.Txn, before, after *record) {
	if s.clearing == nil {
		return
	}
	enqueue := func(entry clearingEntry) {
		entry.Entry = entry.ID + "/" + entry.Reference
		s.clearing.In(txn).Enqueue(grid.Task[clearingEntry]{Key: entry.ID, Value: entry})
	}
	if after.Status != before.Status && after.finished() {
		enqueue(after.clearingEntry())
	}
	for i, was := range before.Refunds {
		if r := after.Refunds[i]; r.Status != was.Status {
			entry := after.clearingEntry()
			entry.Kind, entry.RefundID, entry.Status, entry.Amount = "refund", r.ID, r.Status, r.Amount
			entry.Reference, entry.ResponseCode, entry.CreatedAt, entry.FinishedAt = r.Reference, r.ResponseCode, r.CreatedAt, s.now()
			enqueue(entry)
		}
	}
}

func (r *record) clearingEntry() clearingEntry {
	return clearingEntry{
		Kind: "payment", ID: r.ID, Status: r.Status, System: r.System, Merchant: r.Merchant, Amount: r.Amount, Currency: r.Currency,
		Card: r.Card, Acquirer: r.Acquirer, Reference: r.Reference, PaymentReference: r.Reference, ResponseCode: r.ResponseCode,
		ApprovalCode: r.ApprovalCode, ECI: r.ECI, Attention: r.Attention, InTable: r.InTable,
		CreatedAt: r.CreatedAt, FinishedAt: r.History[len(r.History)-1].At,
	}
}
