package hazelcast

import (
	"cmp"
	"math"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

// transactional makes a method of TransactionalMap.
func transactional(run func(*transaction, *call) error) method {
	return method{optimized: true, run: func(c *call) error {
		return c.inTransaction(func(_ protocol.UUID, t *transaction) error {
			if c.mapName = c.in.Text(); c.in.Err() != nil {
				return c.in.Err()
			}
			if err := cmp.Or(checkMapName(c.mapName), c.allow(auth.Read)); err != nil {
				return err
			}
			return run(t, c)
		})
	}}
}

func entryData(entry *api.Entry) serial.Data {
	if entry == nil {
		return nil
	}
	return valueOf(entry).Data()
}

// read reads the key, and returns what the transaction sees under it. It holds the commit to nothing,
// as a plain read locks nothing in Hazelcast.
func (t *transaction) read(c *call) (_ *api.Entry, err error) {
	if c.key, err = serial.Key(c.in.Bytes()); err != nil {
		return nil, err
	} else if key := t.keys[c.location]; key != nil {
		return key.entry, nil
	}
	return c.backend.Get(c.ctx, c.mapName, c.key)
}

// touch reads the key where Hazelcast would lock it, and holds the commit to what it found.
func (t *transaction) touch(c *call) (*touched, error) {
	if err := c.allow(auth.Write); err != nil {
		return nil, err
	}
	entry, err := t.read(c)
	if key := t.keys[c.location]; key != nil || err != nil {
		return key, err
	} else if len(t.keys) >= maxTransactionKeys {
		return nil, api.ErrTooLarge.With("the transaction has 500 keys, which is the limit")
	}
	key := &touched{command.Op{Kind: command.Check, Target: c.mapName, Key: c.key, If: command.IfAbsent}, entry}
	if entry != nil {
		key.op.If, key.op.Version = command.IfVersion, entry.Version
	}
	if err := t.grow(c, 2*len(c.key)+len(entryData(entry))); err != nil {
		return nil, err
	}
	t.keys[c.location], t.order = key, append(t.order, key)
	return key, nil
}

func (t *transaction) containsKey(c *call) error {
	entry, err := t.read(c)
	c.out.Bool(entry != nil)
	return err
}

func (t *transaction) get(c *call) error {
	entry, err := t.read(c)
	c.out.Bytes(entryData(entry))
	return err
}

func (t *transaction) getForUpdate(c *call) error {
	key, err := t.touch(c)
	if err == nil {
		c.out.Bytes(entryData(key.entry))
	}
	return err
}

// A change is one of the methods that write a key in a transaction.
type change struct {
	when    command.Condition // under IfValue, the value is among the parameters, and the response says if it held
	removes bool
	ttl     bool // among the parameters
	returns bool // the value that was there
}

func (ch change) run(t *transaction, c *call) error {
	key, err := t.touch(c)
	if err != nil {
		return err
	}
	holds := true
	switch ch.when {
	case command.IfAbsent:
		holds = key.entry == nil
	case command.IfPresent:
		holds = key.entry != nil
	case command.IfValue:
		expected := c.in.Bytes()
		holds = key.entry != nil && valueOf(key.entry).Is(expected)
		c.out.Bool(holds)
	default:
	}
	if ch.returns {
		c.out.Bytes(entryData(key.entry))
	}
	if !holds {
		return nil
	}
	op, entry := c.removeOp(), (*api.Entry)(nil)
	if !ch.removes {
		if op, err = c.putOp(c.key, c.in.Bytes()); ch.ttl {
			setTTL(&op, c.in.Long())
		}
		if err = cmp.Or(err, c.in.Err(), api.CheckOp(&op)); err == nil {
			err = t.grow(c, c.in.Size+len(op.Value))
		}
		entry = &api.Entry{Key: c.key, Value: op.Value, Tag: op.Tag}
	}
	if err == nil {
		op.If, op.Version = key.op.If, key.op.Version
		key.op, key.entry = op, entry
	}
	return err
}

func (t *transaction) count(c *call) (int64, error) {
	stored, err := c.backend.Query(c.ctx, api.Query{Map: c.mapName})
	for at, key := range t.keys {
		if existed := key.op.If == command.IfVersion; at.mapName != c.mapName || existed == (key.entry != nil) {
			continue
		} else if existed {
			stored.Count--
		} else {
			stored.Count++
		}
	}
	return max(stored.Count, 0), err
}

func (t *transaction) mapSize(c *call) error {
	n, err := t.count(c)
	c.out.Int(int32(min(n, math.MaxInt32)))
	return err
}

func (t *transaction) isEmpty(c *call) error {
	n, err := t.count(c)
	c.out.Bool(n == 0)
	return err
}

// inTransaction lists the map with the transaction's keys as it sees them.
func (l list) inTransaction(t *transaction, c *call) error {
	selected, err := c.selection(l.filtered)
	if err != nil {
		return err
	}
	c.out.Begin()
	defer c.out.End()
	room := room{call: c}
	add := func(entry *api.Entry) error {
		l.write(c, entry)
		return room.reach(c.out.Len())
	}
	for _, key := range t.order {
		if key.op.Target != c.mapName || key.entry == nil {
			continue
		}
		matches, err := selected.filter.matches(key.entry, c.schema)
		if err == nil && matches {
			err = add(key.entry)
		}
		if err != nil {
			return entryError(key.entry, err)
		}
	}
	return selected.each(l.kind(), func(entry *api.Entry) error {
		if t.keys[location{c.mapName, entry.Key}] != nil {
			return nil
		}
		return add(entry)
	})
}
