// Package doctor owns the check of a cluster's health: what is wrong, and what to do about it. It
// asks the nodes directly and not through the log, so it also works without a quorum.
package doctor

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

const (
	methodVitals mux.Method = 200
	timeout                 = 2 * time.Second
)

// Options are the parts of a node that a Doctor asks.
type Options struct {
	Mux     *mux.Mux
	Admin   api.Admin
	Catalog func() (*catalog.Catalog, error)
	Metrics prometheus.Gatherer
	// Handlers returns the names of the node's handlers.
	Handlers func() []string
	Archive  func(context.Context) []api.ArchiveShard
}

// A Doctor examines the whole cluster from one node.
type Doctor struct{ options Options }

// New returns a doctor that also answers the other nodes'.
func New(options Options) *Doctor {
	d := &Doctor{options}
	options.Mux.Handle(methodVitals, func(ctx context.Context, _ string, _ []byte) ([]byte, error) { return json.Marshal(d.vitals(ctx)) })
	return d
}

// vitals are what one node says of itself.
type vitals struct {
	NotReady string
	// Gauges holds the node's metrics, so that doctor and alerts judge by the same figures. The
	// inner key is the last label, or "" for a metric without labels.
	Gauges   map[string]map[string]float64
	Failures []failure
	Handlers []string // nil from a release that does not say
}

func (v *vitals) gauge(name string) float64 { return v.Gauges[name][""] }

func (d *Doctor) vitals(ctx context.Context) *vitals {
	v := &vitals{Gauges: map[string]map[string]float64{}, Handlers: d.options.Handlers()}
	if err := d.options.Admin.Ready(ctx); err != nil {
		v.NotReady = err.Error()
	}
	families, _ := d.options.Metrics.Gather() // beside a faulty collector's error come the others' figures
	for _, family := range families {
		v.Failures = append(v.Failures, failures(family)...)
		name := family.GetName()
		if !slices.Contains(consulted, name) {
			continue
		}
		v.Gauges[name] = map[string]float64{}
		for _, series := range family.GetMetric() {
			subscription := ""
			for _, label := range series.GetLabel() {
				subscription = label.GetValue()
			}
			v.Gauges[name][subscription] = series.GetGauge().GetValue()
		}
	}
	return v
}

// Examine returns at least one finding for each check.
func (d *Doctor) Examine(ctx context.Context, ask api.Ask) (api.Diagnosis, error) {
	status, err := d.options.Admin.Cluster(ctx)
	if err != nil {
		return api.Diagnosis{}, err
	}
	definitions, err := d.options.Catalog()
	if err != nil {
		return api.Diagnosis{}, err
	}
	e := exam{status: status, subscriptions: definitions.Subscriptions(), maps: definitions.Maps, nodes: make([]node, len(status.Nodes)), now: time.Now()}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var calls sync.WaitGroup
	calls.Go(func() { e.archived, e.standby = d.options.Archive(ctx), definitions.Standby() })
	calls.Go(func() { e.sumUp(ctx, ask) })
	for i, member := range status.Nodes {
		e.nodes[i].NodeStatus = member
		calls.Go(func() {
			var v vitals
			if reply, err := d.options.Mux.Call(ctx, member.ID, methodVitals, nil); err == nil && json.Unmarshal(reply, &v) == nil {
				e.nodes[i].vitals = &v
			}
		})
	}
	calls.Wait()
	return e.diagnose(), nil
}
