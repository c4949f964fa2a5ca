package hazelcast

import (
	"errors"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

const readsAtOnce = 32

func valueOf(entry *api.Entry) serial.Value { return serial.Value{Bytes: entry.Value, Tag: entry.Tag} }

func (c *call) get() error {
	c.guardRead(c.key)
	entry, err := c.backend.Get(c.ctx, c.mapName, c.key)
	if entry == nil {
		c.out.Bytes(nil)
	} else {
		c.out.Bytes(valueOf(entry).Data())
	}
	return err
}

func (c *call) containsKey() error {
	entry, err := c.backend.Get(c.ctx, c.mapName, c.key)
	c.out.Bool(entry != nil)
	return err
}

// getEntryView has an entry's deadline and version. The grid keeps no statistics, which are -1, as
// they are in a Hazelcast that keeps none. It is a check, since a read would restart the idle time.
func (c *call) getEntryView() error {
	entry, err := api.One(c.ctx, c.backend, command.Op{Kind: command.Check, Target: c.mapName, Key: c.key, ReturnOld: true}, "")
	if c.out.Long(math.MaxInt64); !entry.Existed {
		c.out.Bytes(nil)
		return repeatable(err)
	}
	const unknown = -1
	expires, ttl := int64(math.MaxInt64), int64(math.MaxInt64)
	if deadline := time.Unix(0, entry.Deadline); entry.Deadline != 0 {
		expires, ttl = deadline.UnixMilli(), max(deadline.Sub(c.Now()).Milliseconds(), 1)
	}
	c.out.Begin().Fixed().Long(int64(len(entry.Value))).Long(unknown).Long(expires)
	c.out.Long(unknown).Long(unknown).Long(unknown).Long(unknown).Long(int64(entry.Version)).Long(ttl).Long(math.MaxInt64)
	c.out.Bytes(serial.KeyData(c.key)).Bytes(oldValue(entry)).End()
	return nil
}

func (c *call) getAll() error {
	var keys []string
	for range c.in.List() {
		key, err := serial.Key(c.in.Bytes())
		if err != nil {
			return err
		}
		keys = append(keys, key)
	}
	c.guardRead(keys...)
	var size atomic.Int64
	entries := make([]*api.Entry, len(keys))
	group, ctx := errgroup.WithContext(c.ctx)
	group.SetLimit(readsAtOnce)
	for i := 0; i < len(keys) && ctx.Err() == nil; i++ {
		group.Go(func() (err error) {
			entries[i], err = c.backend.Get(ctx, c.mapName, keys[i])
			if entries[i] != nil && size.Add(int64(len(entries[i].Value))) > maxResult {
				return errResult
			}
			return err
		})
	}
	if err := errors.Join(group.Wait(), c.ctx.Err()); err != nil {
		return err
	}
	c.out.Begin()
	for i, entry := range entries {
		if entry != nil {
			c.out.Bytes(serial.KeyData(keys[i])).Bytes(valueOf(entry).Data())
		}
	}
	c.out.End()
	return nil
}

func (c *call) size() error {
	result, err := c.backend.Query(c.ctx, api.Query{Map: c.mapName})
	c.out.Int(int32(min(result.Count, math.MaxInt32)))
	return err
}

func (c *call) isEmpty() error {
	result, err := c.backend.Query(c.ctx, api.Query{Map: c.mapName})
	c.out.Bool(result.Count == 0)
	return err
}

func (c *call) containsValue() error {
	object, found := c.in.Bytes(), false
	err := c.everything().each(api.QueryEntries, func(entry *api.Entry) error {
		if found = valueOf(entry).Is(object); found {
			return errEnough
		}
		return nil
	})
	c.out.Bool(found)
	return err
}
