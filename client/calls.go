package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/native"
	"github.com/paygrid/paygrid/internal/telemetry/tracing"
)

// Get implements api.Backend.
func (b *backend) Get(ctx context.Context, mapName, key string) (entry *api.Entry, err error) {
	if err := api.CheckKey(key); err != nil {
		return nil, err
	}
	err = b.failOver(ctx, b.leader(mapName, key), func(a attempt) error {
		w := a.request(len(mapName) + len(key))
		w.Text(mapName)
		w.Text(key)
		r, err := a.call(ctx, b.connection(a.server), native.Get, w.Buffer)
		if err != nil {
			return err
		}
		if r.Bool() {
			entry = new(api.DecodeEntry(r))
		}
		return r.Close()
	})
	if err != nil {
		return nil, outcome(ctx, err, false)
	}
	return entry, nil
}

// Query implements api.Backend.
func (b *backend) Query(ctx context.Context, query api.Query) (result api.QueryResult, err error) {
	if len(query.Argument) > api.MaxRequest {
		return result, api.ErrTooLarge.With("argument: the limit is 16 MiB")
	}
	err = b.failOver(ctx, nil, func(a attempt) error {
		w := a.request(64 + len(query.Where))
		query.Encode(&w)
		r, err := a.call(ctx, b.connection(a.server), native.Query, w.Buffer)
		if err != nil {
			return err
		}
		result = api.DecodeQueryResult(r)
		return r.Close()
	})
	return result, outcome(ctx, err, false)
}

// Write implements api.Backend.
func (b *backend) Write(ctx context.Context, request command.Request) (command.Result, error) {
	// The node checks too, but it drops a connection on which too large a request arrives.
	if err := api.CheckRequest(&request); err != nil {
		return nil, err
	}
	changes := slices.ContainsFunc(request.Ops, command.Op.Writes)
	if changes {
		request.ID = command.NewRequestID(time.Now())
	}
	request.Trace = tracing.Stored(ctx)
	var (
		result    command.Result
		partial   *api.PartialError // the ops that no try has answered
		applied   time.Time         // the start of the first try that may have changed something
		uncertain bool
	)
	size := (&command.Command{Request: request}).Size()
	err := b.failOver(ctx, b.leader(request.Ops[0].Target, request.Ops[0].Key), func(a attempt) error {
		if !applied.IsZero() {
			request.Age = max(a.start.Sub(applied), 1)
		}
		w := a.request(size)
		request.Encode(&w)
		r, err := a.call(ctx, b.connection(a.server), native.Write, w.Buffer)
		if err == nil {
			result, partial, err = decodeWrite(r, result, partial)
		}
		uncertain = uncertain || changes && errors.Is(err, api.ErrUnknown)
		if applied.IsZero() && (uncertain || changes && partial != nil) {
			applied = a.start
		}
		return err
	})
	if err = outcome(ctx, err, uncertain); partial != nil {
		partial.Err = err
		return result, partial
	}
	return result, err
}

// decodeWrite reads a try's answer, and fills its gaps from the earlier tries'. An op that one of those
// applied must not be reported as unanswered, or the caller would make it again.
func decodeWrite(r *wire.Reader, earlier command.Result, lacked *api.PartialError) (result command.Result, partial *api.PartialError, err error) {
	result = command.DecodeResult(r)
	unanswered := wire.List(r, func(r *wire.Reader) int { return int(r.Int()) })
	if unanswered != nil {
		err = api.DecodeError(r.Bytes())
	}
	if r.Close() != nil {
		return earlier, lacked, api.ErrUnknown.With("outcome unknown: the answer is malformed; use a client of the same release as the node")
	}
	var still []int
	for _, i := range unanswered {
		if lacked == nil || slices.Contains(lacked.Ops, i) {
			still = append(still, i)
		} else {
			result[i] = earlier[i]
		}
	}
	if still == nil {
		return result, nil, nil
	}
	return result, &api.PartialError{Ops: still}, err
}
