package hazelcast

import (
	"bytes"
	"cmp"
	"container/heap"
	"fmt"
	"slices"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

const (
	// maxAnchors bounds the bytes of a predicate's anchors, which its next request must have room for.
	maxAnchors = 8 << 20
	rowWeight  = 192 // about what a row takes beside its key and value
)

var (
	errFarPage = fmt.Errorf("%w. A page counts with all that lie between it and the last that was read", errResult)
	errAnchors = api.ErrTooLarge.With("the paging predicate's anchors, one entry for each page so far, pass the limit of 8 MiB: " +
		"use larger pages, or the map's iterator")
)

// A row is an entry, with its place in the order of pages.
type row struct {
	key, value serial.Data
	rank       serial.Rank
}

func (r *row) weight() int { return len(r.key) + len(r.value) + rowWeight }

// A paging is a paging predicate. The client keeps the last entry of each page that it has passed, its
// anchor, so a node keeps nothing between pages.
type paging struct {
	size, page int
	byValue    bool
	anchors    []*row // by page
	filter     *filter
}

// page serves keySet, values and entrySet with a paging predicate.
func (l list) page(c *call) error {
	p, err := c.readPaging()
	if err != nil {
		return err
	}
	p.byValue = !l.keys
	selected, err := c.selectionBy(p.filter)
	if err != nil {
		return err
	}
	known := min(p.page, len(p.anchors))
	rows, err := p.after(known, selected)
	if err != nil {
		return err
	}
	c.out.Begin()
	for _, r := range rows[min((p.page-known)*p.size, len(rows)):] {
		if l.keys {
			c.out.Bytes(r.key)
		}
		if l.values {
			c.out.Bytes(r.value)
		}
	}
	c.out.End()
	for page := known; len(rows) >= p.size; page, rows = page+1, rows[p.size:] {
		if page == len(p.anchors) {
			p.anchors = append(p.anchors, nil)
		}
		p.anchors[page] = rows[p.size-1]
	}
	return p.writeAnchors(c)
}

func (c *call) readPaging() (p paging, err error) {
	c.in.Begin()
	c.in.Fixed()
	p.size, p.page = int(c.in.Int()), int(c.in.Int())
	c.in.Begin()
	c.in.Bytes() // the anchors' pages, which count from 0
	for range c.in.List() {
		p.anchors = append(p.anchors, &row{key: c.in.Bytes(), value: c.in.Bytes()})
	}
	c.in.End()
	target, comparator := serial.OrNil(c.in.Bytes()), serial.OrNil(c.in.Bytes())
	var partitionKeys []serial.Data
	if key := serial.OrNil(c.in.Bytes()); key != nil {
		partitionKeys = append(partitionKeys, key)
	}
	if c.in.AtList() { // since protocol 2.5
		for range c.in.List() {
			partitionKeys = append(partitionKeys, c.in.Bytes())
		}
	}
	switch c.in.End(); {
	case c.in.Err() != nil:
		return p, c.in.Err()
	case p.size <= 0 || p.page < 0:
		return p, api.ErrInvalid.With("a paging predicate needs a page size above 0, and a page from 0 on")
	case comparator != nil:
		return p, serial.Unsupported("%s as a paging predicate's comparator, since it runs no Java: "+
			"page without one, in the order of the keys or values, or sort a projection in the client", comparator.Class())
	case target != nil:
		p.filter, err = c.newFilter(target)
	case partitionKeys != nil:
		p.filter, err = c.parseFilter(predicate.Always)
	}
	if err == nil && partitionKeys != nil {
		p.filter.partitions = new(serial.PartitionSet)
		for _, key := range partitionKeys {
			err = cmp.Or(err, p.filter.partitions.Add(key))
		}
	}
	return p, err
}

func (p *paging) rank(r *row) (err error) {
	by := r.key
	if p.byValue {
		by = r.value
	}
	r.rank, err = serial.NewRank(r.key, by)
	return err
}

// after returns the rows in order, from the end of the pages that are known to the end of the one that is
// wanted. It walks the whole selection, and holds no more than those.
func (p *paging) after(known int, selected selection) ([]*row, error) {
	var anchor *row
	if known > 0 {
		anchor = p.anchors[known-1]
		if err := p.rank(anchor); err != nil {
			return nil, err
		}
	}
	var least lastOnTop
	wanted, held, room := (p.page-known+1)*p.size, 0, room{call: selected.call}
	sample := anchor
	err := selected.each(api.QueryEntries, func(entry *api.Entry) error {
		r := &row{key: serial.KeyData(entry.Key), value: valueOf(entry).Data()}
		if err := p.rank(r); err != nil {
			return err
		}
		switch sample = cmp.Or(sample, r); {
		case !r.rank.Comparable(sample.rank):
			return api.ErrInvalid.With("a paging predicate cannot order keys %q and %q, which differ in type or in their values' type",
				entry.Key, keyText(sample.key))
		case anchor != nil && r.rank.Compare(anchor.rank) <= 0, len(least) == wanted && r.rank.Compare(least[0].rank) > 0:
			return nil
		case len(least) == wanted:
			held -= heap.Pop(&least).(*row).weight()
		}
		r.value = bytes.Clone(r.value) // or it may keep the shard's whole answer
		heap.Push(&least, r)
		if held += r.weight(); held > maxResult {
			return errFarPage
		}
		return room.reach(held)
	})
	slices.SortFunc(least, func(a, b *row) int { return a.rank.Compare(b.rank) })
	return least, err
}

func keyText(key serial.Data) string {
	text, _ := serial.Key(key) // it has been ranked
	return text
}

func (p *paging) writeAnchors(c *call) error {
	before := c.out.Len()
	c.out.Begin().Fixed()
	for page := range p.anchors {
		c.out.Int(int32(page))
	}
	c.out.Begin()
	for _, anchor := range p.anchors {
		if c.out.Bytes(anchor.key).Bytes(anchor.value); c.out.Len()-before > maxAnchors {
			return errAnchors
		}
	}
	c.out.End().End()
	return nil
}

// lastOnTop is a heap of rows.
type lastOnTop []*row

func (h lastOnTop) Len() int           { return len(h) }
func (h lastOnTop) Less(i, j int) bool { return h[i].rank.Compare(h[j].rank) > 0 }
func (h lastOnTop) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *lastOnTop) Push(r any)        { *h = append(*h, r.(*row)) }

func (h *lastOnTop) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
