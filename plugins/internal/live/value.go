// Package live owns what the plugins share to change their settings while they serve: a snapshot
// that work in flight can hold on to, the first steps of every Reload, and the news of a standby.
package live

import (
	"sync"
	"sync/atomic"
)

// A Value is a snapshot of settings, with the clients that were made from them. A snapshot never
// changes: Swap puts another in its place. The zero Value holds nil.
type Value[T any] struct {
	mu      sync.RWMutex
	current *generation[T]
}

type generation[T any] struct {
	value *T
	// holds counts its users, the Value while it is current, and the generation before it until that
	// has retired. So a client that two generations share outlives the users of both.
	holds  atomic.Int64
	retire func()
	next   *generation[T]
}

// Load returns the snapshot, for work that needs none of its clients to stay open.
func (v *Value[T]) Load() *T {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.current == nil {
		return nil
	}
	return v.current.value
}

// Use returns the snapshot, which does not retire until done is called. There must be one.
func (v *Value[T]) Use() (snapshot *T, done func()) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	v.current.holds.Add(1)
	return v.current.value, v.current.release
}

// Swap makes next the snapshot, and waits for nobody. retire, unless nil, closes what next no longer
// needs. It is called by whoever is last to be done with an earlier snapshot, and never for the first.
func (v *Value[T]) Swap(next *T, retire func()) {
	g := &generation[T]{value: next}
	g.holds.Add(1)
	v.mu.Lock()
	old := v.current
	if v.current = g; old != nil {
		g.holds.Add(1)
		old.retire, old.next = retire, g
	}
	v.mu.Unlock()
	old.release()
}

func (g *generation[T]) release() {
	for ; g != nil && g.holds.Add(-1) == 0; g = g.next {
		if g.retire != nil {
			g.retire()
		}
	}
}
