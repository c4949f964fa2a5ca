package audit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
)

const (
	// storeTimeout is how long a shard without a leader holds up a cancel or a repair, before and after it.
	storeTimeout = 750 * time.Millisecond
	// A batch has so many rows, or fewer if they have many changes.
	batchRows, batchChanges = 200, 2 * maxChanges
	retryAfter              = time.Second
)

// store writes rows to the cluster, and returns those that it may not have taken.
func (t *Trail) store(ctx context.Context, rows []row) (left []row) {
	c, err := t.options.Schema.Catalog()
	if err != nil || c.Format < format.V2 || c.Restoring != "" || c.Standby() {
		return rows
	}
	request := command.Request{Independent: len(rows) > 1}
	for i := range rows {
		request.Ops = append(request.Ops, rows[i].op())
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	result, err := t.options.Router.Write(ctx, c, request)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		t.warning.Do(func() {
			t.options.Logger.Warn("audit records wait on this node until the cluster takes them", "cause", err)
		})
	}
	partial, isPartial := errors.AsType[*api.PartialError](err)
	if err != nil && !isPartial {
		return rows
	}
	for i := range rows {
		// The condition fails if the record is complete already.
		taken := result[i].Status == command.OK || result[i].Status == command.ConditionFailed
		if !taken || isPartial && slices.Contains(partial.Ops, i) {
			left = append(left, rows[i])
		}
	}
	return left
}

// postpone keeps rows on this node. If even that fails, the log has them and the trail their count.
func (t *Trail) postpone(rows []row) {
	if err := t.spool.add(rows, maxSpool); err != nil {
		for _, r := range rows {
			t.options.Logger.Error("an audit record could be stored neither in the cluster nor on this node", "error", err, "record", string(r.op().Value))
			if !r.Open {
				t.lost.add(1)
			}
		}
	}
	wait.Signal(t.wake)
}

// Run ships what waits on this node, until ctx ends.
func (t *Trail) Run(ctx context.Context) {
	for {
		pause, wake := countEvery, t.wake
		if t.ship(ctx, false); len(t.spool.waiting()) > 0 {
			pause, wake = retryAfter, nil
		}
		if !wait.Until(ctx, pause, wake) {
			return
		}
	}
}

// Close keeps the last refusals, and their count, for the node's next start. The ports must be closed.
func (t *Trail) Close() {
	t.shipping <- struct{}{}
	defer func() { <-t.shipping }()
	t.spoolRefusals(true)
}

// ship tries each row that waits once, so that a shard without a leader holds up only its own.
func (t *Trail) ship(ctx context.Context, countNow bool) {
	select {
	case t.shipping <- struct{}{}:
		defer func() { <-t.shipping }()
	case <-ctx.Done():
		return
	}
	t.spoolRefusals(countNow)
	var left []row
	rows := t.spool.waiting()
	for rest := rows; len(rest) > 0; {
		n := 0
		for changes := 0; n < min(len(rest), batchRows) && changes < batchChanges; n++ {
			changes += len(rest[n].Changes)
		}
		left, rest = append(left, t.store(ctx, rest[:n])...), rest[n:]
	}
	if len(left) == len(rows) {
		return
	}
	if err := t.spool.replace(len(rows), left); err != nil {
		t.options.Logger.Warn("the file of audit records that wait cannot be shortened; check the disk", "error", err)
	}
}

var (
	waitingRecords = metric.Gauge("paygrid_audit_waiting", "Audit records that wait on this node until the cluster can take them.")
	omittedRecords = metric.Counter("paygrid_audit_omitted_total", "Refused attempts and repeats past their rate, and records that could be stored nowhere.", "kind")
)

// Report adds the trail's metrics to a scrape.
func (t *Trail) Report(to metric.Scrape) {
	waitingRecords.Report(to, float64(t.spool.records()))
	omittedRecords.Report(to, float64(t.refusals.omitted.total.Load()), "refused")
	omittedRecords.Report(to, float64(t.lost.total.Load()), "lost")
}
