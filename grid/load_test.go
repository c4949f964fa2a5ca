package grid_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
)

// slowStore is a plugin that backs the map "cache", and removes a key only when it is let.
type slowStore struct {
	values    sync.Map
	mayRemove chan struct{}
}

func (*slowStore) Name() string               { return "store" }
func (*slowStore) Stop(context.Context) error { return nil }

func (s *slowStore) Start(_ context.Context, host plugin.Host) error {
	cache := grid.NewMap[string, int](host.Grid(), "cache")
	remove := func(ctx context.Context, event grid.Event[string, int]) error {
		select {
		case <-s.mayRemove:
			s.values.Delete(event.Key)
		case <-ctx.Done():
		}
		return ctx.Err()
	}
	return errors.Join(cache.OnRemoved("writer", remove), cache.LoadMissing("writer", func(_ context.Context, key string) (int, bool, error) {
		stored, _ := s.values.Load(key)
		value, found := stored.(int)
		return value, found, nil
	}))
}

func TestAMissingKeyIsLoadedButARemovedOneDoesNotComeBack(t *testing.T) {
	t.Parallel()
	store := &slowStore{mayRemove: make(chan struct{})}
	store.values.Store("a", 7)
	cluster := gridtest.Start(t, gridtest.Options{Nodes: 1, Plugins: func() []plugin.Plugin { return []plugin.Plugin{store} }})
	cache := grid.NewMap[string, int](cluster.Grid(), "cache")

	if value, found, err := cache.Get(t.Context(), "a"); value != 7 || !found || err != nil {
		t.Fatalf("got %d, %v, %v", value, found, err)
	}
	if removed, err := cache.Remove(t.Context(), "a"); !removed || err != nil {
		t.Fatalf("the loaded entry was not kept: %v", err)
	}
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, found, err := cache.Get(brief, "a"); found || !errors.Is(err, grid.ErrUnavailable) {
		t.Fatalf("while the store still has the key: got %v, %v", found, err)
	}
	close(store.mayRemove)
	if _, found, err := cache.Get(t.Context(), "a"); found || err != nil {
		t.Fatalf("got %v, %v", found, err)
	}
}
