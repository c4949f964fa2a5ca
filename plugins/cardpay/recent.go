package cardpay

import (
	"hash/maphash"
	"sync/atomic"
)

// recent holds the payments that this node has just approved. A confirm often comes through the same
// node, and then needs no read. What it holds is only a guess: the commit checks the version, so a
// stale record costs one more try, and a record that another has pushed out costs the read.
type recent struct {
	seed  maphash.Seed
	slots [1 << 14]atomic.Pointer[versioned]
}

// A versioned record is one as it was read or written.
type versioned struct {
	record
	version uint64
}

func newRecent() *recent { return &recent{seed: maphash.MakeSeed()} }

func (c *recent) slot(id string) *atomic.Pointer[versioned] {
	return &c.slots[maphash.String(c.seed, id)%uint64(len(c.slots))]
}

func (c *recent) put(r versioned) { c.slot(r.ID).Store(&r) }

// take returns a payment at most once, or nil.
func (c *recent) take(id string) *versioned {
	slot := c.slot(id)
	if r := slot.Load(); r != nil && r.ID == id && slot.CompareAndSwap(r, nil) {
		return r
	}
	return nil
}
