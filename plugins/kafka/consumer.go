package kafka

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A consumer is one membership of a feed's group. The client gives up for good on a topic that was
// made again, and on a partition whose offset it was refused, so a feed replaces it then.
type consumer struct {
	*kgo.Client
	// stuck says that the last poll's error may have been the client's last word on a partition.
	stuck atomic.Pointer[stall]
	// outdated says that its offsets are of a topic that is gone. They would skip the new one's records.
	outdated atomic.Bool
}

// A stall is an error that the client may not get over. It counts the probes since.
type stall struct {
	unknownID bool
	probes    int
}

func (f *feed) newConsumer(alive context.Context) (*consumer, error) {
	from := kgo.NewOffset().AtStart()
	if f.settings.latest() {
		from = kgo.NewOffset().AtEnd()
	}
	client, err := kgo.NewClient(slices.Concat(f.connection.options, []kgo.Opt{
		kgo.WithContext(alive), kgo.WithLogger(newClientLog(f.logger, f.noteGap)),
		kgo.ConsumeTopics(f.settings.Topic), kgo.ConsumerGroup(f.settings.group()),
		kgo.ConsumeStartOffset(from), kgo.AdjustFetchOffsetsFn(f.startOffsets),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(fetchBytes),
		kgo.KeepRetryableFetchErrors(), // or it would retry a corrupt batch for ever, and tell nobody
		kgo.MetadataMaxAge(findPartitionsEvery),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(commitEvery), kgo.AutoCommitCallback(f.committed),
		kgo.BlockRebalanceOnPoll(), kgo.OnPartitionsRevoked(f.handOver), kgo.OnPartitionsLost(f.drop),
	})...)
	return &consumer{Client: client}, err
}

// hear sorts the error of a poll.
func (f *feed) hear(c *consumer, partition int32, err error) {
	if lost, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		f.noteGap(partition, lost.ResetTo, "the brokers lost the records from here on, which may not all have been read")
		return
	} else if _, ok := errors.AsType[*kgo.ErrGroupSession](err); ok {
		f.health.fail("the consumer group cannot be joined, or has dropped this node", err, "group", f.settings.group())
		return
	}
	f.health.fail("the topic cannot be read as it should", err, "partition", partition)
	if unknownID := errors.Is(err, kerr.UnknownTopicID); unknownID || !kerr.IsRetriable(err) {
		c.stuck.Store(&stall{unknownID: unknownID})
	}
}

func (f *feed) committed(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
	if err == nil {
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				if refused := kerr.ErrorForCode(partition.ErrorCode); refused != nil {
					err = refused
				}
			}
		}
	}
	if err != nil {
		f.health.fail("offsets were not committed, so a restart would queue some records twice", err, "group", f.settings.group())
	}
}

func (f *feed) drop(_ context.Context, _ *kgo.Client, gone map[string][]int32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inHand = slices.DeleteFunc(f.inHand, func(i *item) bool { return slices.Contains(gone[i.Topic], i.Partition) })
}

func (f *feed) handOver(ctx context.Context, client *kgo.Client, gone map[string][]int32) {
	if c := f.consumer.Load(); c != nil && c.outdated.Load() {
		return // no other member can read what is in hand
	}
	f.drop(ctx, client, gone)
	if err := client.CommitMarkedOffsets(ctx); err != nil && ctx.Err() == nil {
		f.logger.Warn("offsets were not committed before a rebalance, so some records will be queued twice", "error", err)
	}
}
