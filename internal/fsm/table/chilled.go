package table

import (
	"errors"
	"iter"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/predicate"
)

const (
	// mostMeasured bounds what the planner reads of an index, which on disk knows no ranks.
	mostMeasured = 2 * fewCandidates
	// mostSorted is the largest range of an index that a page sorts, where it could scan.
	mostSorted = 1 << 16
)

var errLost = errors.New("the entries of a map are not those that were stored")

// chilled is the tier of the entries that are only on disk.
type chilled struct{ *Table }

func (c chilled) Len() int           { return c.cold.total.entries }
func (c chilled) indexList() []index { return c.cold.indexes }

func (c chilled) Scan(visit func(*Entry) bool) {
	var sum uint64
	for _, entry := range c.from("") {
		if sum += entry.hash(); !visit(entry) {
			return
		}
	}
	if sum != c.cold.total.hash {
		c.cold.disk.Damaged(errLost)
	}
}

// from yields the entries from the key of an order on.
func (c chilled) from(key string) iter.Seq2[uint64, *Entry] {
	return func(yield func(uint64, *Entry) bool) {
		for order, bucket := range c.cold.buckets(c.cold.rows, key) {
			for _, entry := range bucket {
				if !c.hides(order, entry.Key()) && !yield(order, entry) {
					return
				}
			}
		}
	}
}

// buckets yields the rows of entries from a key on, and skips the slots of other shards.
func (c *cold) buckets(rows Rows, from string) iter.Seq2[uint64, []*Entry] {
	return func(yield func(uint64, []*Entry) bool) {
		for slot := 0; slot < command.Slots; slot++ {
			first := slot
			for slot < command.Slots && c.owns(slot) {
				slot++
			}
			to := pastOrders
			if slot < command.Slots {
				to = orderKey(command.FirstOrder(slot))
			}
			if slot == first || to <= from {
				continue
			}
			for key, value := range rows.Range(c.entries, max(from, orderKey(command.FirstOrder(first))), to, false) {
				if !yield(orderOf(key), c.decode(value)) {
					return
				}
			}
		}
	}
}

func (c chilled) measure(x *index, span predicate.Span) (_, count int) {
	for range c.places(x, span.From, span.To, false) {
		if count++; count == mostMeasured {
			break
		}
	}
	return 0, count
}

func (c chilled) places(x *index, from, to string, backward bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for place := range c.cold.rows.Range(x.space, from, to, backward) {
			if c.cold.owns(RowSlot(place)) && !yield(place) {
				return
			}
		}
	}
}

func (c chilled) withOrder(order uint64) []*Entry {
	bucket := c.cold.decode(c.cold.rows.Get(c.cold.entries, orderKey(order)))
	return slices.DeleteFunc(bucket, func(entry *Entry) bool { return c.hides(order, entry.Key()) })
}

// candidates yields each entry that a plan may match once.
func (c chilled) candidates(p *plan) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		seen := map[uint64]bool{}
		for _, r := range p.runs {
			for place := range c.places(r.index, r.span.From, r.span.To, false) {
				order := orderOf(place)
				if seen[order] {
					continue
				}
				bucket := c.withOrder(order)
				if p.repeats || len(bucket) != 1 || c.touched(order) {
					seen[order] = true
				}
				for _, entry := range bucket {
					if !yield(entry) {
						return
					}
				}
			}
		}
	}
}

// touched reports whether memory has a word on any key with an order.
func (c chilled) touched(order uint64) bool {
	return c.entries.Holds(order) || c.cold.removed.Holds(order)
}

// count is for a plan that counts. It reads only the entries whose rows do not tell enough.
func (c chilled) count(p *plan, matches func(*Entry) bool, stop func() bool) (count int64) {
	doubtful := map[uint64]bool{}
	for _, r := range p.runs {
		for place, shared := range c.cold.rows.Range(r.space, r.span.From, r.span.To, false) {
			switch order := orderOf(place); {
			case stop():
				return 0
			case !c.cold.owns(RowSlot(place)):
			case len(shared) > 0 || c.touched(order):
				doubtful[order] = true
			default:
				count++
			}
		}
	}
	for order := range doubtful {
		count += int64(len(slices.DeleteFunc(c.withOrder(order), func(entry *Entry) bool { return !matches(entry) })))
	}
	return count
}

// inOrder yields the candidates of a plan from a cursor on, in order, or all entries where that is less work.
func (c chilled) inOrder(p *plan, cursor uint64, step int) iter.Seq[item[uint64]] {
	return func(yield func(item[uint64]) bool) {
		for more := true; more; {
			var orders []uint64
			var sorts bool
			if orders, more, sorts = c.next(p, cursor, step); !sorts {
				for order, entry := range c.from(orderKey(cursor)) {
					if !yield(item[uint64]{Place: order, Entry: entry}) {
						return
					}
				}
				return
			}
			for _, order := range orders {
				for _, entry := range c.withOrder(order) {
					if !yield(item[uint64]{Place: order, Entry: entry}) {
						return
					}
				}
				cursor, more = order+1, more && order+1 != 0
			}
		}
	}
}

// next returns at least so many of a plan's orders from a cursor on, or all if there are no more.
func (c chilled) next(p *plan, cursor uint64, least int) (orders []uint64, more, sorts bool) {
	if p == nil {
		return nil, false, false
	}
	last, read := ^uint64(0), 0
	for _, r := range p.runs {
		from, count := r.span.From, 0
		if r.point != "" { // and so is in order
			from = string(appendOrder([]byte(r.point), cursor))
		}
		for place := range c.places(r.index, from, r.span.To, false) {
			if order := orderOf(place); order >= cursor {
				orders = append(orders, order)
			}
			if count++; r.point != "" && count == least {
				last, more = min(last, orderOf(place)), true
				break
			} else if read++; r.point == "" && read > mostSorted {
				return nil, false, false
			}
		}
	}
	orders = slices.DeleteFunc(orders, func(order uint64) bool { return order > last })
	slices.Sort(orders)
	return slices.Compact(orders), more, true
}
