package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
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
	// A round ends when one shard has loadBytes waiting, or all together have roundBytes.
	loadBytes  = 1 << 20
	roundBytes = 16 << 20
	// flushTimeout is how long maps on disk get to free the memory that a load has filled.
	flushTimeout = time.Minute
	// loadTries is how often a shard may fail to answer one Load in time.
	loadTries = 4
)

// errSuperseded is wrapped, or errors.Is would take any conflict for it.
var errSuperseded = fmt.Errorf("%w", api.ErrConflict.With("another restore, or a promotion, has taken the place of this one"))

// A loader deals records out to the shards that now hold their slots. Several goroutines may feed it.
//
// It sends in rounds of one Load for each shard, and gathers the next round meanwhile. A round begins only once the
// last has reached every shard, and every child that those have split off since. So each slot gets its records in order.
type loader struct {
	options Options
	ctx     context.Context
	run     uint64 // of the catalog's Source; 0 for a backup

	mu      sync.Mutex
	catalog *catalog.Catalog
	layout  *cluster.Layout // by which the waiting records were dealt
	waiting []load          // by shard
	bytes   int
	full    bool
	sending errgroup.Group // keeps its first error, so that no round follows one that failed
	failed  error
	parts   uint64 // the last position among the snapshots' records

	fillsDisk bool
}

type load struct {
	data []byte
	at   position // of its last records
}

// A position orders the loads of an archive, as fsm.Position says.
type position struct {
	source int
	index  uint64
}

// inSnapshots is the source of all records that come from no shard's log. The loader numbers them itself.
const inSnapshots = command.MaxShards

// A feed is the records of one shard of the other cluster.
type feed struct {
	slots command.SlotSet
	at    position

	heirs  []int // the shards that now have its slots
	layout *cluster.Layout
}

// newLoader returns one that must be closed.
func (s *Service) newLoader(ctx context.Context, run uint64) (_ *loader, err error) {
	l := &loader{options: s.options, ctx: ctx, run: run}
	l.catalog, err = s.options.Schema.Catalog()
	return l, err
}

func (l *loader) close() { _ = l.sending.Wait() } // settle has told of an error that matters

// deal takes records that each shard applies in one step.
func (l *loader) deal(from *feed, records ...fsm.Record) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.options.Cluster.Shards() != len(l.waiting) {
		l.send()
		l.layout = l.options.Cluster.Layout()
		l.waiting = make([]load, len(l.layout.Shards))
	}
	for i := range records {
		record := &records[i]
		if slot, has := record.Slot(l.catalog); has {
			l.add(int(l.layout.Slots[slot]), from, record)
			continue
		}
		switch {
		case record.Kind == fsm.CountersRecord:
			for shard := range l.waiting {
				if from.at.source == inSnapshots || l.waiting[shard].at == from.at {
					l.add(shard, from, new(record.Timeless()))
				}
			}
		case record.Kind == fsm.KeyedRecord, record.Kind == fsm.TicksRecord && l.run != 0: // neither tells its slot
			for _, shard := range from.heirsIn(l.layout) {
				l.add(shard, from, record)
			}
		default: // definitions, statistics, and what means something only on the shard that wrote it
		}
	}
	if l.full {
		l.send()
	}
	return cmp.Or(l.failed, l.ctx.Err())
}

func (f *feed) heirsIn(layout *cluster.Layout) []int {
	if f.layout != layout {
		f.layout, f.heirs = layout, nil
		for slot := range f.slots.All() {
			if shard := int(layout.Slots[slot]); !slices.Contains(f.heirs, shard) {
				f.heirs = append(f.heirs, shard)
			}
		}
	}
	return f.heirs
}

func (l *loader) add(shard int, from *feed, record *fsm.Record) {
	if m, _ := l.catalog.Stored(record.Name); record.Kind == fsm.EntryRecord && m.Storage == "disk" {
		l.fillsDisk = true
	}
	to := &l.waiting[shard]
	before := len(to.data)
	if l.run != 0 && (before == 0 || to.at != from.at) {
		index := from.at.index
		if to.at = from.at; from.at.source == inSnapshots {
			l.parts++
			index = l.parts
		}
		to.data = new(fsm.Position(from.at.source, index)).Append(to.data)
	}
	to.data = record.Append(to.data)
	l.bytes += len(to.data) - before
	l.full = l.full || len(to.data) >= loadBytes || l.bytes >= roundBytes
}

// settle returns once all that was dealt before the call is applied.
func (l *loader) settle() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.send()
	return cmp.Or(l.failed, l.sending.Wait())
}

// send waits for the last round, and begins the next.
func (l *loader) send() {
	l.failed = cmp.Or(l.failed, l.sending.Wait())
	for shard := range l.waiting {
		if l.failed == nil && len(l.waiting[shard].data) > 0 && !l.awaitRoom(shard) {
			l.failed = api.ErrFull.With("a node is past its memory budget or short of disk: add nodes, raise node.memory_budget or enlarge the volume")
		}
	}
	shards := len(l.waiting)
	for shard, next := range l.waiting {
		if l.failed == nil && len(next.data) > 0 {
			l.sending.Go(func() error { return l.propose(shard, shards, next.data) })
		}
	}
	clear(l.waiting)
	l.bytes, l.full = 0, false
}

func (l *loader) propose(shard, shards int, data []byte) error {
	for tries := 1; ; tries++ {
		results, err := l.options.Router.ProposeFamily(l.ctx, shard, shards, command.Command{Kind: command.Load, Number: l.run, Data: data})
		if slices.ContainsFunc(results, func(result command.Result) bool { return len(result) > 0 }) {
			return errSuperseded
		}
		if !errors.Is(err, api.ErrUnknown) && !errors.Is(err, api.ErrUnavailable) || tries == loadTries || !wait.For(l.ctx, 100*time.Millisecond) {
			return err
		}
	}
}

func (l *loader) awaitRoom(shard int) bool {
	for began := time.Now(); l.options.Full(shard); {
		if !l.fillsDisk || time.Since(began) > flushTimeout || !wait.For(l.ctx, 50*time.Millisecond) {
			return false
		}
	}
	return true
}
