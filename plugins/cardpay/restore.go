package cardpay

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// A restore or a recovery takes the grid back in time, but not the acquirer. What the lost state
// did is known only to the callers and the statement, and a host need not recognise a request that
// comes again hours later. So the plugin sends nothing new about an older payment until an operator
// has spoken, and takes the operator's word for what it has lost.

const (
	// allPayments is the key, and no payment's ID, under which all transfers are released.
	allPayments = "*"

	lostInRestore = "lost in a restore"
)

var (
	errLost      = problem.Conflict("payment_lost", "a restore lost the payment with this id, and the acquirer may have it; ask an operator, or use a new id for a new charge")
	errNoRestore = problem.Conflict("not_restored", "no restore or recovery can have lost anything here")
)

func errTransferHeld(k *kind) error {
	return problem.Conflict(k.held, "a restore may have lost %ss or a reversal of this payment, so nothing was sent; repeat the request once an operator has checked the statement and settled the payment", k.name)
}

// predatesRewind reports whether something that was made at a time may have had changes that are lost.
func (s *service) predatesRewind(made time.Time) bool { return made.Before(s.host.Rewound()) }

// holdsTransfers reports whether a new transfer could be one that was paid already, or be of a
// payment that was reversed.
func (s *service) holdsTransfers(ctx context.Context, r *record) (bool, error) {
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

// waitsForOperator is a step of an edit, which ends with its error if the payment waits.
func (s *service) waitsForOperator(ctx context.Context, r *record, k *kind) (waits bool, err error) {
	switch waits, err = s.holdsTransfers(ctx, r); {
	case err != nil:
	case waits && r.Attention != "":
		err = errUnchanged
	case waits:
		r.Attention = k.held
	case r.Attention == refundHeld, r.Attention == captureHeld:
		r.unmark()
	}
	return waits, err
}

// releaseTransfers names the rewind that it is for, so that the next one holds them again.
func (s *service) releaseTransfers(ctx context.Context, id string) error {
	var retention time.Duration
	if id != allPayments {
		retention = maxCaptureWithin + s.setup().Retention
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
	return settledRestore{rewound.UTC()}, s.releaseTransfers(r.Context(), allPayments)
}

// replayConfirm repeats a confirm that had succeeded. A payment that was still authorizing in the
// backup was approved afterwards, which only its caller's own records can tell.
func (s *service) replayConfirm(ctx context.Context, id string) (record, error) {
	r, err := s.change(ctx, id, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		const reason = "replayed after a restore"
		switch {
		case r.Attention == confirmUnverified:
			r.unmark()
		case r.Attention == paymentLost:
			r.Attention = ""
			r.enter(confirmed, s.now(), reason)
		case !r.undecided() || r.InTable || r.Verify:
			return errUnchanged
		default:
			if r.Status == authorizing {
				r.Attention = approvalLost
			}
			s.accept(r, deadlines, reason)
		}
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
	if err := cmp.Or(checkIDAndAmount(id, 1), s.setup().refuseCard("id", "id", id, "")); err != nil {
		return record{}, err
	}
	r := record{Format: s.format(), payment: payment{ID: id, CreatedAt: s.now(), Attention: attention}}
	r.enter(status, r.CreatedAt, lostInRestore)
	r.History[0].By = s.callerName(ctx)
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
