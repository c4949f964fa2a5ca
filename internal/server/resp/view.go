package resp

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"sync"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

const (
	errCrossSlot replyError = "CROSSSLOT Keys in request don't hash to the same slot; give them the same part in {braces}. Nothing was applied"
	errAllSlots  replyError = "CROSSSLOT this command reads every slot, so no transaction or script can have it"
	errTooMany   replyError = "ERR a transaction or script has room for 999 writes and keys read, together. Nothing was applied"
)

// A view is the backend of one attempt at a transaction. It notes the version of each entry that is
// read, and keeps the writes to itself, where later reads find them. So the commands that run on it are
// those of any connection, and nothing is applied before the commit.
type view struct {
	*transaction

	mu      sync.Mutex // the reads of one command run side by side
	entries map[location]*api.Entry
	checks  []command.Op
	writes  []command.Op
	// settled is how many of the checks are known to have held at one moment.
	settled int
	// doomed is a failure of the grid, and not of a command. The attempt is dropped, even if a script catches it.
	doomed error
}

// check returns the op that fails unless a key still has this entry, or still has none.
func check(at location, entry *api.Entry) command.Op {
	op := command.Op{Kind: command.Check, Target: at.mapName, Key: at.key, If: command.IfAbsent}
	if entry != nil {
		op.If, op.Version = command.IfVersion, entry.Version
	}
	return op
}

func (v *view) doom(err error) error {
	v.doomed = cmp.Or(v.doomed, err)
	return v.doomed
}

func (v *view) Query(context.Context, api.Query) (api.QueryResult, error) {
	return api.QueryResult{}, errAllSlots
}

func (v *view) Watch(context.Context, string, string) (api.Stream, error) { return nil, errAllSlots }

func (v *view) Get(_ context.Context, mapName, key string) (*api.Entry, error) {
	if err := api.CheckKey(key); err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.load(location{mapName, key})
}

func (v *view) load(at location) (*api.Entry, error) {
	if entry, known := v.entries[at]; known || v.doomed != nil {
		return entry, v.doomed
	}
	if err := v.doom(cmp.Or(v.admit(at), v.inTime())); err != nil {
		return nil, err
	}
	if err := v.doom(v.queue(at)); err != nil {
		return nil, err
	}
	entry, err := v.session.backend.Get(v.session.ctx, at.mapName, at.key)
	if err != nil {
		return nil, v.doom(err)
	}
	v.entries[at], v.checks = entry, append(v.checks, check(at, entry))
	return entry, nil
}

// admit makes sure that the commit can have one more op, on this key.
func (v *view) admit(at location) error {
	if len(v.watched)+len(v.checks)+len(v.writes) >= api.MaxOps-1 { // the turn takes one
		return errTooMany
	}
	return v.onSlot(at)
}

// Write decides each op as the shard would. The commit then needs no conditions but the versions.
func (v *view) Write(_ context.Context, request command.Request) (command.Result, error) {
	if err := api.CheckRequest(&request); err != nil {
		return nil, err
	}
	var results command.Result
	for _, op := range request.Ops {
		result, err := v.apply(op)
		if err != nil {
			return nil, v.doom(err)
		}
		// MSETNX has all its conditions first, so there is nothing to undo.
		if results = append(results, result); result.Status != command.OK && !request.Independent {
			break
		}
	}
	return results, nil
}

func (v *view) apply(op command.Op) (result command.OpResult, err error) {
	at := location{op.Target, op.Key}
	if err := cmp.Or(v.doomed, v.mayWrite(op)); err != nil {
		return result, err
	}
	var old *api.Entry
	if blind := op.Kind == command.Put && op.If == command.Always && !op.ReturnOld && op.TTLMode != command.TTLKeep; !blind {
		if old, err = v.load(at); err != nil {
			return result, err
		}
	}
	next := &api.Entry{Key: op.Key, Value: op.Value, Deadline: v.deadline(&op, old)}
	if result.Existed = old != nil; result.Existed {
		result.Value = old.Value
	}
	switch {
	case op.If == command.IfAbsent && old != nil, op.If == command.IfPresent && old == nil:
		result.Status = command.ConditionFailed
		return result, nil
	case op.Kind == command.Increment:
		if next.Value = added(old, op.Delta); next.Value == nil {
			result.Status = command.NotInteger
			return result, nil
		}
		op.Kind, op.Value, op.Delta, result.Value = command.Put, next.Value, 0, next.Value
	case op.Kind == command.Put:
	case op.Kind == command.Check || old == nil:
		return result, nil
	case op.Kind == command.Remove:
		next = nil
	default:
		next.Value = old.Value
	}
	if op.TTLMode == command.TTLAt && op.TTL <= v.session.Now().UnixNano() {
		next = nil
	} else if op.TTLMode == command.TTLKeep && old == nil { // the shard may still have one that this transaction made expire
		op.TTLMode = command.TTLDefault
	}
	if err := v.admit(at); err != nil {
		return result, err
	}
	op.If, op.ReturnOld = command.Always, false
	v.entries[at], v.writes = next, append(v.writes, op)
	return result, v.session.permit.Take(v.session.ctx, argumentWeight+inflight.Request(len(op.Key)+len(op.Value)))
}

// mayWrite refuses a write that is not allowed, even if it would change nothing and so never be sent.
func (v *view) mayWrite(op command.Op) error {
	s := v.session
	if !op.Writes() {
		return nil
	}
	if err := s.caller.Allow(auth.Write, auth.Resource{Map: op.Target}); err != nil {
		return s.forbidden(op.Target, err)
	}
	if v.catalog.Standby() {
		return api.ErrStandby
	}
	return nil
}

// deadline is about that which the shard will set, whose time starts at the commit.
func (v *view) deadline(op *command.Op, old *api.Entry) int64 {
	now, standard := v.session.Now().UnixNano(), v.catalog.Maps[op.Target].TTL
	switch {
	case op.TTLMode == command.TTLKeep && old != nil:
		return old.Deadline
	case op.TTLMode == command.TTLAfter:
		return now + op.TTL
	case op.TTLMode == command.TTLAt:
		return op.TTL
	case op.TTLMode == command.TTLNone || standard == 0:
		return 0
	}
	return now + int64(standard)
}

// added returns an entry's number plus delta, or nil if that is no integer of 64 bits.
func added(entry *api.Entry, delta int64) []byte {
	var n int64
	var err error
	if entry != nil {
		n, err = parseInteger(string(entry.Value))
	}
	if err != nil || delta > 0 && n > math.MaxInt64-delta || delta < 0 && n < math.MinInt64-delta {
		return nil
	}
	return strconv.AppendInt(nil, n+delta, 10)
}
