package hazelcast

import (
	"cmp"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

// putAll is no transaction and passes locks, as in Hazelcast.
func (c *call) putAll() error {
	var ops []command.Op
	for range c.in.List() {
		key, err := serial.Key(c.in.Bytes())
		if err != nil {
			return err
		}
		op, err := c.putOp(key, c.in.Bytes())
		if err != nil {
			return err
		}
		ops = append(ops, op)
	}
	if err := c.in.Err(); err != nil {
		return err
	}
	_, err := api.Each(c.ctx, c.backend, ops)
	return err
}

// asClear is the tag of the removals of clear and destroy. It is stored.
const asClear = "clear"

func (c *call) clear() error {
	return c.audited("map.clear", func() error { return c.removeUnlocked(asClear, mapCleared) })
}

func (c *call) evictAll() error {
	return c.audited("map.evict", func() error { return c.removeUnlocked(api.AsEvictionOfAll, mapEvicted) })
}

// removeUnlocked leaves the keys that were locked when it began.
func (c *call) removeUnlocked(how string, event mapEvent) error {
	locked := map[string]bool{}
	err := api.Pages(c.ctx, c.backend, api.Query{Kind: api.QueryKeys, Map: api.LockMap(c.mapName)}, func(locks []api.Entry) error {
		for _, lock := range locks {
			locked[lock.Key] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	removed, err := c.removeSelected(c.everything(), how, locked)
	if removed > 0 {
		c.announce(event, removed)
	}
	return err
}

// removeAll passes locks, as in Hazelcast.
func (c *call) removeAll() error {
	selected, err := c.selection(true, "")
	if err != nil {
		return err
	}
	return c.audited("map.remove", func() error {
		_, err := c.removeSelected(selected, "", nil)
		return err
	})
}

// removeSelected leaves the spared keys, and under a predicate the entries that change after they were tested.
func (c *call) removeSelected(selected selection, how string, spared map[string]bool) (removed int, err error) {
	if err := cmp.Or(c.in.Err(), c.allow(auth.Write)); err != nil {
		return 0, err
	}
	err = selected.pages(api.QueryKeys, api.MaxOps, func(page []api.Entry) error {
		var ops []command.Op
		for _, entry := range page {
			op := command.Op{Kind: command.Remove, Target: c.mapName, Key: entry.Key, Tag: how}
			if selected.filter != nil {
				op.If, op.Version = command.IfVersion, entry.Version
			}
			if !spared[entry.Key] {
				ops = append(ops, op)
			}
		}
		results, err := api.Each(c.ctx, c.backend, ops)
		for i := range results {
			if results[i].Status == command.OK && results[i].Existed {
				removed++
			}
		}
		return err
	})
	return removed, err
}
