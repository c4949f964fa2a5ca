package backup

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/archive"
)

const (
	sourcesAtOnce = 8
	// stepBytes is twice the largest request. A batch whose effects pass it, as when a listener is removed with
	// all its events, is loaded in parts, since a message between nodes is bounded.
	stepBytes = 2 * api.MaxRequest
	partBits  = 12
)

var errMidRestore = fmt.Errorf("%w", api.ErrConflict.With("the archived cluster was itself in the middle of a restore at that time"))

// A replay reads an archive's shards side by side. With a loader it loads them, and without one it only checks them.
type replay struct {
	loader *loader
	// adopt takes each version of the definitions that is newer than all before, ahead of the records that need it.
	adopt func(stored *catalog.Catalog) error

	mu     sync.Mutex
	newest *catalog.Catalog
}

// plan reads all that a plan has, and returns where each shard's log then stands.
func (r *replay) plan(ctx context.Context, plan *archive.Plan) (ends []archive.Position, _ error) {
	reading, ctx := errgroup.WithContext(ctx)
	turns := make(chan struct{}, sourcesAtOnce)
	var read func(source *archive.Source)
	read = func(source *archive.Source) {
		reading.Go(func() error {
			turns <- struct{}{}
			defer func() { <-turns }()
			from := &feed{slots: source.Slots(), at: position{source: inSnapshots}}
			err := source.ReadBase(ctx, func(record *fsm.Record) error { return r.take(from, *record) })
			if err == nil {
				err = r.steps(ctx, source, func(step archive.Step) error {
					if step.Child != nil {
						read(step.Child)
					}
					return nil
				})
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			ends = append(ends, source.Position())
			return err
		})
	}
	for _, source := range plan.Sources {
		read(source)
	}
	if err := reading.Wait(); err != nil || r.loader == nil {
		return ends, err
	}
	return ends, r.loader.settle()
}

// steps takes those that a source has, and tells of each once it is dealt.
func (r *replay) steps(ctx context.Context, source *archive.Source, dealt func(archive.Step) error) error {
	from := &feed{slots: source.Slots()}
	var records []fsm.Record
	return source.Steps(ctx, func(step archive.Step) error {
		from.at, records = position{source.Shard(), step.Index << partBits}, records[:0]
		var size int
		var scratch []byte
		err := step.Records(func(record *fsm.Record) (err error) {
			if records = append(records, *record); len(step.Data) > stepBytes {
				scratch = record.Append(scratch[:0])
				if size += len(scratch); size > stepBytes {
					err = r.take(from, records...)
					from.at.index, records, size = from.at.index+1, records[:0], 0
				}
			}
			return err
		})
		if err == nil {
			err = r.take(from, records...)
		}
		if err != nil {
			return err
		}
		if step.Child != nil {
			from.slots, from.layout = source.Slots(), nil
		}
		return dealt(step)
	})
}

func (r *replay) take(from *feed, records ...fsm.Record) error {
	for i := range records {
		if records[i].Kind == fsm.CatalogRecord {
			if err := r.define(&records[i]); err != nil {
				return err
			}
		}
	}
	if r.loader == nil {
		return nil
	}
	return r.loader.deal(from, records...)
}

// define lets the shards' logs run ahead of each other. That does no harm, since no map is ever removed, and a
// listener's removal comes with that of each of its events.
func (r *replay) define(record *fsm.Record) error {
	stored, err := catalog.Decode(record.Number, record.Data)
	if err != nil {
		return api.ErrConflict.With("the archive's definitions: %v", err)
	} else if stored.Restoring != "" {
		return errMidRestore
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.newest != nil && stored.Version <= r.newest.Version {
		return nil
	}
	if r.loader != nil {
		if err := r.adopt(stored); err != nil {
			return err
		}
		r.loader.mu.Lock()
		defer r.loader.mu.Unlock()
		if r.loader.catalog, err = r.loader.options.Schema.Catalog(); err != nil {
			return err
		}
	}
	r.newest = stored
	return nil
}

// check reads all that a restore to a time would, and so finds damage before anything is changed. It goes round
// damage where the archive has another way, and returns a plan that is yet to be read, with its definitions.
func (s *Service) check(ctx context.Context, a *archive.Archive, to time.Time) (*archive.Plan, *catalog.Catalog, error) {
	for seen := map[string]bool{}; ; {
		plan, err := a.Plan(ctx, to)
		if failure, is := errors.AsType[*archive.Unreachable](err); is && failure.Latest.IsZero() && !to.IsZero() {
			if span, _ := a.Span(ctx); !span.Latest.IsZero() { // without it the first error says enough
				err = fmt.Errorf("%w; the archive reaches from %s to %s", err, span.Earliest.Format(time.RFC3339Nano), span.Latest.Format(time.RFC3339Nano))
			}
		}
		if err != nil {
			return nil, nil, err
		}
		s.progress.Store(&stage{"checking", plan})
		var r replay
		if _, err = r.plan(ctx, plan); err == nil {
			plan, err = a.Plan(ctx, plan.At)
			return plan, r.newest, err
		}
		// The next plan names the latest time that is left.
		damage, is := errors.AsType[*archive.Damage](err)
		if !is || seen[damage.Object] {
			return nil, nil, err
		}
		seen[damage.Object] = true
	}
}
