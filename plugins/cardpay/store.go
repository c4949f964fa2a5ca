package cardpay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const (
	// atOnce is the TTL that hands a deadline to its listener without delay.
	atOnce = time.Nanosecond

	// maxRaces bounds the times that one change starts over because another came first.
	maxRaces = 4 * maxTransfers
)

// errUnchanged ends a change that finds nothing to do.
var errUnchanged = errors.New("nothing to change")

// load returns a record and its version, or errNoPayment.
func (s *service) load(ctx context.Context, id string) (record, uint64, error) {
	entry, found, err := s.payments.GetEntry(ctx, id)
	switch {
	case err != nil:
		return record{}, 0, err
	case !found, !entry.Value.isOwn(ctx):
		return record{}, 0, errNoPayment
	case entry.Value.Format > recordFormat:
		return record{}, 0, problem.Unavailable("payment %s was written by a newer paygrid; use an upgraded node", id)
	}
	return entry.Value, entry.Version, nil
}

// lookUp returns the payment as it stands. The listener may be far behind, so a record
// whose deadline is gone is shown as what it has become.
func (s *service) lookUp(ctx context.Context, id string) (record, error) {
	r, _, err := s.load(ctx, id)
	if err != nil || !r.onTheClock() {
		return r, err
	}
	if r.InTable {
		return s.lookAtRow(ctx, r), nil
	}
	if _, waiting, err := s.deadlinesOf(&r).Get(ctx, id); err != nil || waiting {
		return r, err
	}
	// A confirm also removes the deadline, so only a second look at the record tells the two apart.
	again, _, err := s.load(ctx, id)
	if again.Reference == r.Reference {
		if again.lapse(s.now()); again.manual() { // to show the release too; the transaction is dropped
			again.reviewHold(s.deadlinesOf(&again).In(s.host.Grid().Txn()), s.now())
		}
	}
	return again, err
}

// An edit changes a record, and may add steps on its deadlines to the same transaction.
type edit func(r *record, deadlines grid.MapTxn[string, deadline]) error

// commit applies an edit to a record that was read at version. It fails with grid.ErrCondition if
// the record has changed since, or if a condition of the edit's own does not hold.
func (s *service) commit(ctx context.Context, r record, version uint64, edit edit) (record, error) {
	return s.commitIn(ctx, s.host.Grid().Txn(), r, version, edit)
}

// commitIn is commit after the steps that txn already has.
func (s *service) commitIn(ctx context.Context, txn *grid.Txn, r record, version uint64, edit edit) (record, error) {
	labelTrace(ctx, r.ID)
	edited := r
	edited.Format = max(r.Format, s.format())
	edited.Captures, edited.Refunds = slices.Clone(r.Captures), slices.Clone(r.Refunds)
	s.payments.In(txn).Check(r.ID, grid.IfVersion(version))
	deadlines := s.deadlinesOf(&r).In(txn)
	if err := edit(&edited, deadlines); err != nil {
		return r, err
	}
	s.complete(ctx, deadlines, &r, &edited)
	if edited.CardToken != r.CardToken {
		if err := s.saveCard(txn, &r, edited.CardToken); err != nil {
			return r, err
		}
	}
	putStep := txn.Len()
	s.encoded.In(txn).Put(r.ID, edited.encode(), s.lifetime(&edited))
	if edited.unsettled() {
		s.summaries.In(txn).Put(r.ID, edited.summary(), s.lifetime(&edited))
	} else if r.unsettled() {
		s.unsettled.In(txn).Remove(r.ID)
	}
	if !r.lost() {
		s.feed(txn, &r, &edited)
	}
	if err := txn.Commit(ctx); err != nil {
		return r, err
	}
	if edited.Status == authorized && !edited.InTable {
		s.recent.put(versioned{edited, txn.Version(putStep)})
	}
	if edited.Status != r.Status {
		s.metrics.payments.WithLabelValues(r.Acquirer, edited.Status).Inc()
	}
	if edited.Attention != r.Attention && edited.Attention != "" {
		s.tell(&edited)
	} else if edited.Attention != r.Attention {
		s.watch.wake()
	}
	return edited, nil
}

// complete adds what follows from any edit.
func (s *service) complete(ctx context.Context, deadlines grid.MapTxn[string, deadline], before, r *record) {
	if r.manual() {
		r.reviewHold(deadlines, s.now())
	}
	schedule(deadlines, before, r)
	r.followStatus()
	for i := len(before.History); i < len(r.History); i++ {
		r.History[i].By = s.callerName(ctx)
	}
	if s.cardIsDue(r) {
		r.SealedCard = nil
	}
}

// format is that of the records which this node may write.
func (s *service) format() int { return max(min(s.host.Format(), recordFormat), 1) }

// lifetime is unlimited for an open payment, which must outlive any outage.
func (s *service) lifetime(r *record) grid.Option {
	if r.finished() {
		return grid.TTL(s.setup().Retention)
	}
	return grid.TTL(0)
}

// change commits an edit to the current record, starting over whenever another writer came first.
// So a payment that finishes between a read and its write stays finished.
func (s *service) change(ctx context.Context, id string, edit edit) (record, error) {
	for range maxRaces {
		r, version, err := s.load(ctx, id)
		if err != nil {
			return r, err
		}
		r, err = s.commit(ctx, r, version, edit)
		if errors.Is(err, errUnchanged) {
			return r, nil
		}
		if refusal, ok := errors.AsType[*grid.TxnError](err); !ok || refusal.Step != 0 || !errors.Is(err, grid.ErrCondition) {
			return r, err
		}
	}
	return record{}, problem.Unavailable("payment %s is being changed by too many callers at once", id)
}

// changeInTime is change for an edit that needs the payment's deadline to be there.
func (s *service) changeInTime(ctx context.Context, id, action string, edit edit) (record, error) {
	r, err := s.change(ctx, id, edit)
	if errors.Is(err, grid.ErrCondition) {
		r.lapse(s.now())
		return r, wrongStatus(&r, action)
	}
	return r, err
}

// open returns the payment with its card in clear.
func (s *service) open(r *record) (acquirer.Payment, error) {
	key, err := s.keys.Key(r.KeyID)
	if err != nil {
		return acquirer.Payment{}, err
	}
	card, err := key.Open(r.ID, r.SealedCard)
	return r.forAcquirer(card), err
}
