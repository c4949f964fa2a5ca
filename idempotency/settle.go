package idempotency

import (
	"context"
	"errors"
	"net/http"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

var (
	errDecision  = &plugin.Problem{Status: http.StatusBadRequest, Code: "invalid", Message: "decision: expected keep, cancel or close"}
	errNoMark    = &plugin.Problem{Status: http.StatusNotFound, Code: "not_found", Message: "nothing with this ID is marked"}
	errUnsettled = &plugin.Problem{Status: http.StatusConflict, Code: "conflict"}
)

// A Decision is an operator's word on a marked call.
type Decision string

// The decisions.
const (
	Keep   Decision = "keep"   // it stands, as the service has authorized it
	Cancel Decision = "cancel" // the service is to undo it
	Close  Decision = "close"  // all is square with the service: an unfinished call is Cancelled, and nothing more is sent
)

// Settle carries out a decision, takes the call's marks away, and returns the call as it then stands.
func (s *Store[T]) Settle(ctx context.Context, id string, decision Decision) (Call[T], error) {
	if decision != Keep && decision != Cancel && decision != Close {
		return Call[T]{}, errDecision
	}
	if s.host.Standby() {
		return Call[T]{}, grid.ErrStandby // before the service is asked
	}
	s = s.latest.Load()
	keys := []string{markKey(id, Stuck), markKey(id, Contradicted)}
	marks, err := s.marks.GetMany(ctx, keys...)
	if err != nil {
		return Call[T]{}, err
	}
	m, found := marks[keys[0]]
	if !found {
		if m, found = marks[keys[1]]; !found {
			return Call[T]{}, errNoMark
		}
	}
	e, found, err := s.records.GetEntry(ctx, m.Record)
	if err == nil && found && e.Value.ID == id { // a mark can outlive its record
		m.Call, err = s.decide(ctx, e, m.Cause, decision)
	}
	if errors.Is(err, grid.ErrCondition) {
		return Call[T]{}, errUnsettled.With("the call has just changed; look at it again")
	} else if err != nil {
		return Call[T]{}, err
	}
	txn := s.host.Grid().Txn()
	s.marks.In(txn).Remove(keys[0])
	s.marks.In(txn).Remove(keys[1])
	return m.Call, txn.Commit(ctx)
}

func (s *Store[T]) decide(ctx context.Context, e entry[T], cause Cause, decision Decision) (Call[T], error) {
	state, cancelled := e.Value.State, Result{State: Cancelled, Reference: e.Value.Reference}
	switch {
	case (state == Initial || state == Cancelling) && cause == Contradicted: // and its repair has not failed
		return Call[T]{}, errUnsettled.With("it is being cancelled; close it once that is done")
	case state == Initial:
		return s.decideInitial(ctx, e, decision)
	case state == Cancelling && decision == Close:
		return s.finish(ctx, e, cancelled)
	case state == Discarded && decision == Close: // which ends its watch; Finish has run
		e.Value.Result = cancelled
		return e.Value.Call, s.records.Put(ctx, e.Key, e.Value, grid.IfVersion(e.Version), grid.TTL(s.options.Keep))
	case decision == Close, decision == Keep && state == Authorized, decision == Cancel && state == Cancelled:
		return e.Value.Call, nil
	default:
		return Call[T]{}, errUnsettled.With("it is %s already; square it with the service by hand, and then close it", state)
	}
}

// decideInitial goes by the service's word. Only Close needs none, for a service that gives none.
func (s *Store[T]) decideInitial(ctx context.Context, e entry[T], decision Decision) (Call[T], error) {
	if e.Value.Running && s.host.Now().Before(e.Value.SendBy) {
		return Call[T]{}, errUnsettled.With("its caller is repeating it just now; look at it again")
	}
	result, found, err := s.ask(ctx, e.Value.Call)
	authorized := err == nil && found && result.State == Authorized
	stands := authorized || errors.Is(err, ErrContradiction)
	switch {
	case authorized && decision == Keep:
		return s.finish(ctx, e, result)
	case stands && decision == Cancel:
		return s.startCancel(ctx, e, result.Reference)
	case authorized:
		return Call[T]{}, errUnsettled.With("the service has it as authorized, so keep it or cancel it")
	case stands:
		return Call[T]{}, errUnsettled.With("the service has authorized something else under its ID, so cancel it")
	case err == nil && !found: // it may yet arrive, and only the repair watches for that
		return Call[T]{}, errUnsettled.With("the service answers that it has no such call, so the repair will end it")
	case decision != Close:
		return Call[T]{}, errUnsettled.With("the service does not answer that it is authorized, so it can only be closed")
	}
	return s.finish(ctx, e, Result{State: Cancelled, Reference: result.Reference})
}
