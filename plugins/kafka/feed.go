package kafka

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/grid"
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

	client      *kgo.Client
	stopPolling context.CancelFunc
	abort       context.CancelFunc
	running     sync.WaitGroup

	mu     sync.Mutex // is held through each try, so none overlaps a partition's next owner
	inHand []*item    // polled and not yet marked, in each partition's order
}

func (f *feed) start(connection []kgo.Opt) (err error) {
	from := kgo.NewOffset().AtStart()
	if strings.EqualFold(f.settings.Start, "latest") {
		from = kgo.NewOffset().AtEnd()
	}
	alive, abort := context.WithCancel(context.Background())
	f.client, err = kgo.NewClient(slices.Concat(connection, []kgo.Opt{
		kgo.WithContext(alive), kgo.WithLogger(newClientLog(f.logger)),
		kgo.ConsumeTopics(f.settings.Topic), kgo.ConsumerGroup(f.settings.group()), kgo.ConsumeStartOffset(from),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(fetchBytes),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(commitEvery),
		kgo.BlockRebalanceOnPoll(), kgo.OnPartitionsRevoked(f.handOver), kgo.OnPartitionsLost(f.drop),
	})...)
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
	f.client.Close()
}

func (f *feed) run(polling, alive context.Context) {
	fetchLog, queueLog := rate.Sometimes{Interval: logEvery}, rate.Sometimes{Interval: logEvery}
	for polling.Err() == nil {
		fetches := f.client.PollRecords(polling, pollRecords)
		f.mu.Lock()
		for record := range fetches.RecordsAll() {
			f.inHand = append(f.inHand, f.newItem(record))
		}
		f.mu.Unlock()
		f.client.AllowRebalance()

		fetches.EachError(func(_ string, partition int32, err error) {
			report := func() { f.logger.Error("the topic cannot be read as it should", "partition", partition, "error", err) }
			if _, lost := errors.AsType[*kgo.ErrDataLoss](err); lost {
				report()
			} else if polling.Err() == nil {
				fetchLog.Do(report)
			}
		})
		if fetches.Empty() {
			pause(polling)
		}
		for err := f.try(alive); err != nil && pause(polling); err = f.try(alive) {
			queueLog.Do(func() { f.logger.Warn("the queue takes no tasks, so the records wait in Kafka", "error", err) })
		}
	}
}

// pause reports whether to go on.
func pause(ctx context.Context) bool {
	select {
	case <-time.After(retryAfter):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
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
	f.client.MarkCommitRecords(done...)
	return err
}

func (f *feed) drop(_ context.Context, _ *kgo.Client, gone map[string][]int32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inHand = slices.DeleteFunc(f.inHand, func(i *item) bool { return slices.Contains(gone[i.Topic], i.Partition) })
}

func (f *feed) handOver(ctx context.Context, client *kgo.Client, gone map[string][]int32) {
	f.drop(ctx, client, gone)
	if err := client.CommitMarkedOffsets(ctx); err != nil && ctx.Err() == nil {
		f.logger.Warn("offsets were not committed before a rebalance, so some records will be queued twice", "error", err)
	}
}
