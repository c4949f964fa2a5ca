package cardpay

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// A restore or a recovery takes the grid back in time, but not the acquirer. What the lost state
// did is known only to the callers and the statement, and a host need not recognise a request that
// comes again hours later. So the plugin sends nothing new about an older payment until an operator
// has spoken, and takes the operator's word for what it has lost.

const (
	// allPayments is the key, and no payment's ID, under which all refunds are released.
	allPayments = "*"

	lostInRestore = "lost in a restore"
)

var (
	errLost       = problem.Conflict("payment_lost", "a restore lost the payment with this id, and the acquirer may have it; ask an operator, or use a new id for a new charge")
	errRefundHeld = problem.Conflict("refund_held", "a restore may have lost refunds or a reversal of this payment, so nothing was sent; repeat the request once an operator has checked the statement and settled the payment")
	errNoRestore  = problem.Conflict("not_restored", "no restore or recovery can have lost anything here")
)

// predatesRewind reports whether something that was made at a time may have had changes that are lost.
func (s *service) predatesRewind(made time.Time) bool { return made.Before(s.host.Rewound()) }

// holdsRefunds reports whether a new refund of the payment could be one that was paid already, or
// return a charge that was reversed.
func (s *service) holdsRefunds(ctx context.Context, r *record) (bool, error) {
	if r.Attention == confirmUnverified {
		return true, nil
	}
	if !s.predatesRewind(r.CreatedAt) {
		return false, nil
	}
	rewound := s.host.Rewound()
	released, err := s.released.GetMany(ctx, allPayments, r.ID)
	return released[allPayments].Before(rewound) && released[r.ID].Before(rewound), err
}

// releaseRefunds names the rewind that it is for, so that the next one holds them again.
func (s *service) releaseRefunds(ctx context.Context, id string) error {
	var retention time.Duration
	if id != allPayments {
		retention = s.settings.Retention
	}
	return s.released.Put(ctx, id, s.host.Rewound(), grid.TTL(retention))
}

type settledRestore struct {
	Rewound time.Time `json:"restored_at"`
}

func (s *service) settleRestore(r *http.Request) (settledRestore, error) {
	rewound := s.host.Rewound()
	if rewound.IsZero() {
		return settledRestore{}, errNoRestore
	}
	return settledRestore{rewound.UTC()}, s.releaseRefunds(r.Context(), allPayments)
}

// replayConfirm repeats a confirm that had succeeded. A payment that was still authorizing in the
// backup was approved afterwards, which only its caller's own records can tell.
func (s *service) replayConfirm(ctx context.Context, id string) (record, error) {
	r, err := s.change(ctx, id, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		switch {
		case r.Attention == paymentLost, r.Attention == confirmUnverified:
			r.Attention = ""
		case !r.undecided() || r.InTable:
			return errUnchanged
		default:
			if r.Status == authorizing {
				r.Attention = approvalLost
			}
			deadlines.Remove(r.ID, grid.IfPresent())
		}
		r.enter(confirmed, s.now(), "replayed after a restore")
		return nil
	})
	if err != nil && !errors.Is(err, grid.ErrCondition) && !errors.Is(err, errNoPayment) {
		return record{}, err
	}
	if r.lost() {
		return r, errNoPayment
	}
	if r, err = s.confirm(ctx, id); errors.Is(err, errNoPayment) {
		if _, err := s.keepID(ctx, id, confirmed, ""); err != nil && !errors.Is(err, errNoRestore) {
			return record{}, err
		}
	}
	return r, err
}

// replayID is for a payment that a caller began and did not get confirmed. If it is lost, money may
// be held for it, and a repeat of the request would hold it twice.
func (s *service) replayID(ctx context.Context, id string) (record, error) {
	r, err := s.lookUp(ctx, id)
	if errors.Is(err, errNoPayment) {
		return s.keepID(ctx, id, reversing, paymentLost)
	}
	return r, err
}

// keepID stores all that is known of a lost payment. It has no deadline, as nothing can be sent.
func (s *service) keepID(ctx context.Context, id, status, attention string) (record, error) {
	if s.host.Rewound().IsZero() {
		return record{}, errNoRestore
	}
	if err := cmp.Or(checkIDAndAmount(id, 1), s.settings.refuseCard("id", "id", id, "")); err != nil {
		return record{}, err
	}
	r := record{Format: s.format(), payment: payment{ID: id, CreatedAt: s.now(), Attention: attention}}
	r.enter(status, r.CreatedAt, lostInRestore)
	txn := s.host.Grid().Txn()
	s.encoded.In(txn).Put(id, r.encode(), grid.IfAbsent(), s.lifetime(&r))
	if r.unsettled() {
		s.summaries.In(txn).Put(id, r.summary(), s.lifetime(&r))
	}
	if err := txn.Commit(ctx); errors.Is(err, grid.ErrCondition) {
		return s.lookUp(ctx, id)
	} else if err != nil {
		return r, err
	}
	if attention != "" {
		s.tell(&r)
	}
	return r, nil
}

// lost reports whether the record only keeps the ID of a payment that a restore lost.
func (p *payment) lost() bool { return len(p.History) > 0 && p.History[0].Reason == lostInRestore }

// A lostRefund is one that the acquirer has paid, and that a restore has lost.
type lostRefund struct {
	ID        string `json:"id"`
	Amount    int64  `json:"amount"`
	Reference string `json:"reference"`
}

// replayRefund sends nothing. From then on the refund's ID is a repeat, and its amount is spent.
func (s *service) replayRefund(ctx context.Context, id string, q lostRefund) (record, error) {
	if err := cmp.Or(checkIDAndAmount(q.ID, q.Amount), s.settings.refuseCard("id", "id", q.ID, "")); err != nil {
		return record{}, err
	}
	if !isDigits(q.Reference, 12, 12) {
		return record{}, invalid("reference", "must be the refund's 12 digits, from its caller's records or the statement")
	}
	return s.change(ctx, id, func(r *record, _ grid.MapTxn[string, deadline]) error {
		if i := r.indexOfRefund(q.ID); i >= 0 && r.Refunds[i].Reference != q.Reference {
			return problem.New(http.StatusUnprocessableEntity, "id_reused", "the payment has this refund under the reference %s; if the statement has both, it was paid twice", r.Refunds[i].Reference)
		}
		if err := r.takesRefund(refundRequest{q.ID, q.Amount}); err != nil {
			return err
		}
		if !s.predatesRewind(r.CreatedAt) {
			return errNoRestore
		}
		if q.Reference == r.Reference || slices.ContainsFunc(r.Refunds, func(f refund) bool { return f.Reference == q.Reference }) {
			return invalid("reference", "belongs to the payment itself, or to another of its refunds")
		}
		r.Refunds = append(r.Refunds, refund{ID: q.ID, Amount: q.Amount, Reference: q.Reference, Sent: true, CreatedAt: s.now()})
		r.endRefund(&r.Refunds[len(r.Refunds)-1], refunded)
		return nil
	})
}
