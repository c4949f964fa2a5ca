package backup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	loadBytes   = 512 << 10 // of one command
	loadsAtOnce = 4
)

// A loader deals a backup's records out to the shards that now hold their slots.
type loader struct {
	options Options
	catalog *catalog.Catalog
	ctx     context.Context // ends when a command fails
	sending *errgroup.Group
	waiting [][]byte     // by shard
	heirs   map[int]bool // the shards that have slots of the snapshot being read
	counts  api.Restored
}

func (s *Service) load(ctx context.Context, info header, body *bufio.Reader) (api.Restored, error) {
	c, err := s.options.Schema.Catalog()
	if err != nil {
		return api.Restored{}, err
	}
	l := &loader{options: s.options, catalog: c, waiting: make([][]byte, s.options.Router.Shards()), counts: api.Restored{Backup: info.BackupInfo}}
	l.sending, l.ctx = errgroup.WithContext(ctx)
	l.sending.SetLimit(loadsAtOnce)
	err = unreadable(l.readAll(body, info.Shards, info.slots()))
	return l.counts, cmp.Or(l.sending.Wait(), err)
}

func (l *loader) readAll(body *bufio.Reader, shards int, slots []uint8) error {
	for source := range shards {
		l.heirs = map[int]bool{}
		for slot, shard := range slots {
			if int(shard) == source {
				l.heirs[l.options.Router.ShardOf(slot)] = true
			}
		}
		if err := fsm.ReadSnapshot(body, l.deal); err != nil {
			return err
		}
	}
	// Only the end shows that the file is whole.
	if _, err := body.ReadByte(); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("it has more shards than its header says"))
	}
	for shard := range l.waiting {
		l.send(shard)
	}
	return nil
}

func (l *loader) deal(record *fsm.Record) error {
	switch record.Kind {
	case fsm.EntryRecord:
		slot, _ := l.catalog.Slot(record.Name, record.Entry.Key())
		l.add(l.options.Router.ShardOf(slot), record)
		l.counts.Entries++
	case fsm.WaitingRecord:
		l.add(l.shardOfItem(record), record)
		l.counts.Waiting++
	case fsm.DeadRecord:
		l.add(l.shardOfItem(record), record)
		l.counts.Dead++
	case fsm.CountersRecord:
		for shard := range l.waiting {
			l.add(shard, new(record.Timeless()))
		}
	case fsm.KeyedRecord: // an idempotency key's digest does not tell its slot
		for shard := range l.heirs {
			l.add(shard, record)
		}
	default: // statistics, and what means something only on the shard that wrote it
	}
	return l.ctx.Err()
}

// shardOfItem keeps an event or task with the later ones of its key, which must run after it.
func (l *loader) shardOfItem(record *fsm.Record) int {
	key := record.Item.Entry.Key()
	slot := command.Slot(key)
	if mapName, _, isListener := strings.Cut(record.Name, "/"); isListener {
		slot, _ = l.catalog.Slot(mapName, key)
	} else if key == "" {
		slot = command.Slot(api.FormatID(record.Item.ID))
	}
	return l.options.Router.ShardOf(slot)
}

func (l *loader) add(shard int, record *fsm.Record) {
	if l.waiting[shard] = record.Append(l.waiting[shard]); len(l.waiting[shard]) >= loadBytes {
		l.send(shard)
	}
}

func (l *loader) send(shard int) {
	data := l.waiting[shard]
	l.waiting[shard] = nil
	l.sending.Go(func() error {
		if l.options.Full(shard) {
			return api.ErrFull.With("a node is past its memory budget: add nodes or raise node.memory_budget")
		}
		_, err := l.options.Router.Propose(l.ctx, shard, command.Command{Kind: command.Load, Data: data})
		return err
	})
}
