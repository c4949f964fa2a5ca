package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
)

const (
	pollRecords = 1000
	fetchBytes  = 8 << 20 // of each broker, which is what a feed buffers
	commitEvery = time.Second
	retryAfter  = 250 * time.Millisecond
	logEvery    = 10 * time.Second
)

// A feed copies one topic into one queue on this node.
//
// While the queue is full it keeps the records in hand and polls no more. The client's heartbeats
// do not depend on polls, so the group sees nothing. Nor does the feed hold up a rebalance that
// another member causes: it drops the records of the partitions that it loses.
type feed struct {
	settings feedSettings
	logger   *slog.Logger
	queue    *grid.Queue[[]byte]
	refused  *grid.Queue[refusal]
	records  *prometheus.CounterVec

	connection connection
	failing    prometheus.Collector
	health     *health
	fullLog    rate.Sometimes

	consumer    atomic.Pointer[consumer]
	origin      atomic.Pointer[sighting] // the topic when this node first saw it
	gaps        gaps
	stopPolling context.CancelFunc
	abort       context.CancelFunc
	running     sync.WaitGroup

	mu     sync.Mutex // is held through each try, so none overlaps a partition's next owner
	inHand []*item    // polled and not yet marked, in each partition's order
}

func (f *feed) start() error {
	alive, abort := context.WithCancel(context.Background())
	err := f.connect(alive)
	if err != nil {
		abort()
		return err
	}
	polling, stopPolling := context.WithCancel(alive)
	f.abort, f.stopPolling = abort, stopPolling
	f.running.Go(func() { f.run(polling, alive) })
	return nil
}

// stop finishes the try that is under way, commits and leaves the group, unless ctx ends first.
func (f *feed) stop(ctx context.Context) {
	defer f.abort()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second) // the brokers may be down
	defer cancel()
	if ctx.Err() != nil {
		f.abort()
	}
	defer context.AfterFunc(ctx, f.abort)()
	f.stopPolling()
	f.running.Wait()
}

func (f *feed) connect(alive context.Context) error {
	c, err := f.newConsumer(alive)
	if err == nil {
		f.consumer.Store(c)
	}
	return err
}

func (f *feed) run(polling, alive context.Context) {
	for {
		c := f.consumer.Load()
		current, replace := context.WithCancel(polling)
		var watching sync.WaitGroup
		watching.Go(func() { f.watch(current, c); replace() })
		for current.Err() == nil {
			f.poll(current, c)
			f.queueAll(polling, alive)
		}
		watching.Wait()
		c.Close()
		if polling.Err() != nil {
			return
		}
		for err := f.connect(alive); err != nil; err = f.connect(alive) {
			if f.health.fail("the topic cannot be reached", err); !wait.For(polling, probeEvery) {
				return
			}
		}
	}
}

func (f *feed) poll(ctx context.Context, c *consumer) {
	polling, cancel := context.WithTimeout(ctx, probeEvery) // a gap may wait for its dead letter
	defer cancel()
	fetches := c.PollRecords(polling, pollRecords)
	f.mu.Lock()
	for record := range fetches.RecordsAll() {
		f.inHand = append(f.inHand, f.newItem(record))
	}
	f.mu.Unlock()
	c.AllowRebalance()

	fetches.EachError(func(topic string, partition int32, err error) {
		if topic != "" || !errors.Is(err, polling.Err()) {
			f.hear(c, partition, err)
		}
	})
	if fetches.Empty() {
		wait.For(polling, retryAfter)
	}
}

// queueAll returns once nothing is in hand, or the feed stops.
func (f *feed) queueAll(polling, alive context.Context) {
	const waiting = "the queue takes no tasks, so the records wait in Kafka"
	for err := f.try(alive); err != nil && wait.For(polling, retryAfter); err = f.try(alive) {
		if errors.Is(err, grid.ErrFull) { // which is the queue's own state, and shows there
			f.fullLog.Do(func() { f.logger.Warn(waiting, "error", err) })
		} else {
			f.health.fail(waiting, err)
		}
	}
}

// try queues what is in hand, and marks each partition up to its first record that is not durable.
// Later ones that are durable stay in hand, and are not queued again.
func (f *feed) try(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.enqueue(ctx, slices.DeleteFunc(slices.Clone(f.inHand), func(i *item) bool { return i.durable }))
	blocked := map[int32]bool{}
	var done []*kgo.Record
	f.inHand = slices.DeleteFunc(f.inHand, func(i *item) bool {
		if blocked[i.Partition] = blocked[i.Partition] || !i.durable; !blocked[i.Partition] {
			done = append(done, i.Record)
		}
		return !blocked[i.Partition]
	})
	if c := f.consumer.Load(); !c.outdated.Load() {
		c.MarkCommitRecords(done...)
	}
	return cmp.Or(err, f.reportGaps(ctx))
}
