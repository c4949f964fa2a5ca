package trend

import (
	"maps"
	"slices"
	"time"
)

// Figures describe one interval. The first three are per second.
type Figures struct {
	At       int64   `json:"at"` // its end, in Unix milliseconds
	Requests float64 `json:"requests"`
	Failures float64 `json:"failures"` // by the cluster's fault, and not the caller's
	Refusals float64 `json:"refusals"` // by a limit
	Backlog  float64 `json:"backlog"`
	Behind   float64 `json:"behind"` // seconds since the oldest entry that is yet to expire fell due
	// Partial says that a shard had no leader, so that the figures lack its part.
	Partial bool `json:"partial,omitempty"`
}

// A Point is one interval in the whole cluster.
type Point struct {
	Figures
	Latency  *Quantiles `json:"latency"`
	Lateness *Quantiles `json:"lateness"`
}

// A sample is one interval on one node. Quantiles do not add up, so it has the histograms.
type sample struct {
	Figures
	Latency  histogram `json:"latency,omitempty"`
	Lateness histogram `json:"lateness,omitempty"`
}

// A history is what one node tells another.
type history struct {
	Samples []sample           `json:"samples"`
	Work    workBySubscription `json:"work"`
}

// A record is what one node keeps.
type record struct {
	samples []sample
	latest  reading
	at      time.Time // of latest
	// marks hold the subscriptions' totals once a minute: there may be too many subscriptions to keep in each sample.
	marks []mark
}

type mark struct {
	at   time.Time
	work workBySubscription
}

func (r *record) add(now time.Time, next reading) {
	seconds, previous := now.Sub(r.at).Seconds(), r.latest
	at := now.Truncate(interval).UnixMilli()
	oldest := at - window.Milliseconds()
	// A clock that was set back makes the samples from then on again.
	r.samples = slices.DeleteFunc(r.samples, func(s sample) bool { return s.At <= oldest || s.At >= at })
	r.samples = append(r.samples, sample{
		Figures: Figures{
			At: at, Backlog: next.backlog, Behind: next.behind, Partial: next.partial,
			Requests: (next.requests - previous.requests) / seconds,
			Failures: (next.failures - previous.failures) / seconds,
			Refusals: (next.refusals - previous.refusals) / seconds,
		},
		Latency: next.latency.plus(previous.latency, -1), Lateness: next.lateness.plus(previous.lateness, -1),
	})
	r.marks = slices.DeleteFunc(r.marks, func(m mark) bool { return now.Sub(m.at) > window })
	if len(r.marks) == 0 || r.at.Sub(r.marks[len(r.marks)-1].at) >= time.Minute {
		r.marks = append(r.marks, mark{r.at, previous.work})
	}
	r.latest, r.at = next, now
}

// since returns a history that shares the record's samples.
func (r *record) since(since time.Time) history {
	h := history{Work: workBySubscription{}}
	if first := slices.IndexFunc(r.samples, func(s sample) bool { return s.At > since.UnixMilli() }); first >= 0 {
		h.Samples = r.samples[first:]
	}
	if len(r.marks) > 0 {
		h.Work.add(r.latest.work, 1)
		h.Work.add(r.marks[0].work, -1)
	}
	return h
}

func merge(histories []history, until time.Time) Trend {
	sums, work := map[int64]sample{}, workBySubscription{}
	for _, h := range histories {
		work.add(h.Work, 1)
		for _, s := range h.Samples {
			if s.At > until.UnixMilli() {
				break
			}
			sum := sums[s.At]
			sum.At, sum.Behind = s.At, max(sum.Behind, s.Behind)
			sum.Partial = sum.Partial || s.Partial
			sum.Requests += s.Requests
			sum.Failures += s.Failures
			sum.Refusals += s.Refusals
			sum.Backlog += s.Backlog
			sum.Latency, sum.Lateness = sum.Latency.plus(s.Latency, 1), sum.Lateness.plus(s.Lateness, 1)
			sums[s.At] = sum
		}
	}
	trend := Trend{Work: work}
	for _, at := range slices.Sorted(maps.Keys(sums)) {
		sum := sums[at]
		trend.Points = append(trend.Points, Point{sum.Figures, sum.Latency.quantiles(), sum.Lateness.quantiles()})
	}
	return trend
}
