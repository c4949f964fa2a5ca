package cardpay

import (
	"context"
	"errors"
	"net/http"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/oldtable"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// A migration shares payments with an old system that keeps them in a table.
//
// For a payment that has a row, the row decides and the record follows. A confirm and a reversal
// each need an atomic change of the row, so they exclude each other across both systems. The
// deadline then only says when to look at the row, and a crash between the two writes heals there.
// Whether a payment has a row is fixed when it is created, so that no switch of phase can leave it
// with two deciders.
type migration struct {
	table  *oldtable.Table
	phases *grid.Map[string, string]
}

func (s *service) row(r *record) oldtable.Row {
	return oldtable.Row{
		ID: r.ID, Reference: r.Reference, System: r.System, Merchant: r.Merchant, Amount: r.Amount, Currency: r.Currency,
		Card: r.Card, Acquirer: r.Acquirer, ApprovalCode: r.ApprovalCode, Trace: r.Trace, CreatedAt: r.CreatedAt,
	}
}

// insertRow comes after the record, which has turned repeats away by then. A repeat that put back
// a row which the old system had confirmed by deleting would have it reversed.
func (a *attempt) insertRow(ctx context.Context) error {
	if !a.record.InTable {
		return nil
	}
	row := a.row(&a.record)
	row.ExpiresIn = a.route.Timeout + grace
	inserted, err := a.migration.table.Insert(ctx, row)
	if errors.Is(err, oldtable.ErrValue) {
		return problem.New(http.StatusUnprocessableEntity, "old_table_refused", "nothing was sent, and a repeat will not help: %v", err)
	}
	if err != nil {
		return problem.Unavailable("nothing was sent: %v", err)
	}
	if !inserted {
		return errOldSystem
	}
	return nil
}

// approveRow fails with grid.ErrCondition if the row has been taken for reversal.
func (a *attempt) approveRow(ctx context.Context, answer acquirer.Answer) error {
	if !a.record.InTable {
		return nil
	}
	row := a.row(&a.record)
	row.ApprovalCode, row.ExpiresIn = answer.ApprovalCode, a.confirmWithin()
	approved, err := a.migration.table.Approve(ctx, row)
	if err == nil && !approved {
		return grid.ErrCondition
	}
	return err
}

func (a *attempt) discardRow(ctx context.Context) {
	if !a.record.InTable {
		return
	}
	if err := a.migration.table.Discard(ctx, a.row(&a.record)); err != nil {
		a.logger.Warn("a payment that holds no money may keep its row, and get a needless reversal", "payment", a.record.ID, "error", err)
	}
}

func (s *service) tableOf(r *record) (*oldtable.Table, error) {
	if s.migration == nil {
		return nil, problem.Unavailable("the old system's table decides payment %s; put the migration section back into this node's grid.yaml", r.ID)
	}
	return s.migration.table, nil
}

func (s *service) confirmInTable(ctx context.Context, r record) (record, error) {
	table, err := s.tableOf(&r)
	if err != nil {
		return r, err
	}
	state, err := table.Confirm(ctx, r.ID)
	if err == nil {
		r, err = s.mirror(ctx, r, state)
	}
	switch {
	case err != nil:
		return r, outcomeUnknown(err)
	case r.Status == authorized:
		return r, problem.Conflict("payment_reversing", "the old system's table no longer lets the payment be confirmed")
	case r.Status != confirmed:
		return r, wrongStatus(&r, confirmed)
	}
	return r, nil
}

// confirmForOldSystem confirms a payment that the old system authorized. That is routine during a
// canary, so it is counted and not logged.
func (s *service) confirmForOldSystem(ctx context.Context, id string) (record, error) {
	r := record{Format: s.format(), payment: payment{ID: id, CreatedAt: s.now()}}
	if shared, err := s.sharesTable(ctx); err != nil {
		return r, err
	} else if !shared {
		return r, errNoPayment
	}
	switch state, err := s.migration.table.Confirm(ctx, id); {
	case errors.Is(err, oldtable.ErrUnreadable), err == nil && state == oldtable.Absent:
		return r, errNoPayment
	case err != nil:
		return r, outcomeUnknown(err)
	case state != oldtable.Confirmed:
		return r, problem.Conflict("old_system_payment", "the old system's table does not let the payment be confirmed: it is %s", state)
	}
	s.metrics.oldSystemConfirms.Inc()
	r.enter(confirmed, r.CreatedAt, "authorized by the old system")
	// The confirm may have deleted the row, so only this record can answer a repeat. The confirm
	// itself stands without it.
	if _, err := s.encoded.PutIfAbsent(ctx, id, r.encode(), grid.TTL(s.setup().Retention)); err != nil {
		s.logger.Warn("a confirm for the old system was not recorded, so its repeat may get 404", "payment", id, "error", err)
	}
	return r, nil
}

// claimForCancel takes the row in any phase: a cancel must stop a confirm through the old system.
func (s *service) claimForCancel(ctx context.Context, r record) (_ record, claimed bool, err error) {
	table, err := s.tableOf(&r)
	if err != nil {
		return r, false, err
	}
	state, err := table.Claim(ctx, s.row(&r))
	if err == nil && state == oldtable.Claimed {
		return r, true, nil
	}
	if err == nil {
		r, err = s.mirror(ctx, r, state)
	}
	switch {
	case err != nil:
		return r, false, outcomeUnknown(err)
	case r.Status != reversing && r.Status != reversed:
		return r, false, wrongStatus(&r, cancelled)
	}
	return r, false, nil
}
