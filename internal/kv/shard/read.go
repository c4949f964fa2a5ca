package shard

import (
	"context"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// Serving reports whether this replica leads, and the version of the definitions that it has applied.
func (r *Replica) Serving() (leads bool, catalogVersion uint64) {
	return r.term.Load() != nil, r.catalogVersion.Load()
}

// confirm is the barrier of a linearizable read. A write is acknowledged only after its leader has
// applied it, and a term serves only after applying those of earlier terms. So if a majority still
// follows this term once the read has begun, the applied state holds every acknowledged write.
func (r *Replica) confirm(ctx context.Context) (*term, error) {
	t := r.term.Load()
	if t == nil || r.group.ConfirmLeader(ctx, t.number) != nil || t.splitting.Load() || t.ctx.Err() != nil {
		return nil, ErrNotLeader
	}
	return t, nil
}

// Read calls read with the current state and shard time. The log waits meanwhile, so read must be
// quick: for long work it takes a copy, which costs nothing per entry.
func (r *Replica) Read(ctx context.Context, read func(s *fsm.State, now int64)) error {
	t, err := r.confirm(ctx)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	read(r.state, t.Now())
	return nil
}

// Get returns a key's entry, or nil.
func (r *Replica) Get(ctx context.Context, mapName, key string) (*api.Entry, error) {
	t, err := r.confirm(ctx)
	if err != nil {
		return nil, err
	}
	r.mu.RLock()
	entry, settled := r.state.Get(mapName, key, t.Now())
	loading := r.state.Catalog().Loading()
	r.mu.RUnlock()
	if loading {
		return nil, api.ErrLoading
	} else if entry != nil {
		if err := inflight.From(ctx).Claim(inflight.Answer(entry.Size())); err != nil {
			return nil, err
		}
	}
	if !settled {
		return t.getThroughLog(ctx, mapName, key)
	}
	if entry == nil {
		return nil, nil
	}
	return new(outbox.Export(entry)), nil
}

func (t *term) getThroughLog(ctx context.Context, mapName, key string) (*api.Entry, error) {
	request := command.Request{Ops: []command.Op{{Kind: command.Get, Target: mapName, Key: key}}}
	result, err := t.await(ctx, command.Command{Kind: command.Write, Request: request})
	if err == nil && result[0].Status == command.Standby { // it has begun to load since the first look
		err = api.ErrLoading
	}
	if err != nil || !result[0].Existed {
		return nil, err
	}
	found := &result[0]
	return &api.Entry{Key: key, Value: found.Value, Tag: found.Tag, Version: found.Version, Deadline: found.Deadline}, nil
}
