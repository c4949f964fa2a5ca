package fsm

import (
	"cmp"
	"math"
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/table"
)

// A new index, limit or size cap must take in the entries that its map already has. That is done in
// steps between batches, and each replica goes at its own pace. No result depends on how far it has
// come: a command that needs a count or the oldest entry first does all that is left.

// firstStep is taken with the definition, and is all that a small map needs.
const firstStep = 1024

// Backfill does a bounded part of that work, of the purge after a split or of a move from the disk, and reports whether all of it is done.
func (s *State) Backfill(budget int) (done bool) {
	var failure error
	defer func() { done = done || failure != nil }() // the node is stopping
	defer table.Catch(&failure)
	for _, m := range s.ordered { // first what writes may be waiting for
		if !m.backfill(budget) {
			return false
		}
	}
	for _, m := range s.ordered {
		if !m.purge(budget) || !m.leaveDisk(budget) || !m.entries.Build(budget) {
			return false
		}
	}
	return true
}

func (m *mapState) backfill(budget int) (done bool) {
	done = m.ages == nil || m.fillAges(budget)
	for _, l := range m.limits {
		done = l.fill(m.entries, budget) && done
	}
	return done
}

func (l *limit) fill(entries *table.Table, budget int) (done bool) {
	return entries.Walk(&l.filled, budget, func(_ uint64, ref table.Ref) {
		doc := documentOf(entries.At(ref))
		l.count(doc.Key, l.bucket(doc), +1)
	})
}

// Writes keep the ages current from the first moment. To add an entry again changes nothing.
func (m *mapState) fillAges(budget int) (done bool) {
	if m.agesFilled.Done() {
		return true
	}
	refs := make([]table.Ref, 0, min(budget, m.entries.Len()))
	done = m.entries.Walk(&m.agesFilled, budget, func(_ uint64, ref table.Ref) { refs = append(refs, ref) })
	m.ages.AddAll(refs, func(ref table.Ref) int64 { return m.age(m.entries.At(ref)) })
	return done
}

// fillDeadlines sorts first, so that each entry is added at the end of the index.
func (m *mapState) fillDeadlines() {
	type due struct {
		deadline int64
		ref      table.Ref
	}
	all := make([]due, 0, m.entries.WarmLen())
	m.entries.Walk(new(table.Progress), math.MaxInt, func(_ uint64, ref table.Ref) {
		if entry := m.entries.At(ref); m.expires(entry) {
			all = append(all, due{entry.Deadline, ref})
		}
	})
	slices.SortFunc(all, func(a, b due) int { return cmp.Compare(a.deadline, b.deadline) })
	var refs []table.Ref
	for i, d := range all {
		// Keys order the entries of one deadline, so those go in together, while they are in the cache.
		if refs = append(refs, d.ref); i+1 == len(all) || len(refs) >= 64 && all[i+1].deadline != d.deadline {
			m.entries.Warm(refs)
			m.deadlines.AddAll(refs, func(ref table.Ref) int64 { return m.entries.At(ref).Deadline })
			refs = refs[:0]
		}
	}
}
