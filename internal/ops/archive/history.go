package archive

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/archive/bucket"
)

// An Archive is a bucket, and the keys to its objects. It is safe for concurrent use.
type Archive struct {
	bucket bucket.Bucket
	keys   func() [][]byte // the first is for writing, and may be empty

	mu      sync.Mutex
	cluster string
	// spoilt has the objects that were found damaged, which later plans go round. For a piece it has the last
	// stamp before that.
	spoilt map[string]int64
}

// A History is one cluster's past, from its start or from when it last went back in time. Its indexes and
// versions mean nothing in another.
type History struct {
	Number  int       `json:"number"`
	Cluster string    `json:"cluster"`
	Floor   uint64    `json:"floor,omitempty"` // the cluster's catalog.VersionFloor
	Begun   time.Time `json:"begun"`
}

// An entry is one of the numbered objects that say who may write. The last decides.
type entry struct {
	History
	// Mark makes it the mark of a promotion, and Cluster the successor.
	Mark bool `json:"mark,omitempty"`
}

// Open returns the archive in a bucket, or api.ErrNotFound if there is none. keys may be in any order.
func Open(ctx context.Context, b bucket.Bucket, keys [][]byte) (*Archive, error) {
	a := newArchive(b, func() [][]byte { return keys })
	if _, err := a.Histories(ctx); err != nil {
		return nil, err
	}
	return a, nil
}

func newArchive(b bucket.Bucket, keys func() [][]byte) *Archive {
	return &Archive{bucket: b, keys: keys, spoilt: map[string]int64{}}
}

func (a *Archive) key() []byte {
	if keys := a.keys(); len(keys) > 0 {
		return keys[0]
	}
	return nil
}

// ClusterID returns the cluster of the last history that was seen.
func (a *Archive) ClusterID() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.cluster
}

func (a *Archive) spoil(name string, before int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.spoilt[name] = before
}

func (a *Archive) isSpoilt(name string) (before int64, spoilt bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before, spoilt = a.spoilt[name]
	return before, spoilt
}

func (a *Archive) entries(ctx context.Context) (all []entry, _ error) {
	for o, err := range a.bucket.List(ctx, historyFolder, "") {
		if err != nil {
			return nil, err
		}
		if next := entryName(len(all) + 1); len(o.Name) != len(next) {
			continue // not the archive's
		} else if h, err := a.header(ctx, next); err != nil {
			return nil, err
		} else {
			all = append(all, h.Entry)
		}
	}
	return all, nil
}

// Histories returns at least one, oldest first.
func (a *Archive) Histories(ctx context.Context) (all []History, _ error) {
	entries, err := a.entries(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if !e.Mark {
			all = append(all, e.History)
		}
	}
	if all == nil {
		return nil, api.ErrNotFound.With("there is no archive at that place; give the archive.url of the cluster that wrote it")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cluster = all[len(all)-1].Cluster
	return all, nil
}

// enter adds an entry after the others, and reports whether that place was still free.
func (a *Archive) enter(ctx context.Context, others []entry, e entry) (bool, error) {
	e.Number = len(others) + 1
	_, err := a.create(ctx, header{Name: entryName(e.Number), Entry: e}, nil)
	if errors.Is(err, bucket.ErrExists) {
		return false, nil
	}
	return err == nil, err
}

// raceTries bounds how often a name may be lost to another writer.
const raceTries = 200

var errRaced = api.ErrUnavailable.With("another writer keeps getting ahead in the archive; stop the cluster that writes it, and try again")

// Mark ends a history for good, and names the one cluster that may write here next. Once it has returned, no step
// can be added, so a Source that is then read to its end has all. It may be called again.
func (a *Archive) Mark(ctx context.Context, h History, successor string) error {
	if err := a.name(ctx, h, successor); err != nil {
		return err
	}
	shards, err := a.shards(ctx, h)
	if err != nil {
		return err
	}
	for i := 0; i < len(shards); i++ {
		fence, err := chain{a, h, shards[i]}.fence(ctx)
		if err != nil {
			return err
		}
		for _, child := range fence.Children {
			if !slices.Contains(shards, child.Shard) {
				shards = append(shards, child.Shard)
			}
		}
	}
	return nil
}

func (a *Archive) name(ctx context.Context, h History, successor string) error {
	for range raceTries {
		entries, err := a.entries(ctx)
		if err != nil {
			return err
		} else if h.Number < 1 || h.Number > len(entries) || entries[h.Number-1].Cluster != h.Cluster {
			return api.ErrConflict.With("the archive no longer has the history of cluster %s", h.Cluster)
		}
		later := entries[h.Number:]
		if len(later) > 0 && later[len(later)-1].Cluster == successor {
			return nil
		} else if at := slices.IndexFunc(later, func(e entry) bool { return !e.Mark }); at >= 0 {
			return api.ErrConflict.With("cluster %s has written a later history to the archive since %s; restore from that one", later[at].Cluster, later[at].Begun.Format(time.RFC3339))
		}
		if done, err := a.enter(ctx, entries, entry{History{Cluster: successor, Begun: time.Now().UTC()}, true}); done || err != nil {
			return err
		}
	}
	return errRaced
}

// fence takes the chain's next name.
func (c chain) fence(ctx context.Context) (piece, error) {
	end, err := c.end(ctx, 0)
	for tries := 0; err == nil && end.Kind != fencePiece; tries++ {
		if tries == raceTries {
			return end, errRaced
		}
		end, _, err = c.add(ctx, end.next(fencePiece), nil)
	}
	return end, err
}
