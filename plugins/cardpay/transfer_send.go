package cardpay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// awaited returns the transfer that d stands for, if the record still needs it.
func (r *record) awaited(d deadline) *transfer {
	if f := r.transferOf(d); f != nil && f.open() {
		return f
	}
	return nil
}

func (r *record) transferOf(d deadline) *transfer {
	if k, id := d.transfer(); k != nil && r.Reference == d.Reference {
		return k.find(&r.payment, id)
	}
	return nil
}

// describe names a deadline's transfer for an operator.
func (d deadline) describe() string {
	k, id := d.transfer()
	return fmt.Sprintf("%s %s of payment %s", k.name, id, d.Payment)
}

// deliver sends a capture or a refund. The message of the one holds that of the other.
func (r *route) deliver(ctx context.Context, d deadline, q acquirer.Capture) (acquirer.Answer, error) {
	if d.Capture == "" {
		return r.adapter.Refund(ctx, acquirer.Refund{Message: q.Message, ID: q.ID, Amount: q.Amount, Payment: q.Payment, ApprovalCode: q.ApprovalCode, Repeat: q.Repeat})
	}
	capturer, err := r.capturer()
	if err != nil {
		return acquirer.Answer{}, err
	}
	return capturer.Capture(ctx, q)
}

func (s *service) sendTransfer(ctx context.Context, r record, d deadline) error {
	route, err := s.useRouteOf(&r)
	if err != nil {
		return err
	}
	defer route.done()
	original := r.forAcquirer(acquirer.Card{})
	if !s.refundsWithoutCard(&r) {
		if original, err = s.open(&r); err != nil {
			return err
		}
	}
	waiting, cancel := context.WithTimeout(ctx, route.Timeout)
	defer cancel()
	if err := route.adapter.Ready(waiting); err != nil {
		return err
	}
	q := acquirer.Capture{Payment: original, ApprovalCode: r.ApprovalCode}
	send := func() (acquirer.Answer, error) {
		return s.ask(ctx, route, original, func(ctx context.Context) (acquirer.Answer, error) { return route.deliver(ctx, d, q) })
	}
	onlyCopy, err := s.noteSending(ctx, d, &q)
	if err != nil {
		return err
	}
	answer, err := send()
	if onlyCopy && err == nil && answer.Outcome == acquirer.Duplicate {
		if err := s.renumber(ctx, d, &q); err != nil {
			return errors.Join(err, s.noteUnsent(ctx, d))
		}
		answer, err = send()
	}
	switch {
	case onlyCopy && errors.Is(err, acquirer.ErrNotSent):
		return errors.Join(err, s.noteUnsent(ctx, d))
	case errors.Is(err, acquirer.ErrNotSent):
		return err
	case err != nil:
		return errors.Join(err, s.noteLeftOpen(ctx, d, onlyCopy, true))
	case answer.Mismatch != "":
		return s.noteContradiction(ctx, d, answer)
	case answer.Outcome == acquirer.Undecided:
		err = fmt.Errorf("acquirer %s answered %s with code %q", route.Name, d.describe(), answer.Code)
		return errors.Join(err, s.noteLeftOpen(ctx, d, onlyCopy, false))
	}
	return s.noteAnswer(ctx, d, answer, q.Repeat)
}

// noteSending fills in the request. Unlike a second reversal, a second transfer would pay twice. So
// the transfer is noted before it goes, and after any crash the host sees a repeat. It does after a
// restore too, which may have lost the note.
func (s *service) noteSending(ctx context.Context, d deadline, q *acquirer.Capture) (onlyCopy bool, _ error) {
	notes := s.host.Format() >= 2 // before that a repeat leaves none, so no copy is known to be the only one
	err := s.changeTransfer(ctx, d, func(r *record, f *transfer) error {
		if f.contradicted() { // a repeat would be called a duplicate, and that would pass for done
			return grid.GiveUp(fmt.Errorf("an answer has contradicted %s, so it is not sent again; %s", d.describe(), askWhatWasPaid))
		}
		q.Message = acquirer.Message{Trace: f.Trace, Reference: f.Reference, Time: f.CreatedAt}
		q.ID, q.Amount, q.Repeat = f.ID, f.Amount, f.Sent || s.predatesRewind(f.CreatedAt)
		// Some acquirers release the rest at the final capture, and with it what is retained.
		q.Final = f.Final && !slices.ContainsFunc(r.Captures, func(c transfer) bool { return c.ID != f.ID && c.inDoubt() })
		before := *f
		if notes {
			f.Repeated, f.Unverified = q.Repeat, f.Unverified || !f.Sent
		}
		if f.Sent = true; *f == before {
			return errUnchanged
		}
		return nil
	})
	return notes && !q.Repeat, err
}

// noteUnsent takes the note back if no copy can have been paid, so that a "duplicate" to the next
// one does not pass for done.
func (s *service) noteUnsent(ctx context.Context, d deadline) error {
	return s.changeTransfer(ctx, d, func(_ *record, f *transfer) error {
		if f.Repeated {
			return errUnchanged
		}
		f.Sent, f.Unverified = false, false
		return nil
	})
}

// noteLeftOpen records how a copy has ended that decided nothing.
func (s *service) noteLeftOpen(ctx context.Context, d deadline, first, unanswered bool) error {
	return s.changeTransfer(ctx, d, func(_ *record, f *transfer) error {
		before := *f
		f.Unverified, f.Unanswered = f.Unverified && !first, f.Unanswered || unanswered
		if *f == before || s.host.Format() < 2 {
			return errUnchanged
		}
		return nil
	})
}

// renumber follows the refusal of the only copy as a duplicate, as when its trace number has
// been round. It keeps the reference, so a host that has the transfer itself refuses it again.
func (s *service) renumber(ctx context.Context, d deadline, q *acquirer.Capture) error {
	message, err := s.traces.Next(ctx, s.now())
	if err != nil {
		return err
	}
	q.Trace = message.Trace
	return s.changeTransfer(ctx, d, func(_ *record, f *transfer) error {
		if f.Repeated {
			return errSentElsewhere
		}
		f.Trace = q.Trace
		return nil
	})
}

func (s *service) changeTransfer(ctx context.Context, d deadline, edit func(*record, *transfer) error) error {
	_, err := s.change(ctx, d.Payment, func(r *record, _ grid.MapTxn[string, deadline]) error {
		f := r.awaited(d)
		if f == nil {
			return fmt.Errorf("%s has been finished meanwhile", d.describe())
		}
		return edit(r, f)
	})
	return err
}
