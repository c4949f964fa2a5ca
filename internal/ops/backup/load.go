package backup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	loadBytes   = 512 << 10 // of one command
	loadsAtOnce = 4
	// flushTimeout is how long maps on disk get to free the memory that a load has filled.
	flushTimeout = time.Minute
)

// A loader deals a backup's records out to the shards that now hold their slots.
type loader struct {
	options Options
	catalog *catalog.Catalog
	ctx     context.Context // ends when a command fails
	sending *errgroup.Group
	layout  *cluster.Layout // by which the waiting records were dealt
	waiting [][]byte        // by shard
	source  []int           // the slots of the snapshot being read
	heirs   map[int]bool    // the shards that now have those
	counts  api.Restored

	fillsDisk bool
}

func (s *Service) load(ctx context.Context, info header, body *bufio.Reader) (api.Restored, error) {
	c, err := s.options.Schema.Catalog()
	if err != nil {
		return api.Restored{}, err
	}
	l := &loader{options: s.options, catalog: c, counts: api.Restored{Backup: info.BackupInfo}}
	l.sending, l.ctx = errgroup.WithContext(ctx)
	l.sending.SetLimit(loadsAtOnce)
	err = unreadable(l.readAll(body, info.Shards, info.slots()))
	return l.counts, cmp.Or(l.sending.Wait(), err)
}

func (l *loader) readAll(body *bufio.Reader, shards int, slots []uint8) error {
	for source := range shards {
		l.source = nil
		for slot, shard := range slots {
			if int(shard) == source {
				l.source = append(l.source, slot)
			}
		}
		l.takeLayout()
		if err := fsm.ReadSnapshot(body, l.deal); err != nil {
			return err
		}
	}
	// Only the end shows that the file is whole.
	if _, err := body.ReadByte(); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errors.New("it has more shards than its header says"))
	}
	l.takeLayout()
	return nil
}

// takeLayout sends what waits, and goes on by the shards that there are now.
func (l *loader) takeLayout() {
	for shard, data := range l.waiting {
		if len(data) > 0 {
			l.send(shard)
		}
	}
	l.layout, l.heirs = l.options.Cluster.Layout(), map[int]bool{}
	l.waiting = make([][]byte, len(l.layout.Shards))
	for _, slot := range l.source {
		l.heirs[int(l.layout.Slots[slot])] = true
	}
}

func (l *loader) deal(record *fsm.Record) error {
	if l.options.Cluster.Shards() != len(l.waiting) {
		l.takeLayout()
	}
	if slot, has := record.Slot(l.catalog); has {
		l.add(int(l.layout.Slots[slot]), record)
	}
	switch record.Kind {
	case fsm.EntryRecord:
		if record.Name != api.AuditMap {
			l.counts.Entries++
		}
	case fsm.WaitingRecord:
		l.counts.Waiting++
	case fsm.DeadRecord:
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

func (l *loader) add(shard int, record *fsm.Record) {
	if m, _ := l.catalog.Stored(record.Name); record.Kind == fsm.EntryRecord && m.Storage == "disk" {
		l.fillsDisk = true
	}
	if l.waiting[shard] = record.Append(l.waiting[shard]); len(l.waiting[shard]) >= loadBytes {
		l.send(shard)
	}
}

func (l *loader) send(shard int) {
	data, shards := l.waiting[shard], len(l.waiting)
	l.waiting[shard] = nil
	hasRoom := l.awaitRoom(shard)
	l.sending.Go(func() error {
		if !hasRoom {
			return api.ErrFull.With("a node is past its memory budget or short of disk: add nodes, raise node.memory_budget or enlarge the volume")
		}
		_, err := l.options.Router.ProposeFamily(l.ctx, shard, shards, command.Command{Kind: command.Load, Data: data})
		return err
	})
}

// awaitRoom holds the reader up, and not a sender, so that no later load takes the room that this one waits for.
func (l *loader) awaitRoom(shard int) bool {
	for began := time.Now(); l.options.Full(shard); {
		if !l.fillsDisk || time.Since(began) > flushTimeout || !wait.For(l.ctx, 50*time.Millisecond) {
			return false
		}
	}
	return true
}
