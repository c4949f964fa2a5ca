// Package audit owns the audit trail: a record of each admin change and each movement of money by hand,
// in a map on disk that no other part of the node reads or writes.
//
// A record is durable before its action begins, with the outcome unknown, and is completed afterwards.
// So no crash leaves a change without one. The trail never refuses an action: what the cluster does
// not take promptly goes to a synced file of this node, and from there to the cluster later.
package audit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/router"
	"github.com/paygrid/paygrid/internal/kv/schema"
)

// byNode stands for the token in what a node does by itself.
const byNode = "(node)"

// Options are the parts of a node that a Trail works with.
type Options struct {
	Cluster *cluster.Cluster
	Schema  *schema.Schema
	Router  *router.Router
	Dir     string // the data folder
	Keep    time.Duration
	Now     func() time.Time
	Logger  *slog.Logger
}

// A Trail is one node's way to the audit trail.
type Trail struct {
	options  Options
	keep     atomic.Int64 // a time.Duration
	last     atomic.Int64 // the time of the newest record, in Unix microseconds
	spool    *spool
	refusals *refusals
	repeats  *repeats
	warning  rate.Sometimes // of why records wait
	lost     tally          // records that could be stored nowhere

	wake     chan struct{} // tells Run that something waits
	shipping chan struct{} // held by whoever ships
}

var _ api.Auditor = (*Trail)(nil)

// New returns a trail that also answers the other nodes'. Run it once the cluster has started.
func New(options Options) (*Trail, error) {
	t := &Trail{options: options, refusals: newRefusals(), repeats: newRepeats(), wake: make(chan struct{}, 1), shipping: make(chan struct{}, 1)}
	t.warning.Interval = time.Minute
	t.SetKeep(options.Keep)
	spool, damaged, err := openSpool(options.Dir)
	if err != nil {
		return nil, err
	}
	if t.spool = spool; damaged > 0 {
		options.Logger.Error("audit records that waited for the cluster are damaged, and are lost", "file", spool.path, "count", damaged)
		t.lost.add(damaged)
	}
	for i := range spool.rows {
		spool.rows[i].Node = cmp.Or(spool.rows[i].Node, options.Cluster.Name()) // BeginOffline does not know it
	}
	options.Cluster.Mux().Handle(methodShip, t.answerShip)
	return t, nil
}

// SetKeep sets how long the records of later actions are kept. 0 is the default.
func (t *Trail) SetKeep(keep time.Duration) {
	t.keep.Store(int64(cmp.Or(keep, config.DefaultAuditKeep)))
}

// off is true while the cluster has an older format. A node that has not met its cluster cannot tell.
func (t *Trail) off() bool {
	c, err := t.options.Schema.Catalog()
	return err == nil && c.Format < format.V2
}

// Do records an action that the node takes by itself, as on a signal, around do. If ctx belongs to a
// request that has a record, it adds the changes to that one instead.
func (t *Trail) Do(ctx context.Context, record api.AuditRecord, do func(context.Context) error) error {
	if api.Audited(ctx) {
		api.NoteAudit(ctx, api.AuditNote{Details: record.Details, Changes: record.Changes})
		return do(ctx)
	}
	record.Token = cmp.Or(record.Token, byNode)
	ctx, end := t.Begin(ctx, record)
	err := do(ctx)
	end(err)
	return err
}

// Begin returns once the record is durable, with the outcome unknown.
func (t *Trail) Begin(ctx context.Context, record api.AuditRecord) (_ context.Context, end func(error)) {
	if t.off() {
		return ctx, func(error) {}
	}
	a := &action{trail: t, row: t.newRow(record)}
	a.row.Outcome, a.row.Open = api.AuditUnknown, true
	a.save()
	return api.WithAudit(ctx, a.note), a.end
}

// newRow gives a record its identity. One node's records never share a time, so they keep their order.
func (t *Trail) newRow(record api.AuditRecord) row {
	var at int64
	for last := int64(-1); !t.last.CompareAndSwap(last, at); {
		last = t.last.Load()
		if at = t.options.Now().UnixMicro(); at <= last && last-at < time.Second.Microseconds() { // or else the clock was set back
			at = last + 1
		}
	}
	record.ID, record.At, record.Node = rand.Text(), time.UnixMicro(at).UTC(), t.options.Cluster.Name()
	record.Details, record.Changes = maps.Clone(record.Details), slices.Clone(record.Changes)
	return row{AuditRecord: record, Key: keyBeside(record.Target, record.ID), Keep: time.Duration(t.keep.Load())}
}

// An action is one that has begun.
type action struct {
	trail *Trail

	mu      sync.Mutex
	row     row  // as it was told, with nothing hidden
	spooled bool // the cluster did not take the last version
}

func (a *action) note(note api.AuditNote) {
	a.mu.Lock()
	defer a.mu.Unlock()
	r := &a.row
	r.Target, r.Amount, r.Currency = cmp.Or(note.Target, r.Target), cmp.Or(r.Amount, note.Amount), cmp.Or(note.Currency, r.Currency)
	if r.Details == nil {
		r.Details = map[string]string{}
	}
	maps.Copy(r.Details, note.Details)
	if len(note.Changes) == 0 || !r.Open {
		return
	}
	// An edit that is tried again notes its keys again.
	again := map[string]bool{}
	for _, change := range note.Changes {
		again[change.Key] = true
	}
	r.Changes = append(slices.DeleteFunc(r.Changes, func(c api.AuditChange) bool { return again[c.Key] }), note.Changes...)
	a.save()
}

func (a *action) end(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var status int
	a.row.Outcome, a.row.Error, status = outcomeOf(err)
	if t := a.trail; t.repeats.excess(&a.row, status, t.options.Now()) {
		a.row.Keep = min(a.row.Keep, briefKeep)
		t.refusals.omitted.add(1)
	}
	a.row.Open, a.spooled = false, false // the action may have outlasted an election, or mended the cluster
	a.save()
}

func (a *action) save() {
	rows := []row{a.row.cleaned()}
	if !a.spooled {
		rows = a.trail.store(context.Background(), rows)
	}
	if a.spooled = len(rows) > 0; a.spooled {
		a.trail.postpone(rows)
	}
}

func outcomeOf(err error) (outcome, code string, status int) {
	if err == nil {
		return api.AuditOK, "", http.StatusOK
	}
	kind, _ := errors.AsType[*api.Error](err)
	switch kind = cmp.Or(kind, api.ErrInternal); kind.Status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return api.AuditRefused, kind.Code, kind.Status
	case http.StatusInternalServerError, http.StatusGatewayTimeout:
		return api.AuditUnknown, kind.Code, kind.Status
	default:
		return api.AuditFailed, kind.Code, kind.Status
	}
}
