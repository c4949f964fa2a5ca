package grid

import (
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

// An Option adjusts one write.
type Option func(*write)

type write struct {
	op             command.Op
	idempotencyKey string
}

func newWrite(op command.Op, options []Option) write { return *new(write).set(op, options) }

func (w *write) set(op command.Op, options []Option) *write {
	*w = write{op: op}
	for _, option := range options {
		option(w)
	}
	return w
}

// TTL makes the entry expire d after the write. TTL(0) gives it no deadline.
func TTL(d time.Duration) Option {
	return func(w *write) {
		w.op.TTLMode, w.op.TTL = command.TTLAfter, int64(d)
		if d == 0 {
			w.op.TTLMode = command.TTLNone
		}
	}
}

// ExpiresAt makes the entry expire at t.
func ExpiresAt(t time.Time) Option {
	return func(w *write) { w.op.TTLMode, w.op.TTL = command.TTLAt, t.Sub(time.Unix(0, 0)).Nanoseconds() }
}

// KeepTTL keeps the deadline of the entry that the write replaces.
func KeepTTL() Option { return func(w *write) { w.op.TTLMode = command.TTLKeep } }

// MaxIdle makes the entry expire once it has not been read or written for d. Reading such an
// entry costs as much as a write. MaxIdle(0) turns the map's default off.
func MaxIdle(d time.Duration) Option {
	return func(w *write) {
		if w.op.MaxIdle = d; d == 0 {
			w.op.MaxIdle = -1
		}
	}
}

// IfAbsent makes the write fail with ErrCondition if the key has an entry.
func IfAbsent() Option { return func(w *write) { w.op.If = command.IfAbsent } }

// IfPresent makes the write fail with ErrCondition unless the key has an entry.
func IfPresent() Option { return func(w *write) { w.op.If = command.IfPresent } }

// IfVersion makes the write fail with ErrCondition unless the entry has this version.
func IfVersion(version uint64) Option {
	return func(w *write) { w.op.If, w.op.Version = command.IfVersion, version }
}

// IdempotencyKey makes a repeat of the same write get the first one's answer, and change nothing.
// It is for retrying after ErrUnknown. A refusal is not remembered.
func IdempotencyKey(key string) Option { return func(w *write) { w.idempotencyKey = key } }
