package cardpay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const (
	clearingQueue = "cardpay.clearing"

	defaultMaxPending = 1_000_000 // of any queue
	strides           = 1000      // so a node passes the bound by at most a thousandth of it
)

// A clearingSection is the feed's queue as grid.yaml defines it, and what this node knows of its room.
type clearingSection struct {
	config.Queue `yaml:",inline"`
	roomStreak   atomic.Int64 // the new payments since one last found it full
}

// A clearingEntry is a payment or a transfer that has finished. It is flat but for its metadata, to fit a table's row.
type clearingEntry struct {
	// Entry is the same on every entry for this payment or transfer, and on no other. A payment's ID
	// is not enough: it can be used again once its retention has passed.
	Entry            string    `json:"entry"`
	Kind             string    `json:"kind"` // payment, capture or refund
	ID               string    `json:"id"`   // of the payment
	CaptureID        string    `json:"capture_id,omitempty"`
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

	Metadata map[string]string `json:"metadata,omitempty"`
}

func (c *clearingSection) validate() error {
	if c == nil {
		return nil
	}
	if c.Merge || len(c.Periodic) > 0 {
		return config.Invalid("clearing", "takes neither merge nor periodic: each of its tasks is one payment or refund")
	}
	if err := (&config.Definitions{Queues: map[string]config.Queue{clearingQueue: c.Queue}}).Validate(); err != nil {
		return config.Invalid("clearing", "%v", err)
	}
	return nil
}

func (s *service) declareClearing(ctx context.Context, running, next *setup) error {
	if next.Clearing == nil || running.Clearing != nil && !differ(running.Clearing.Queue, next.Clearing.Queue) {
		return nil
	}
	if err := s.host.DeclareQueue(ctx, clearingQueue, next.Clearing.Queue); err != nil {
		return fmt.Errorf("declare queue %s: %w", clearingQueue, err)
	}
	return nil
}

// checkClearingRoom refuses a new payment while the feed is at its bound. The bound cannot act where
// the entry is queued, since what was admitted must finish. So this tries to queue one now, in a
// transaction whose last step always fails.
//
// That costs a commit. Once a stride of payments in a row has found room, only one in each is checked.
func (s *service) checkClearingRoom(ctx context.Context, id string) error {
	section := s.setup().Clearing
	if section == nil {
		return nil
	}
	stride := int64(max(cmp.Or(section.MaxPending, defaultMaxPending)/strides, 1))
	if streak := section.roomStreak.Add(1); streak > stride && streak%stride != 0 {
		return nil
	}
	txn := s.host.Grid().Txn()
	s.clearing.In(txn).Enqueue(grid.Task[clearingEntry]{Key: id})
	s.payments.In(txn).Check(id, grid.IfVersion(math.MaxUint64))
	err := txn.Commit(ctx)
	if errors.Is(err, grid.ErrCondition) {
		return nil
	}
	section.roomStreak.Store(0)
	if refusal, ok := errors.AsType[*grid.TxnError](err); ok {
		return refusal.Err
	}
	return problem.Unavailable("the payment was not admitted, and nothing was sent: %v", err)
}

// feed queues whatever an edit has finished, in the edit's own transaction. So the feed has an entry
// exactly when the record has the status. The merchant's events go with it.
func (s *service) feed(txn *grid.Txn, before, after *record) {
	s.notify(txn, before, after)
	if s.setup().Clearing == nil {
		return
	}
	enqueue := func(entry clearingEntry) {
		entry.Entry = entry.ID + "/" + entry.Reference
		s.clearing.In(txn).Enqueue(grid.Task[clearingEntry]{Key: entry.ID, Value: entry})
	}
	// The money of a manual payment is in its captures, and must not be counted twice.
	if after.Status != before.Status && after.finished() && (!after.manual() || after.Status != confirmed) {
		enqueue(after.clearingEntry())
	}
	for k, f := range ended(before, after) {
		entry := after.clearingEntry()
		entry.Kind, entry.Status, entry.Amount = k.name, f.Status, f.Amount
		entry.CaptureID, entry.RefundID = nameIf(f.ID, k == captures), nameIf(f.ID, k == refunds)
		entry.Reference, entry.ResponseCode, entry.CreatedAt, entry.FinishedAt = f.Reference, f.ResponseCode, f.CreatedAt, s.now()
		enqueue(entry)
	}
}

// ended yields the transfers that an edit has ended. One that a restore lost is added as it ended.
func ended(before, after *record) iter.Seq2[*kind, transfer] {
	return func(yield func(*kind, transfer) bool) {
		for _, k := range kinds {
			earlier := *k.of(&before.payment)
			for i, f := range *k.of(&after.payment) {
				if !f.open() && (i >= len(earlier) || f.Status != earlier[i].Status) && !yield(k, f) {
					return
				}
			}
		}
	}
}

func (r *record) clearingEntry() clearingEntry {
	return clearingEntry{
		Kind: "payment", ID: r.ID, Status: r.Status, System: r.System, Merchant: r.Merchant, Amount: r.Amount, Currency: r.Currency,
		Card: r.Card, Acquirer: r.Acquirer, Reference: r.Reference, PaymentReference: r.Reference, ResponseCode: r.ResponseCode,
		ApprovalCode: r.ApprovalCode, ECI: r.ECI, Attention: r.Attention, InTable: r.InTable,
		CreatedAt: r.CreatedAt, FinishedAt: r.History[len(r.History)-1].At, Metadata: r.Metadata,
	}
}
