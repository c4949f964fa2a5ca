package audit

import (
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A node records a burst of refused attempts, and then one in each interval. It has one such allowance
// for callers with a token and one for the rest, so that strangers cannot hide what an insider tries.
const (
	refusalBurst = 100
	refusalEvery = time.Minute
	// countEvery is how often the count of those that were left out is recorded.
	countEvery = time.Minute
)

type refusals struct {
	known, strangers *rate.Limiter
	queue            chan row
	omitted          tally
	counted          time.Time // when the tallies were last recorded; needs Trail.shipping
}

func newRefusals() *refusals {
	return &refusals{
		known: rate.NewLimiter(rate.Every(refusalEvery), refusalBurst), strangers: rate.NewLimiter(rate.Every(refusalEvery), refusalBurst),
		queue: make(chan row, 2*refusalBurst),
	}
}

// A tally counts what has no record of its own.
type tally struct{ total, recorded atomic.Int64 }

func (t *tally) add(n int) { t.total.Add(int64(n)) }

// Refused records an attempt that changed nothing. It does not wait, and past a rate only counts it.
func (t *Trail) Refused(record api.AuditRecord, cause error) {
	if t.off() {
		return
	}
	allowance := t.refusals.known
	if record.Token == "" {
		allowance = t.refusals.strangers
	}
	if allowance.AllowN(t.options.Now(), 1) {
		r := t.newRow(record)
		_, r.Error, _ = outcomeOf(cause)
		r.Outcome = api.AuditRefused
		select {
		case t.refusals.queue <- r.cleaned():
			wait.Signal(t.wake)
			return
		default:
		}
	}
	t.refusals.omitted.add(1)
}

// spoolRefusals moves the queue to the spool, of which it leaves half for changes. It needs Trail.shipping.
func (t *Trail) spoolRefusals(countNow bool) {
	var rows []row
	for range len(t.refusals.queue) {
		rows = append(rows, <-t.refusals.queue)
	}
	if len(rows) > 0 && t.spool.add(rows, maxSpool/2) != nil {
		t.refusals.omitted.add(len(rows))
	}
	if countNow || time.Since(t.refusals.counted) >= countEvery {
		t.refusals.counted = time.Now()
		t.spoolCount(&t.refusals.omitted, "audit.omitted", api.AuditRefused, maxSpool/2)
		t.spoolCount(&t.lost, "audit.lost", api.AuditUnknown, maxSpool)
	}
}

// spoolCount records what a tally has gained. If there is no room, a later record has that too.
func (t *Trail) spoolCount(tally *tally, action, outcome string, most int) {
	count := tally.total.Load() - tally.recorded.Load()
	if count == 0 {
		return
	}
	r := t.newRow(api.AuditRecord{
		Token: byNode, Action: action, Target: t.options.Cluster.Name(), Outcome: outcome,
		Details: map[string]string{"count": strconv.FormatInt(count, 10)},
	})
	if t.spool.add([]row{r}, most) == nil {
		tally.recorded.Add(count)
	}
}
