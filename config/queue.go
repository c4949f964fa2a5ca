package config

import (
	"cmp"
	"math"
	"strings"
	"time"
)

// A Queue holds tasks. With neither a handler nor a webhook, outside workers claim them. Its
// Concurrency and Rate hold for the whole cluster.
type Queue struct {
	Delivery `yaml:",inline"`
	// Start with this many workers. They double each half second of backlog, up to `concurrency`, and halve when half would
	// do. Default: Off.
	MinConcurrency int `yaml:"min_concurrency,omitempty" json:"min_concurrency,omitempty"`
	// Tasks started a second in the whole cluster, in bursts of up to a tenth of that. Default: No limit.
	Rate float64 `yaml:"rate,omitempty" json:"rate,omitempty"`
	// Delivers the waiting tasks of one key as one, up to 1,000. The job has the newest value, and in Go the others in
	// `Merged`.
	Merge bool `yaml:"merge,omitempty" json:"merge,omitempty"`
	// Tasks that are added once in the cluster at each multiple of `every` since 1970, plus `offset`.
	Periodic []Periodic `yaml:"periodic,omitempty" json:"periodic,omitempty"`
	// Groups is for a plugin's queue, and needs cluster format 2.
	Groups Groups `yaml:"-" json:"groups,omitzero"`
}

// Groups keep the receivers of one queue from delaying each other. A task's key is then "{order}group",
// and each group has its own workers, its own bound, and a circuit breaker. Priorities have no effect.
//
// The queue's Concurrency is what the groups share on each node, beyond one call for each. Its
// MaxPending refuses only the groups that hold a hundredth of their own.
type Groups struct {
	Concurrency int `json:"concurrency"` // the most calls of one group on each node
	MaxPending  int `json:"max_pending"` // waiting and dead, of one group across the cluster
}

// A Periodic task is added once in the whole cluster at each multiple of Every since the Unix
// epoch, plus Offset. So {every: 24h, offset: 3h} is 03:00 UTC.
type Periodic struct {
	// Unique in its queue. Default: Required.
	Name string `yaml:"name" json:"name"`
	// The period, from `1s`. Default: Required.
	Every time.Duration `yaml:"every" json:"every"`
	// Below `every`. With `every: 24h`, `3h` is 03:00 UTC.
	Offset time.Duration `yaml:"offset,omitempty" json:"offset,omitempty"`
	// The task's key. Default: As `name`.
	Key string `yaml:"key,omitempty" json:"key,omitempty"`
	// The task's value, as it is stored. Default: `null`.
	Value string `yaml:"value,omitempty" json:"value,omitempty"`
	// `high`, `normal` or `low`. Default: `normal`.
	Priority string `yaml:"priority,omitempty" json:"priority,omitempty"`
}

func (q *Queue) validate() error {
	if q.MinConcurrency > 0 && q.MinConcurrency > q.Concurrency {
		return Invalid("min_concurrency", "needs a concurrency that is at least as high")
	}
	if q.Rate < 0 || q.Rate > 1e9 || math.IsNaN(q.Rate) {
		return Invalid("rate", "must lie between 0 and 1,000,000,000 tasks per second")
	}
	if q.Groups != (Groups{}) {
		if q.Groups.Concurrency < 1 || q.Groups.MaxPending < 1 {
			return Invalid("groups", "needs a positive concurrency and max_pending")
		}
		if q.Batch > 1 || q.Merge || q.Rate != 0 || q.MinConcurrency != 0 || len(q.Periodic) > 0 {
			return Invalid("groups", "cannot stand beside batch, merge, rate, min_concurrency or periodic")
		}
	}
	return cmp.Or(
		q.Delivery.validate(),
		checkCount("min_concurrency", q.MinConcurrency),
		each("periodic", q.Periodic, (*Periodic).validate),
		unique("periodic", q.Periodic, func(p Periodic) string { return p.Name }),
	)
}

func (p *Periodic) validate() error {
	switch {
	case p.Every < time.Second || p.Every > longest:
		return Invalid("every", "must lie between 1s and 100 years")
	case p.Offset < 0 || p.Offset >= p.Every:
		return Invalid("offset", "must not be negative, and must be below every")
	case len(p.Key) > 1<<10:
		return Invalid("key", "is longer than the limit of 1 KiB")
	case len(p.Value) > 1<<20:
		return Invalid("value", "is longer than the limit of 1 MiB")
	}
	return cmp.Or(
		under(CheckName(p.Name), "name"),
		under(oneOf(strings.ToLower(cmp.Or(p.Priority, "normal")), "high", "normal", "low"), "priority"),
	)
}
