package idempotency

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/grid"
)

// maxRounds bounds how often a write that lost a race is tried again.
const maxRounds = 8

// A Request is one arrival of a request, first or repeated.
type Request struct {
	Caller string // who sent it; two callers' keys never meet
	Key    string
	// Content is what a repeat must have too. A plain hash of its JSON is stored, so give an HMAC in
	// place of a secret that can be guessed, such as a card number.
	Content any
	// Slot starts every key that Begin and Finish write, and is made by the function Slot. It must
	// follow from Caller and Key alone, or a repeat misses the first. Empty spreads the requests.
	Slot string
	// ID, if set, is the call's. Derive it from something that Begin uses up, such as a voucher: the
	// service can then tell a repeat also after a restore has lost the first request.
	ID string
	// Recovered says that this is such a repeat: the service has the call, and the grid does not. It
	// then counts as one from before the restore.
	Recovered bool
}

// A Begin checks a new request, and returns the input for its call, which is stored as JSON. The
// steps that it adds to txn commit together with the reservation of the key. If one of their
// conditions fails, it runs again. Its error refuses the request, and leaves the key free.
type Begin[T any] func(ctx context.Context, txn *grid.Txn, id string) (T, error)

// Do returns the request's call in its final state. For a new key it runs begin and sends the call.
// For one whose call is still Initial it asks the service, and sends again only if that has nothing.
// After grid.ErrUnknown, a repeat learns the outcome; without one, the call is undone.
func (s *Store[T]) Do(ctx context.Context, request Request, begin Begin[T]) (Call[T], error) {
	s = s.latest.Load()
	if err := checkKey(request.Key); err != nil {
		return Call[T]{}, err
	}
	content, err := json.Marshal(request.Content)
	if err != nil {
		return Call[T]{}, fmt.Errorf("idempotency: content: %w", err)
	}
	key, fingerprint := request.Slot+digest(request.Caller, request.Key), digest(string(content))

	// The time runs from before the write, so that a node that freezes after it does not send.
	ctx, cancel := context.WithTimeout(ctx, s.options.Timeout)
	defer cancel()
	now := s.host.Now().UTC()
	var refusal error
	for range maxRounds {
		e, found, err := s.records.GetEntry(ctx, key)
		txn := s.host.Grid().Txn()
		switch {
		case err != nil:
			return Call[T]{}, err
		case !found && refusal != nil:
			return Call[T]{}, refusal
		case !found:
			id, created := cmp.Or(request.ID, digest(s.options.Name, key, fingerprint, now.Format(time.RFC3339Nano))), now
			if request.Recovered {
				created = s.host.Rewound().UTC()
			}
			e = entry[T]{Key: key, Value: record[T]{Fingerprint: fingerprint, Call: Call[T]{ID: id, Created: created, Result: Result{State: Initial}}}}
			// Look again after a refusal: a twin of this request may have used up what begin needs.
			if e.Value.Input, refusal = begin(ctx, txn, id); refusal != nil {
				continue
			}
		case e.Value.Fingerprint != fingerprint:
			return Call[T]{}, grid.ErrKeyReused
		case e.Value.State == Cancelling:
			return Call[T]{}, errCancelling
		case e.Value.State != Initial:
			return e.Value.Call, nil
		case e.Value.Running && now.Before(e.Value.SendBy):
			return Call[T]{}, ErrInFlight
		}
		e.Value.Running, e.Value.SendBy = true, now.Add(s.options.Timeout)
		if err := s.claim(ctx, txn, &e); err == nil {
			return s.attempt(ctx, e, found || request.Recovered)
		} else if !errors.Is(err, grid.ErrCondition) {
			return Call[T]{}, err
		}
	}
	return Call[T]{}, ErrInFlight
}

// claim stores a record as running, with a new deadline.
func (s *Store[T]) claim(ctx context.Context, txn *grid.Txn, e *entry[T]) error {
	unchanged := grid.IfAbsent()
	if e.Version != 0 {
		unchanged = grid.IfVersion(e.Version)
	}
	s.deadlines.In(txn).Put(e.Key, e.Value.ID, grid.TTL(s.options.RepairAfter))
	s.records.In(txn).Put(e.Key, e.Value, unchanged, grid.TTL(0))
	if err := txn.Commit(ctx); err != nil {
		return err
	}
	e.Version = txn.Version(txn.Len() - 1)
	return nil
}

// attempt learns the outcome of a claimed call, and stores it.
func (s *Store[T]) attempt(ctx context.Context, e entry[T], repeated bool) (Call[T], error) {
	result, err := s.send(ctx, e.Value.Call, repeated)
	ctx = context.WithoutCancel(ctx) // what was learned is stored even if the caller has gone
	if err == nil {
		var call Call[T]
		if call, err = s.store(ctx, e, result); err == nil || errors.Is(err, ErrInFlight) {
			return call, err
		}
	} else if errors.Is(err, ErrContradiction) {
		if err = s.mark(ctx, e, Contradicted, err); err == nil {
			if _, err = s.startCancel(ctx, e, result.Reference); err == nil {
				return Call[T]{}, errCancelling
			}
		}
	}
	// The cause may name addresses behind this node, so it is for the operator alone.
	s.host.Logger().Warn("the outcome of a downstream call is not stored; a repeat or the repair will settle it", "call", e.Value.ID, "cause", err)
	e.Value.Running = false
	if err := s.records.Put(ctx, e.Key, e.Value, grid.IfVersion(e.Version), grid.TTL(0)); errors.Is(err, grid.ErrCondition) {
		if current, err := s.reread(ctx, e); err == nil && current.Value.State == Discarded {
			s.watchAgain(ctx, current)
		}
	}
	return Call[T]{}, errUnknown
}

func (s *Store[T]) send(ctx context.Context, call Call[T], repeated bool) (Result, error) {
	if repeated {
		if result, found, err := s.ask(ctx, call); err != nil || found {
			return result, err
		}
	}
	if !s.host.Now().Before(call.SendBy) {
		return Result{}, errors.New("the time to send it has passed")
	}
	result, err := s.options.Downstream.Send(ctx, call)
	if err == nil {
		err = result.check()
	}
	return result, err
}

// store makes result final, unless another attempt or the repair has decided first. It returns
// what holds.
func (s *Store[T]) store(ctx context.Context, e entry[T], result Result) (Call[T], error) {
	for range maxRounds {
		call, err := s.finish(ctx, e, result)
		if !errors.Is(err, grid.ErrCondition) {
			return call, err
		}
		if e, err = s.reread(ctx, e); err != nil {
			return Call[T]{}, err
		}
		switch e.Value.State {
		case Initial:
			continue
		case Cancelling:
			return Call[T]{}, errCancelling
		case Discarded:
			s.watchAgain(ctx, e)
		}
		return e.Value.Call, nil
	}
	return Call[T]{}, errors.New("the record keeps changing, or Finish adds a condition that fails")
}

func (s *Store[T]) reread(ctx context.Context, old entry[T]) (entry[T], error) {
	e, found, err := s.records.GetEntry(ctx, old.Key)
	if err == nil && (!found || e.Value.ID != old.Value.ID) {
		err = errors.New("this node stood still until the request was forgotten: reconcile the call with the service")
	}
	return e, err
}
