package hazelcast_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func (c *client) addNearCache(mapName string) {
	c.t.Helper()
	c.succeed(c.request(0x013F00).Int(256).Bool(true).Text(mapName))
}

// invalidated returns the next invalidation's key, which is nil for all, and its sequence.
func (c *client) invalidated() (serial.Data, int64) {
	event := c.event()
	event.Int() // the partition
	event.UUID()
	event.UUID()
	return event.Bytes(), event.Long()
}

func (c *client) objects() (names []string) {
	listed := c.succeed(c.request(0x000800))
	for range listed.List() {
		listed.Begin()
		listed.Text()
		names = append(names, listed.Text())
		listed.End()
	}
	return names
}

func TestNearCachesAndWholeMaps(t *testing.T) {
	t.Parallel()
	cluster := start(t, gridYAML)
	address, elsewhere := cluster.Node(0).Addr("hazelcast"), cluster.Node(1).Addr("hazelcast")

	t.Run("a write through another port invalidates, in the sequence that the metadata has", func(t *testing.T) {
		c, key := connect(t, address, reader), serial.String("k")
		c.addNearCache("near")
		if first, _ := c.invalidated(); first != nil {
			t.Fatalf("a new listener began with %q, and not with all", first)
		}
		metadata := c.succeed(c.request(0x013D00).UUID(c.id).Begin().Text("near").End())
		metadata.Begin()
		metadata.Text()
		metadata.Fixed()
		var last int64
		for range key.HashPartition() + 1 {
			metadata.Int()
			last = metadata.Long()
		}
		for i := range int64(3) {
			must.OK(t, grid.NewMap[string, int64](cluster.Node(2).Grid(), "near").Put(t.Context(), "k", i))
			if got, sequence := c.invalidated(); !bytes.Equal(got, key) || sequence != last+1+i {
				t.Errorf("got %q at %d, after %d", got, sequence, last)
			}
		}
	})

	t.Run("a near cache of a map that the token cannot read hears nothing, and its reads throw", func(t *testing.T) {
		c, other := connect(t, address, narrow), connect(t, address, writer)
		c.addNearCache("near")
		other.succeed(other.set("near", "k", serial.Long(1), 0))
		if throws(t, c, c.get("near", "k"), "AccessControlException", "reaches only"); len(c.events) > 0 {
			t.Error("it was sent an event")
		}
	})

	t.Run("maps are listed and announced as far as the token reaches, without the node's own", func(t *testing.T) {
		c, limited := connect(t, elsewhere, writer), connect(t, address, narrow)
		limited.succeed(limited.request(0x000900).Bool(false))
		c.tryLock("unseen", "k") // which makes hazelcast.meta
		for _, name := range []string{"unwritten", "hazelcast.meta", "pending"} {
			c.succeed(c.request(0x000400).Text(name).Text("hz:impl:mapService"))
		}
		if got := limited.event().Text(); got != "pending" {
			t.Errorf("a narrow token heard of %s", got)
		}
		if got := limited.objects(); !slices.Equal(got, []string{"pending"}) {
			t.Errorf("a narrow token sees %q", got)
		}
		c.succeed(c.request(0x000500).Text("unseen").Text("hz:impl:mapService"))
		if got := c.objects(); !slices.Contains(got, "unwritten") || slices.Contains(got, "unseen") || slices.Contains(got, "hazelcast.meta") {
			t.Errorf("got %q", got)
		}
		c.succeed(c.set("unseen", "k", serial.Long(1), 0))
		if got := c.objects(); !slices.Contains(got, "unseen") {
			t.Errorf("after a write to the destroyed map, got %q", got)
		}
	})

	t.Run("evictAll is still an eviction of each entry for the other ways in", func(t *testing.T) {
		c := connect(t, address, writer)
		c.succeed(c.set("evicted", "k", serial.Long(1), 0))
		watch := must.Get(grid.NewMap[string, int](cluster.Grid(), "evicted").Watch(t.Context()))
		defer watch.Close()
		c.succeed(c.request(0x011F00).Text("evicted"))
		if event := must.Get(watch.Next(t.Context())); event.Type != grid.Evicted || event.Key != "k" {
			t.Errorf("got %+v", event)
		}
	})

	t.Run("all is invalidated where a gap begins, and where it ends", func(t *testing.T) {
		c, pending := connect(t, address, narrow), grid.NewMap[string, int](cluster.Grid(), "pending")
		c.addNearCache("pending")
		c.invalidated()
		for _, yaml := range []string{strings.Replace(gridYAML, "maps: [pending]", "maps: [other]", 1), gridYAML} {
			must.Get(cluster.Reload(yaml))
			if yaml != gridYAML {
				must.OK(t, pending.Put(t.Context(), "in the gap", 1))
			}
			if got, _ := c.invalidated(); got != nil {
				t.Errorf("got %q", got)
			}
		}
	})

	t.Run("a write is invalidated after the loss of its shard's leader", func(t *testing.T) {
		lost := cluster.Leader("near", "k")
		left := cluster.Node((slices.Index(cluster.Nodes(), lost) + 1) % 3)
		c := connect(t, left.Addr("hazelcast"), writer)
		c.addNearCache("near")
		c.invalidated()
		lost.Kill()
		gridtest.Eventually(t, "a write", func() bool { return grid.NewMap[string, int](left.Grid(), "near").Put(t.Context(), "k", 1) == nil })
		if got, _ := c.invalidated(); got != nil && !bytes.Equal(got, serial.String("k")) {
			t.Errorf("got %q", got)
		}
	})
}
