package cardpay

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/grid"
)

const rewritesAtOnce = 32

// A rewriting counts what became of some records.
type rewriting struct{ changed, busy atomic.Int64 }

// rewrite changes how records are stored, and never what they say: no status, no deadline and no TTL.
// alter returns errUnchanged for a record that needs nothing. It needs cluster format 2.
func (s *service) rewrite(ctx context.Context, entries []grid.Entry[string, record], alter func(*record) error) (*rewriting, error) {
	var (
		count  rewriting
		writes errgroup.Group
	)
	if len(entries) > 0 {
		if err := s.checkRoom(ctx, entries[0].Key); err != nil {
			return &count, err
		}
	}
	writes.SetLimit(rewritesAtOnce)
	for _, entry := range entries {
		writes.Go(func() error {
			if err := s.rewriteOne(ctx, entry.Value, entry.Version, alter, &count); err != nil {
				return fmt.Errorf("payment %s: %w", entry.Key, err)
			}
			return nil
		})
	}
	return &count, writes.Wait()
}

// checkRoom fails while a payment's shard takes nothing new. A change to a payment passes every bound,
// so a rewrite of millions would use up the room that is kept for reversals. The last step always fails.
func (s *service) checkRoom(ctx context.Context, id string) error {
	txn := s.host.Grid().Txn()
	s.payments.In(txn).Put("{"+id+"}/room", record{})
	s.payments.In(txn).Check(id, grid.IfVersion(math.MaxUint64))
	err := txn.Commit(ctx)
	if errors.Is(err, grid.ErrCondition) {
		return nil
	} else if refusal, ok := errors.AsType[*grid.TxnError](err); ok {
		return refusal.Err
	}
	return err
}

func (s *service) rewriteOne(ctx context.Context, r record, version uint64, alter func(*record) error, count *rewriting) error {
	for range maxRaces {
		// Its attempt holds the version, and would take a new one for an expiry and reverse the payment.
		if r.Status == authorizing || r.Format > recordFormat {
			break
		}
		err := alter(&r)
		if err == nil {
			r.Format = recordFormat
			err = s.encoded.Put(ctx, r.ID, r.encode(), grid.IfVersion(version), grid.KeepTTL())
		}
		if errors.Is(err, grid.ErrCondition) {
			if r, version, err = s.load(ctx, r.ID); err == nil {
				continue
			}
		}
		switch {
		case err == nil:
			count.changed.Add(1)
		case errors.Is(err, errUnchanged), errors.Is(err, errNoPayment):
			return nil
		}
		return err
	}
	count.busy.Add(1)
	return nil
}
