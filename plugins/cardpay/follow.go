package cardpay

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/oldtable"
)

// lookAgain is the pause between two looks at a row that the old system has yet to decide.
const lookAgain = time.Second

// rowStuck marks a payment whose row has long been unreadable, or undecided. It goes once the row decides.
const rowStuck = "row_stuck"

// followTable is the expiry listener's part. It returns a record that is claimed or finished, or
// an error that has it called again: paygrid waits for the database, and never guesses.
func (s *service) followTable(ctx context.Context, seen record, event grid.Event[string, deadline]) (record, error) {
	r, waiting := s.decideByRow(ctx, seen, event)
	if waiting == nil || seen.Attention != "" || !s.host.Now().After(event.ExpiresAt.Add(s.setup().ReversalHorizon)) {
		return r, waiting
	}
	_, err := s.change(ctx, seen.ID, func(r *record, _ grid.MapTxn[string, deadline]) error {
		if r.Attention != "" || r.Claimed || !r.awaits(event.Value) {
			return errUnchanged
		}
		r.Attention = rowStuck
		return nil
	})
	return r, cmp.Or(err, waiting)
}

func (s *service) decideByRow(ctx context.Context, r record, event grid.Event[string, deadline]) (record, error) {
	table, err := s.tableOf(&r)
	if err != nil {
		return r, err
	}
	phase, err := s.phase(ctx)
	if err != nil {
		return r, err
	}
	// An approval that reached the row in time renews even a deadline that has just expired.
	if _, renewed, err := s.deadlinesOf(&r).Get(ctx, r.ID); err != nil || renewed {
		return r, err
	}
	var state oldtable.State
	if phase == phaseBoth {
		state, err = table.State(ctx, r.ID)
	} else {
		state, err = table.Claim(ctx, s.row(&r))
	}
	if err != nil {
		return r, err
	}
	r, err = s.change(ctx, r.ID, func(r *record, _ grid.MapTxn[string, deadline]) error {
		switch {
		case !r.awaits(event.Value):
			return errUnchanged
		case state == oldtable.Claimed:
			r.Claimed = true
			r.lapse(event.ExpiresAt)
			r.unstick()
			return nil
		case state == oldtable.Absent && !r.wasApproved():
			// The row was never written, so nothing was sent; or the old system has settled it.
			r.Attention = rowAbsent
			r.enter(declined, s.now(), "the old system's table has no row for it")
			return nil
		}
		return r.follow(state, s.now())
	})
	if err == nil && !r.Claimed && r.awaits(event.Value) {
		err = grid.Later(lookAgain)
	}
	return r, err
}

// lookAtRow shows what the old system has decided, without waiting for the deadline. While the
// database is down, and on a standby, the record is the last that is known.
func (s *service) lookAtRow(ctx context.Context, r record) record {
	if s.migration == nil || s.host.Standby() {
		return r
	}
	state, err := s.migration.table.State(ctx, r.ID)
	if err != nil {
		return r
	}
	if current, err := s.mirror(unsigned{ctx}, r, state); err == nil {
		return current
	}
	return r
}

// mirror brings the record in line with its row.
func (s *service) mirror(ctx context.Context, seen record, state oldtable.State) (record, error) {
	if state == oldtable.Absent && !seen.wasApproved() {
		return seen, nil // the row may not have been written yet when it was read
	}
	return s.change(ctx, seen.ID, func(r *record, deadlines grid.MapTxn[string, deadline]) error {
		if r.Reference != seen.Reference || r.finished() || r.Status == confirmed || r.Claimed {
			return errUnchanged
		}
		err := r.follow(state, s.now())
		if r.finished() {
			deadlines.Remove(r.ID)
		}
		return err
	})
}

// follow takes on what has been decided in the table. An approved payment whose row is absent was
// confirmed by deleting it, unless the row had been seen taken for reversal: then nobody can tell.
func (r *record) follow(state oldtable.State, now time.Time) error {
	before := r.Status
	switch state {
	case oldtable.Confirmed, oldtable.Absent:
		if state == oldtable.Absent && r.Status == reversing {
			r.Attention = rowAbsent
			r.enter(reversed, now, "its row vanished after it was taken for reversal")
		} else {
			r.enter(confirmed, now, "")
		}
	case oldtable.Reversing, oldtable.Claimed:
		r.enter(reversing, now, "its row was taken for reversal")
	case oldtable.Reversed:
		r.enter(reversed, now, "by the old system")
	case oldtable.Pending:
	}
	if r.Status == before {
		return errUnchanged
	}
	r.unstick()
	return nil
}

func (r *record) unstick() {
	if r.Attention == rowStuck {
		r.Attention = ""
	}
}

func (r *record) wasApproved() bool {
	return slices.ContainsFunc(r.History, func(s stage) bool { return s.Status == authorized })
}
