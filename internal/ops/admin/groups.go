package admin

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/shard"
)

// settleStep keeps a large group from holding up a shard's log.
const settleStep = 4096

// A groupPart is one shard's part of a group's figures.
type groupPart struct {
	api.GroupStats
	ErrorDue int64 // of the task that Error is from. No task keeps the time of its failure, and this is soon after it
}

func (p *groupPart) add(other *groupPart) {
	p.Pending, p.Dead, p.OldestSeconds = p.Pending+other.Pending, p.Dead+other.Dead, max(p.OldestSeconds, other.OldestSeconds)
	if other.Error != "" && other.ErrorDue >= p.ErrorDue {
		p.Error, p.ErrorDue = other.Error, other.ErrorDue
	}
}

func partOf(parts map[string]*groupPart, group string) *groupPart {
	if parts[group] == nil {
		parts[group] = &groupPart{GroupStats: api.GroupStats{Group: group}}
	}
	return parts[group]
}

func readGroups(ctx context.Context, replica *shard.Replica, queue string) (map[string]*groupPart, error) {
	var items *outbox.Outbox
	var now int64
	if err := replica.Read(ctx, func(s *fsm.State, at int64) { items, now = s.Outbox().Copy(), at }); err != nil {
		return nil, err
	}
	parts := map[string]*groupPart{}
	for item := range items.Items(queue, false) {
		partOf(parts, item.Group()).add(&groupPart{api.GroupStats{Pending: 1, OldestSeconds: time.Duration(now - item.Created).Seconds(), Error: item.Error}, item.Due})
	}
	for item := range items.Items(queue, true) {
		partOf(parts, item.Group()).add(&groupPart{api.GroupStats{Dead: 1, Error: item.Error}, item.Due})
	}
	return parts, nil
}

// Groups lists the groups of a queue that have tasks: the failing ones first, then by their backlogs.
func (a *Admin) Groups(ctx context.Context, queue string) ([]api.GroupStats, error) {
	if err := a.checkGrouped(ctx, queue); err != nil {
		return nil, err
	}
	shards, err := a.groups.CallAll(ctx, queue)
	sums := map[string]*groupPart{}
	for _, parts := range shards {
		for group, part := range parts {
			partOf(sums, group).add(part)
		}
	}
	all := make([]api.GroupStats, 0, len(sums))
	for _, sum := range sums {
		all = append(all, sum.GroupStats)
	}
	slices.SortFunc(all, func(a, b api.GroupStats) int {
		return cmp.Or(min(len(b.Error), 1)-min(len(a.Error), 1), cmp.Compare(b.Pending, a.Pending), cmp.Compare(a.Group, b.Group))
	})
	return all, err
}

// A groupRequest is one step of a retry or a drop, on a group's waiting tasks or on its dead letters.
type groupRequest struct {
	Queue, Group string
	Kind         command.AckKind
	After        uint64 // an ID
}

type groupProgress struct {
	Changed int
	Last    uint64 // the ID after which the shard may have more, or the highest number
}

func settleGroup(ctx context.Context, replica *shard.Replica, request groupRequest) (groupProgress, error) {
	progress := groupProgress{Last: math.MaxUint64}
	var items *outbox.Outbox
	if err := replica.Read(ctx, func(s *fsm.State, _ int64) { items = s.Outbox().Copy() }); err != nil {
		return progress, err
	}
	var acks []command.Ack
	for item := range items.Items(request.Queue, request.Kind == command.Revive || request.Kind == command.Discard) {
		if item.ID <= request.After || item.Group() != request.Group || request.Kind == command.Postpone && item.Attempts == 0 {
			continue
		}
		if acks = append(acks, command.Ack{Subscription: request.Queue, ID: item.ID, Kind: request.Kind}); len(acks) == settleStep {
			progress.Last = item.ID
			break
		}
	}
	if len(acks) == 0 {
		return progress, nil
	}
	result, err := replica.Propose(ctx, command.Command{Kind: command.Acknowledge, Acks: acks})
	for i := range result {
		progress.Changed += int(result[i].Version)
	}
	return progress, err
}

// RetryGroup makes a group's failed tasks due now, which also closes its breaker, and revives its dead letters.
func (a *Admin) RetryGroup(ctx context.Context, queue, group string) (int, error) {
	return a.ackGroup(ctx, queue, group, command.Postpone, command.Revive)
}

// DropGroup forgets a group's waiting tasks and dead letters.
func (a *Admin) DropGroup(ctx context.Context, queue, group string) (int, error) {
	return a.ackGroup(ctx, queue, group, command.Done, command.Discard)
}

func (a *Admin) ackGroup(ctx context.Context, queue, group string, kinds ...command.AckKind) (changed int, err error) {
	if err := a.checkGrouped(ctx, queue); err != nil {
		return 0, err
	} else if c, err := a.schema.Catalog(); err == nil && c.Standby() {
		return 0, api.ErrStandby
	}
	for _, kind := range kinds {
		for request := (groupRequest{Queue: queue, Group: group, Kind: kind}); request.After != math.MaxUint64; {
			shards, err := a.settle.CallAll(ctx, request)
			request.After = math.MaxUint64
			for _, progress := range shards {
				changed, request.After = changed+progress.Changed, min(request.After, progress.Last)
			}
			if err != nil {
				return changed, api.ErrUnknown.With("only a part of the group may have been changed; repeat the request: %v", err)
			}
		}
	}
	return changed, nil
}

func (a *Admin) checkGrouped(ctx context.Context, queue string) error {
	c, err := a.schema.CurrentCatalog(ctx)
	if err != nil {
		return err
	}
	if subscription := c.Subscriptions()[queue]; !subscription.Grouped() {
		return api.ErrNotFound.With("there is no queue %.140q with groups; paygrid queue list shows the queues", queue)
	}
	return nil
}
