// Package keyring owns the question of which card keys a node must hold. The grid lists the IDs of
// the keys in use, never a configured key itself.
package keyring

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/anchor"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/vault"
)

const (
	registryKey = "registry"

	// A node announces the key that it seals with for this long at a time. A key is needed while it
	// is announced, or a payment has it.
	lease        = time.Minute
	refreshEvery = 10 * time.Second
	retryEvery   = 500 * time.Millisecond
)

// An Entry is the registry, or, when empty, one key's announcement.
type Entry struct {
	InUse []string `json:"in_use,omitempty"`
	// Development is the secret that nodes without a key of their own share. It protects nothing.
	Development string `json:"development,omitempty"`
}

// A Cluster is the part of plugin.Host that a Ring needs.
type Cluster interface {
	Grid() *grid.Grid
	Standby() bool
}

// A Ring is one node's keys. It is safe for concurrent use.
type Ring struct {
	cluster  Cluster
	entries  *grid.Map[string, Entry]
	payments func(ctx context.Context, keyID string) (bool, error)
	state    atomic.Pointer[state]
	failed   atomic.Bool // the last refresh

	mu         sync.Mutex // held to replace the state, and for all below
	configured *vault.Key // nil for the development key
	given      []string   // the IDs of all configured keys
}

type state struct {
	held      map[string]*vault.Key
	sealing   *vault.Key // nil until it is in the registry
	announced time.Time
	missing   []string
}

// New returns a ring without keys. payments reports whether any payment needs a key.
func New(cluster Cluster, entries *grid.Map[string, Entry], payments func(context.Context, string) (bool, error)) *Ring {
	r := &Ring{cluster: cluster, entries: entries, payments: payments}
	r.state.Store(&state{held: map[string]*vault.Key{}})
	return r
}

// Use makes the ring seal with current, or with the development key if that is empty, from when the
// cluster has been told. A key that is no longer given stays until nothing needs it: a payment may be
// getting it at this moment, here or on another node.
func (r *Ring) Use(ctx context.Context, current string, others []string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var (
		configured *vault.Key
		given      []string
		next       = *r.state.Load()
	)
	next.held = maps.Clone(next.held)
	for _, secret := range append([]string{current}, others...) {
		if secret == "" {
			continue
		}
		key, err := vault.NewKey(secret)
		if err != nil {
			return err
		}
		if next.held[key.ID], given = key, append(given, key.ID); secret == current {
			configured = key
		}
	}
	r.configured, r.given = configured, given
	r.state.Store(&next)
	r.refresh(ctx) // Run makes up for a failure
	return nil
}

// Key returns the key with this ID.
func (r *Ring) Key(id string) (*vault.Key, error) {
	if key := r.state.Load().held[id]; key != nil {
		return key, nil
	}
	return nil, lacking(id)
}

func lacking(id string) error {
	return fmt.Errorf("this node lacks card key %s, which the cluster uses; add that key to card_key or other_card_keys and reload", id)
}

// Sealing returns the key for new payments, if every other node has been told that it is needed.
func (r *Ring) Sealing() (*vault.Key, error) {
	switch s := r.state.Load(); {
	case s.sealing != nil && time.Since(s.announced) < lease:
		return s.sealing, nil
	case len(s.missing) > 0:
		return nil, lacking(s.missing[0])
	default:
		return nil, errors.New("this node has not been able to check its card key with the cluster")
	}
}

// Others returns the IDs of the keys that this node holds or lacks, but for one.
func (r *Ring) Others(than *vault.Key) []string {
	s := r.state.Load()
	ids := append(slices.Sorted(maps.Keys(s.held)), s.missing...)
	return slices.DeleteFunc(ids, func(id string) bool { return id == than.ID })
}

// Announced returns those of Others that some node may still seal with.
func (r *Ring) Announced(ctx context.Context, than *vault.Key) ([]string, error) {
	announced, err := r.entries.GetMany(ctx, r.Others(than)...)
	return slices.Sorted(maps.Keys(announced)), err
}

// Check fails unless the node can reverse every payment, and take new ones unless it is of a standby.
func (r *Ring) Check(context.Context) error {
	if missing := r.state.Load().missing; len(missing) > 0 {
		return lacking(missing[0])
	}
	if _, err := r.Sealing(); err != nil && !r.cluster.Standby() {
		return err
	}
	return nil
}

// Run refreshes the ring until ctx ends.
func (r *Ring) Run(ctx context.Context) {
	for last := (time.Time{}); wait.For(ctx, retryEvery); {
		if r.failed.Load() || time.Since(last) >= refreshEvery {
			r.Refresh(ctx)
			last = time.Now()
		}
	}
}

// Refresh compares the ring with the registry, and reports whether the grid answered. Check and
// Sealing give the result.
func (r *Ring) Refresh(ctx context.Context) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.refresh(ctx)
}

func (r *Ring) refresh(ctx context.Context) bool {
	next, err := r.compare(ctx)
	if errors.Is(err, grid.ErrCondition) { // nodes that start together race to list the same key
		next, err = r.compare(ctx)
	}
	if err == nil {
		r.state.Store(next)
	}
	r.failed.Store(err != nil)
	return err == nil
}

func (r *Ring) compare(ctx context.Context) (*state, error) {
	entry, _, err := r.entries.GetEntry(ctx, registryKey)
	if err != nil {
		return nil, err
	}
	registry, current, standby := entry.Value, r.configured, r.cluster.Standby()
	next := &state{held: maps.Clone(r.state.Load().held), announced: time.Now()}
	r.letGo(ctx, next.held, registry.Development)
	if current == nil && registry.Development == "" && !standby {
		registry.Development = vault.NewSecret()
	}
	if registry.Development != "" {
		development, err := vault.NewKey(registry.Development)
		if err != nil {
			return nil, err
		}
		if next.held[development.ID] = development; current == nil {
			current = development
		}
	}
	if standby { // it seals nothing, and may write nothing
		_, next.missing, err = r.sift(ctx, registry.InUse, next.held)
		return next, err
	}
	// The announcement comes first, or another node could strike the key out as soon as it is listed.
	if err := anchor.Put(ctx, r.cluster.Grid().Txn(), r.entries, current.ID, Entry{}, grid.TTL(lease)); err != nil {
		return nil, err
	}
	if registry.InUse, next.missing, err = r.sift(ctx, registry.InUse, next.held); err != nil {
		return nil, err
	}
	// A node with the wrong key must not add it, and so make every other node unready.
	if len(next.missing) == 0 && !slices.Contains(registry.InUse, current.ID) {
		registry.InUse = append(registry.InUse, current.ID)
	}
	if slices.Contains(registry.InUse, current.ID) {
		next.sealing = current
	}
	if slices.Equal(registry.InUse, entry.Value.InUse) {
		return next, nil
	}
	unchanged := grid.IfVersion(entry.Version)
	if entry.Version == 0 {
		unchanged = grid.IfAbsent()
	}
	return next, r.entries.Put(ctx, registryKey, registry, unchanged)
}

// letGo forgets the keys that are no longer given, once nothing needs them. While a shard cannot
// say so they stay, and the node goes on taking payments.
func (r *Ring) letGo(ctx context.Context, held map[string]*vault.Key, development string) {
	if key, err := vault.NewKey(development); err == nil {
		delete(held, key.ID) // the registry brings it back
	}
	for id := range held {
		if slices.Contains(r.given, id) {
			continue
		}
		if needed, err := r.needed(ctx, id); err == nil && !needed {
			delete(held, id)
		}
	}
}

// sift returns the listed keys that stay listed, and those of them that are not held.
func (r *Ring) sift(ctx context.Context, listed []string, held map[string]*vault.Key) (inUse, missing []string, err error) {
	for _, id := range listed {
		if held[id] == nil {
			needed, err := r.needed(ctx, id)
			if err != nil {
				return nil, nil, err
			}
			if !needed {
				continue
			}
			missing = append(missing, id)
		}
		inUse = append(inUse, id)
	}
	return inUse, missing, nil
}

func (r *Ring) needed(ctx context.Context, id string) (bool, error) {
	if _, announced, err := r.entries.Get(ctx, id); announced || err != nil {
		return announced, err
	}
	return r.payments(ctx, id)
}
