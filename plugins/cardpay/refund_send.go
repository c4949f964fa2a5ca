package cardpay

import (
	"context"
	"errors"
	"fmt"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// awaitsRefund reports whether the record still needs the refund that d stands for.
func (r *record) awaitsRefund(d deadline) bool {
	i := r.indexOfRefund(d.Refund)
	return r.Reference == d.Reference && i >= 0 && r.Refunds[i].Status == refunding
}

func (s *service) sendRefund(ctx context.Context, r record, d deadline) error {
	if !r.awaitsRefund(d) {
		return nil
	}
	route, err := s.routeOf(&r)
	if err != nil {
		return err
	}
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
	q := acquirer.Refund{Payment: original, ApprovalCode: r.ApprovalCode}
	send := func() (acquirer.Answer, error) {
		return s.ask(ctx, route, original, func(ctx context.Context) (acquirer.Answer, error) { return route.adapter.Refund(ctx, q) })
	}
	onlyCopy, err := s.noteSending(ctx, d, &q)
	if err != nil {
		return err
	}
	answer, err := send()
	if onlyCopy && err == nil && answer.Outcome == acquirer.Duplicate {
		if err := s.renumberRefund(ctx, d, &q); err != nil {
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
		err = fmt.Errorf("acquirer %s answered refund %s of payment %s with code %q", route.Name, d.Refund, r.ID, answer.Code)
		return errors.Join(err, s.noteLeftOpen(ctx, d, onlyCopy, false))
	}
	return s.noteAnswer(ctx, d, answer, q.Repeat)
}

// noteSending fills in the request. Unlike a second reversal, a second refund would pay twice. So
// the refund is noted before it goes, and after any crash the host sees a repeat. It does after a
// restore too, which may have lost the note.
func (s *service) noteSending(ctx context.Context, d deadline, q *acquirer.Refund) (onlyCopy bool, _ error) {
	notes := s.host.Format() >= 2 // before that a repeat leaves none, so no copy is known to be the only one
	err := s.changeRefund(ctx, d, func(_ *record, f *refund) error {
		if f.contradicted() { // a repeat would be called a duplicate, and that would pass for done
			return grid.GiveUp(fmt.Errorf("an answer has contradicted refund %s of payment %s, so it is not sent again; %s", d.Refund, d.Payment, askWhatWasPaid))
		}
		q.Message = acquirer.Message{Trace: f.Trace, Reference: f.Reference, Time: f.CreatedAt}
		q.ID, q.Amount, q.Repeat = f.ID, f.Amount, f.Sent || s.predatesRewind(f.CreatedAt)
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
	return s.changeRefund(ctx, d, func(_ *record, f *refund) error {
		if f.Repeated {
			return errUnchanged
		}
		f.Sent, f.Unverified = false, false
		return nil
	})
}

// noteLeftOpen records how a copy has ended that decided nothing.
func (s *service) noteLeftOpen(ctx context.Context, d deadline, first, unanswered bool) error {
	return s.changeRefund(ctx, d, func(_ *record, f *refund) error {
		before := *f
		f.Unverified, f.Unanswered = f.Unverified && !first, f.Unanswered || unanswered
		if *f == before || s.host.Format() < 2 {
			return errUnchanged
		}
		return nil
	})
}

// renumberRefund follows the refusal of the only copy as a duplicate, as when its trace number has
// been round. It keeps the reference, so a host that has the refund itself refuses it again.
func (s *service) renumberRefund(ctx context.Context, d deadline, q *acquirer.Refund) error {
	message, err := s.traces.Next(ctx, s.now())
	if err != nil {
		return err
	}
	q.Trace = message.Trace
	return s.changeRefund(ctx, d, func(_ *record, f *refund) error {
		if f.Repeated {
			return errSentElsewhere
		}
		f.Trace = q.Trace
		return nil
	})
}

func (s *service) changeRefund(ctx context.Context, d deadline, edit func(*record, *refund) error) error {
	_, err := s.change(ctx, d.Payment, func(r *record, _ grid.MapTxn[string, deadline]) error {
		if !r.awaitsRefund(d) {
			return errors.New("the refund has been finished meanwhile")
		}
		return edit(r, &r.Refunds[r.indexOfRefund(d.Refund)])
	})
	return err
}
