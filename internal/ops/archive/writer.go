package archive

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/shard"
	"github.com/paygrid/paygrid/internal/ops/archive/bucket"
)

// bornAt is the index of the state that a split gives its child.
const bornAt = 1

// rules are the writer's sizes, and its way to a bucket. Only tests change them.
type rules struct {
	Open         func(config.Archive) (bucket.Bucket, error)
	BacklogBytes int64         // for all of a node's replicas
	LogBytes     int64         // the least that calls for a snapshot
	Pace         time.Duration // between a shard's pieces
	// Grace is how long a leader may send its last steps after its term, and how long the next waits for them.
	Grace time.Duration
}

var defaultRules = rules{Open: bucket.Open, BacklogBytes: 64 << 20, LogBytes: 64 << 20, Pace: 250 * time.Millisecond, Grace: 3 * time.Second}

// Options are the parts of a node that a Writer works with.
type Options struct {
	Cluster *cluster.Cluster
	// Catalog returns the definitions with every change made before the call.
	Catalog func(context.Context) (*catalog.Catalog, error)
	// Keys returns first the one to write with, which may be empty and never changes, and then the old ones.
	Keys   func() [][]byte
	Clock  *clock.Clock
	Logger *slog.Logger
}

// A Writer archives the shards that its node leads.
type Writer struct {
	Options
	rules
	on       atomic.Bool
	place    atomic.Pointer[place]
	backlogs [command.MaxShards]atomic.Pointer[backlog]
	turns    chan struct{} // held by each snapshot on its way

	ctx     context.Context
	stop    context.CancelFunc
	leaders sync.WaitGroup

	objects, bytes, failures, gaps atomic.Int64
}

// A place is the settings in force. Its context ends when others replace them.
type place struct {
	config.Archive
	authority string        // what the CA file held
	bucket    bucket.Bucket // nil while the archive is off
	ctx       context.Context
	leave     context.CancelFunc
}

// NewWriter returns a writer that is off, and that answers the other nodes'.
func NewWriter(options Options) *Writer {
	w := &Writer{Options: options, rules: defaultRules, turns: make(chan struct{}, 2)}
	w.ctx, w.stop = context.WithCancel(context.Background())
	w.settle(&place{})
	options.Cluster.Mux().Handle(methodStatus, w.answerStatus)
	return w
}

// Configure checks settings, and returns the function that puts them in force. It makes no request.
func (w *Writer) Configure(c config.Archive) (apply func(), err error) {
	next := &place{Archive: c}
	if c.URL != "" {
		pem, _ := os.ReadFile(c.CA) // there may be none, and Open tells of one that cannot be read
		next.authority = string(pem)
		next.bucket, err = w.Open(c)
	}
	return func() {
		if now := w.place.Load(); now.Archive != c || now.authority != next.authority { // or a snapshot that is hours on its way would begin again
			w.settle(next)
		}
	}, err
}

// Settings returns those in force. They may name no place, and only say how to reach another's.
func (w *Writer) Settings() config.Archive { return w.place.Load().Archive }

func (w *Writer) settle(next *place) {
	next.ctx, next.leave = context.WithCancel(w.ctx)
	w.on.Store(next.bucket != nil)
	if old := w.place.Swap(next); old != nil {
		old.leave()
	}
}

// Close follows the end of every replica. It waits for their last steps to be sent, unless ctx ends first.
func (w *Writer) Close(ctx context.Context) {
	defer w.stop()
	defer context.AfterFunc(ctx, w.stop)()
	w.leaders.Wait()
}

// Tap returns what a new replica tells of itself. Its state is empty, or that of a split's child.
func (w *Writer) Tap(id int, replica *shard.Replica, state *fsm.State) shard.Tap {
	b := &backlog{writer: w, shard: id, replica: replica, chores: chores{}, wake: make(chan struct{}, 1)}
	if state.Slots() == nil {
		b.Loaded(0, state)
	} else {
		b.Loaded(bornAt, state)
	}
	return b
}

func (b *backlog) Start() { b.writer.backlogs[b.shard].Store(b) }
func (b *backlog) Stop()  { b.writer.backlogs[b.shard].CompareAndSwap(b, nil) }

// bound sheds steps until the node's backlogs fit, from the largest. A leader's counts for less, since all of it
// is still to be archived.
func (w *Writer) bound(grown *backlog) {
	for {
		largest, most, total := grown, int64(0), int64(0)
		for id := range w.backlogs {
			b := w.backlogs[id].Load()
			if id == grown.shard {
				b = grown // which may not have started
			} else if b == nil {
				continue
			}
			size := b.size.Load()
			if total += size; b.leader.Load() == nil {
				size *= 4
			}
			if size > most {
				largest, most = b, size
			}
		}
		if total <= w.BacklogBytes || !largest.shed() {
			return
		}
	}
}

// sleep waits until the node's clock has passed a reading, or wake yields, and reports whether ctx still lives.
func (w *Writer) sleep(ctx context.Context, until time.Duration, wake <-chan struct{}) bool {
	moved := w.Clock.Moved()
	timer := time.NewTimer(until - w.Clock.Monotonic())
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-moved:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
