package listeners

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// relayed is a call of a handler, on its way to a node that has it.
type relayed struct {
	names   []string
	timeout time.Duration // 0 for none
	batch   []api.Delivery
}

// encodeRelayed returns a request with the first n of batch.
func encodeRelayed(ctx context.Context, names []string, batch []api.Delivery) (request []byte, n int) {
	var w wire.Writer
	w.Count(len(names))
	for _, name := range names {
		w.Text(name)
	}
	var timeout time.Duration
	if deadline, ok := ctx.Deadline(); ok {
		timeout = max(time.Until(deadline), 1)
	}
	w.Int(int64(timeout))
	for ; n < len(batch) && len(w.Buffer) < maxRelayBytes; n++ {
		d := &batch[n]
		d.Encode(&w)
		w.Text(d.ID)
		w.Text(d.Source)
		w.Int(int64(d.Attempt))
		w.Int(d.Created.UnixNano())
		w.Byte(byte(d.Priority))
		w.Count(len(d.Merged))
		for _, value := range d.Merged {
			w.Bytes(value)
		}
	}
	return w.Buffer, n
}

func decodeRelayed(request []byte) (relayed, error) {
	r := wire.NewReader(request)
	call := relayed{names: wire.List(r, (*wire.Reader).Text), timeout: time.Duration(r.Int())}
	for r.More() {
		call.batch = append(call.batch, api.Delivery{
			Event: api.DecodeEvent(r), ID: r.Text(), Source: r.Text(), Attempt: int(r.Int()), Created: time.Unix(0, r.Int()),
			Priority: command.Priority(r.Byte()), Merged: wire.List(r, (*wire.Reader).Bytes),
		})
	}
	if len(call.names) == 0 || len(call.batch) == 0 {
		r.Fail()
	}
	return call, r.Close()
}

// An outcome is as much of a handler's error as judge looks at. nil is success.
type outcome struct {
	Message   string
	GivenUp   bool
	Postponed bool
	After     time.Duration
}

func (o *outcome) Error() string { return o.Message }

func (o *outcome) Unwrap() error {
	switch cause := errors.New(o.Message); {
	case o.GivenUp:
		return &api.GiveUpError{Err: cause}
	case o.Postponed:
		return &api.LaterError{After: o.After}
	default:
		return &api.LaterError{After: o.After, Err: cause}
	}
}

// encodeOutcomes returns what a handler's error means for each of its n deliveries.
func encodeOutcomes(err error, n int) []byte {
	failures, partly := errors.AsType[api.BatchError](err)
	outcomes := make([]*outcome, n)
	for i := range outcomes {
		if partly {
			err = failures[i]
		}
		if err == nil {
			continue
		}
		o := &outcome{Message: clip(err)}
		_, o.GivenUp = errors.AsType[*api.GiveUpError](err)
		if later, asked := errors.AsType[*api.LaterError](err); asked {
			o.Postponed, o.After = later.Err == nil, later.After
		}
		outcomes[i] = o
	}
	reply, _ := json.Marshal(outcomes) // plain data always encodes
	return reply
}

func decodeOutcomes(reply []byte, n int) (outcomes []*outcome, _ error) {
	if json.Unmarshal(reply, &outcomes) != nil || len(outcomes) != n {
		return nil, fmt.Errorf("the node that ran the handler did not say what became of all %d deliveries", n)
	}
	return outcomes, nil
}
