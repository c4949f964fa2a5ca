package hazelcast

import (
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// maxResult bounds a response, which the protocol sends whole.
const maxResult = 64 << 20

// A list is one of the methods that return keys, values or both.
type list struct{ keys, values, filtered bool }

func (l list) kind() api.QueryKind {
	if l.values {
		return api.QueryEntries
	}
	return api.QueryKeys
}

func (l list) write(c *call, entry *api.Entry) {
	if l.keys {
		c.out.Bytes(serial.KeyData(entry.Key))
	}
	if l.values {
		c.out.Bytes(valueOf(entry).Data())
	}
}

func (l list) run(c *call) error {
	selected, err := c.selection(l.filtered, "")
	if err != nil {
		return err
	}
	return selected.answer(l.kind(), func(entry *api.Entry) error {
		l.write(c, entry)
		return nil
	})
}

// answer responds with a list, to which write adds each entry.
func (s selection) answer(kind api.QueryKind, write func(*api.Entry) error) error {
	s.out.Begin()
	defer s.out.End()
	room := room{call: s.call}
	return s.each(kind, func(entry *api.Entry) error {
		if err := write(entry); err != nil {
			return err
		}
		return room.reach(s.out.Len())
	})
}

// A room is what a call has taken of the node's bytes in flight, for a result that it is gathering.
type room struct {
	*call
	taken int
}

// reach waits for room for a result of this size in all.
func (r *room) reach(size int) error {
	more := size - r.taken
	if size > maxResult {
		return errResult
	} else if more <= 0 {
		return nil
	}
	r.taken = size
	return inflight.From(r.ctx).Take(r.ctx, inflight.Answer(more))
}

// fetch serves an iterator, which walks each partition in turn. All entries are in the first.
//
// A client keeps its place as pairs of integers, and stops when the last pair begins below 0 or a page
// is empty. It starts with one pair; from then on there are two, of which the first is the grid's cursor.
func (l list) fetch(c *call) (err error) {
	query := api.Query{Kind: l.kind(), Map: c.mapName, Limit: min(max(int(c.in.Int()), 1), api.MaxPage)}
	if place := c.in.Ints(); len(place) == 4 {
		query.Cursor = uint64(place[0])<<32 | uint64(uint32(place[1]))
	}
	var page api.QueryResult
	for more := c.partition == 0; more; more = len(page.Entries) == 0 && page.Next != 0 {
		if page, err = c.backend.Query(c.ctx, query); err != nil {
			return err
		}
		query.Cursor = page.Next
	}
	if c.out.Fixed(); page.Next == 0 {
		c.out.Int(-1).Int(-1)
	} else {
		c.out.Int(int32(page.Next >> 32)).Int(int32(page.Next)).Int(0).Int(0)
	}
	c.out.Begin()
	for i := range page.Entries {
		l.write(c, &page.Entries[i])
	}
	c.out.End()
	return nil
}
