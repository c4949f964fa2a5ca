package fsm

import (
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/predicate"
)

// A bucket is the value that an entry counts under, and how much it takes there.
type bucket struct {
	value  string
	weight uint64 // 0 if it does not count
	// unreadable says that the field to sum holds no amount. Only an entry that is older than the limit can.
	unreadable bool
}

// pastAnyMaximum is the weight of an amount that 64 bits do not hold.
const pastAnyMaximum = 1 << 63

func (l *limit) bucket(doc *predicate.Document) bucket {
	if !l.filter.MatchDocument(doc) {
		return bucket{}
	}
	b := bucket{weight: 1}
	if l.PerTag {
		b.value = command.HashTag(doc.Key)
	} else if l.By != "" {
		var has bool
		if b.value, has = l.by.Text(doc); !has {
			return bucket{}
		}
	}
	if l.Sum != "" {
		b.weight, b.unreadable = weightOf(l.sum.First(doc))
	}
	return b
}

// weightOf takes no amount below 0, whose expiry would raise a sum with no write to refuse, and no
// fraction, with which a sum would depend on the order of its terms.
func weightOf(amount predicate.Value) (weight uint64, unreadable bool) {
	amount = amount.Numeric()
	switch magnitude, negative, whole := amount.Integer(); {
	case amount.Kind == predicate.Null:
		return 0, false
	case whole && !negative:
		return min(magnitude, pastAnyMaximum), false
	case amount.Kind == predicate.Number && amount.Float() >= pastAnyMaximum:
		return pastAnyMaximum, false
	default:
		return 0, true
	}
}

func documentOf(entry *table.Entry) *predicate.Document {
	return &predicate.Document{Key: entry.Key(), Value: entry.Value()}
}

// bucketsOf returns an entry's bucket under each limit, good until the next call. A put asks twice in
// a row, to be admitted and to be counted, and its JSON is read once.
func (m *mapState) bucketsOf(entry *table.Entry) []bucket {
	if m.bucketed != entry {
		m.bucketed, m.buckets = entry, m.buckets[:0]
		doc := documentOf(entry)
		for _, l := range m.limits {
			m.buckets = append(m.buckets, l.bucket(doc))
		}
	}
	return m.buckets
}

// forgetBuckets lets go of an entry that may no longer be stored.
func (m *mapState) forgetBuckets() {
	if m.bucketed != nil {
		m.bucketed = nil
		clear(m.buckets)
	}
}
