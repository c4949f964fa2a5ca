package listeners

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A receipt names one lease of one task. It holds all that an ack needs, so that any later
// leader can ack it.
type receipt struct {
	Shard          int
	ID             uint64
	Turn, Attempts uint32
}

const receiptFormat = "%x-%x-%x-%x"

func (r receipt) String() string {
	return fmt.Sprintf(receiptFormat, r.ID, r.Shard, r.Turn, r.Attempts)
}

func parseReceipt(text string) (r receipt, ok bool) {
	_, err := fmt.Sscanf(text, receiptFormat, &r.ID, &r.Shard, &r.Turn, &r.Attempts)
	// No lease has a turn below 2, and an ack with turn 0 would pass for any.
	return r, err == nil && r.String() == text && r.Turn > 1 && r.Shard >= 0 && r.Shard < command.MaxShards
}

type ackRequest struct {
	Queue    string
	Shard    int
	Receipts []receipt
	Report   api.Report
}

// Ack commits an outside worker's report on its tasks, and returns the receipts that are no
// longer good.
func (e *Engine) Ack(ctx context.Context, queue string, receipts []string, report api.Report) ([]string, error) {
	if e.options.Cluster.Shards() == 0 {
		return nil, api.ErrUnavailable.With("this node has not yet met its cluster; nothing was applied")
	}
	ctx, cancel := context.WithTimeout(ctx, api.Timeout)
	defer cancel()
	byShard := map[int][]receipt{}
	for i, text := range receipts {
		r, ok := parseReceipt(text)
		if !ok || !e.exists(ctx, r.Shard) {
			return nil, api.ErrInvalid.With("receipts[%d]: %.60q is not one that a claim gave", i, text)
		}
		byShard[r.Shard] = append(byShard[r.Shard], r)
	}
	var (
		lost   []string
		mu     sync.Mutex
		shards errgroup.Group
	)
	for shard, part := range byShard {
		shards.Go(func() error {
			refused, doubt, err := e.ackFamily(ctx, ackRequest{queue, shard, part, report})
			if err == nil && doubt && len(refused) > 0 {
				return api.ErrUnknown.With("the leader changed, and a receipt is no longer good: either this call settled it, or it was lost before")
			}
			mu.Lock()
			defer mu.Unlock()
			for _, r := range refused {
				lost = append(lost, r.String())
			}
			return err
		})
	}
	err := shards.Wait()
	if err != nil && len(byShard) > 1 {
		err = api.ErrUnknown.With("some of the receipts may have been settled; send them again: %v", err)
	}
	return lost, err
}

// exists also knows of a shard that was split off a moment ago.
func (e *Engine) exists(ctx context.Context, shard int) bool {
	for id := 0; id < e.options.Cluster.Shards() && shard >= e.options.Cluster.Shards(); id++ {
		if _, err := e.options.Children(ctx, id); err != nil {
			return true // and the ack fails as any other would now
		}
	}
	return shard < e.options.Cluster.Shards()
}

// ackFamily returns the receipts that neither a shard knows, nor one that was split from it and may have
// got their tasks. doubt says that a try without an answer may have settled those.
func (e *Engine) ackFamily(ctx context.Context, request ackRequest) (lost []receipt, doubt bool, err error) {
	if lost, doubt, err = e.ackShard(ctx, &request); len(lost) == 0 {
		return nil, doubt, err
	}
	children, err := e.options.Children(ctx, request.Shard)
	for _, child := range slices.Backward(children) {
		if err == nil && len(lost) > 0 {
			var again bool
			lost, again, err = e.ackFamily(ctx, ackRequest{request.Queue, child, lost, request.Report})
			doubt = doubt || again
		}
	}
	if err != nil && (doubt || len(request.Receipts) > 1) {
		err = api.ErrUnknown.With("some of the receipts may have been settled; send them again: %v", err)
	}
	return lost, doubt, err
}

func (e *Engine) ackShard(ctx context.Context, request *ackRequest) (_ []receipt, doubt bool, _ error) {
	for {
		lost, err := callPeer[[]receipt](ctx, e, e.options.Cluster.Leader(request.Shard), methodAck, api.Timeout/4, request)
		if err == nil {
			return *lost, doubt, nil
		}
		if doubt = doubt || !errors.Is(err, errElsewhere); wait.For(ctx, 25*time.Millisecond) {
			continue
		} else if doubt {
			return nil, true, api.ErrUnknown.With("shard %d did not answer in time, and may have settled the receipts", request.Shard)
		}
		return nil, false, api.ErrUnavailable.With("shard %d has no leader that answers; nothing was applied", request.Shard)
	}
}

func (e *Engine) answerAck(_ string, request *ackRequest) (*[]receipt, error) {
	d := e.dispatcherOf(request.Shard)
	if d == nil {
		return nil, nil
	}
	subscription, p := (*d.subscriptions.Load())[request.Queue], e.queuePool(request.Queue)
	if p == nil || subscription.Name == "" || !e.claimable(&subscription) {
		return &request.Receipts, nil // no lease of such a queue is good
	}
	// A split or a handover waits for this, and so leaves no ack in doubt.
	s := (*d.schedules.Load())[request.Queue]
	if s == nil || !d.begin(s) {
		return nil, nil
	}
	defer d.end(s)
	acks := make([]command.Ack, len(request.Receipts))
	for i, r := range request.Receipts {
		acks[i] = judge(&subscription, &outbox.Item{ID: r.ID, Turn: r.Turn, Attempts: r.Attempts}, asError(&request.Report))
		if request.Report.Outcome == api.Extended {
			acks[i].Kind = command.Extend
		}
	}
	result, err := d.commitAcks(acks)
	if err != nil {
		return nil, err
	}
	lost := []receipt{}
	for i, r := range request.Receipts {
		if result[i].Version == 0 {
			lost = append(lost, r)
		} else {
			p.record(acks[i : i+1])
		}
	}
	return &lost, nil
}

// asError returns what a handler would for the same outcome.
func asError(report *api.Report) error {
	cause := errors.New(cmp.Or(report.Error, "an outside worker failed, and gave no cause"))
	switch report.Outcome {
	case api.Acknowledged:
		return nil
	case api.Failed:
		return &api.LaterError{After: report.After, Err: cause}
	case api.GivenUp:
		return &api.GiveUpError{Err: cause}
	default:
		return &api.LaterError{After: report.After}
	}
}
