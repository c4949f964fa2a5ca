package console

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/telemetry/trend"
)

// timeout keeps the status prompt without a quorum. The page takes a longer silence for an
// unreachable node.
const timeout = 3 * time.Second

// A Source is the parts of a node that the status comes from.
type Source struct {
	Node    func() string
	Now     func() time.Time
	Admin   api.Admin
	Examine func(context.Context, api.Ask) (api.Diagnosis, error)
	Catalog func() (*catalog.Catalog, error)
	Trend   *trend.Recorder
}

// Status is all that every page needs, in one answer: a browser has only six connections to a node,
// and calls that wait for a leader would take them all. A part is nil if it could not be had, or
// lies beyond the caller's reach.
type Status struct {
	Node          string             `json:"node"`
	Now           int64              `json:"now"` // Unix milliseconds
	Caller        Caller             `json:"caller"`
	Findings      []Finding          `json:"findings"`
	Checks        []api.Finding      `json:"checks"` // all that the doctor found, also what is fine
	Cluster       *api.ClusterStatus `json:"cluster"`
	Maps          []api.MapStats     `json:"maps"`
	Subscriptions []Subscription     `json:"lanes"`
	Points        []trend.Point      `json:"points"`
	Silent        []string           `json:"silent"`
	// Summaries has each payment plugin's sums for this caller, or nil for one that could not be read.
	Summaries map[string]json.RawMessage `json:"summaries"`
}

// A Caller tells the page what to offer. The routes decide what is allowed.
type Caller struct {
	Name      string `json:"name"`
	Role      string `json:"role"`
	Admin     bool   `json:"admin"`
	Anonymous bool   `json:"anonymous"` // the node has no tokens
	Limited   bool   `json:"limited"`   // the token reaches only some maps, queues or plugins
	Tenant    bool   `json:"tenant"`    // the token is bound to systems or merchants
}

// A Subscription is a listener or queue.
type Subscription struct {
	api.SubscriptionStats
	OnExpiry bool        `json:"on_expiry"`
	Work     *trend.Work `json:"work"`
}

// Status returns what caller may see, with the points after since.
func (source *Source) Status(ctx context.Context, caller *auth.Caller, ask api.Ask, since time.Time) Status {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	hidden := func(resource auth.Resource) bool { return caller.Allow(auth.Read, resource) != nil }
	status := Status{Node: source.Node(), Caller: Caller{
		Name: caller.Name, Role: caller.Role.String(), Admin: caller.Role == auth.Admin, Limited: hidden(auth.Resource{}),
		Tenant: len(caller.Systems)+len(caller.Merchants) > 0,
	}}
	var (
		calls                                            sync.WaitGroup
		clusterErr, doctorErr, mapsErr, subscriptionsErr error
		diagnosis                                        api.Diagnosis
		recent                                           trend.Trend
	)
	if !status.Caller.Limited {
		calls.Go(func() {
			var cluster api.ClusterStatus
			if cluster, clusterErr = source.Admin.Cluster(ctx); clusterErr == nil {
				status.Cluster = &cluster
			}
		})
	}
	calls.Go(func() { diagnosis, doctorErr = source.Examine(ctx, ask) })
	calls.Go(func() {
		var all []api.MapStats
		if all, mapsErr = source.Admin.Maps(ctx); mapsErr == nil {
			status.Maps = slices.DeleteFunc(all, func(m api.MapStats) bool { return hidden(auth.Resource{Map: m.Name}) })
		}
	})
	calls.Go(func() { status.Subscriptions, subscriptionsErr = source.subscriptions(ctx, hidden) })
	calls.Go(func() { recent = source.Trend.Read(ctx, since) })
	calls.Wait()

	for i := range status.Subscriptions {
		status.Subscriptions[i].Work = recent.Work[status.Subscriptions[i].Subscription]
	}
	if !status.Caller.Limited {
		status.Points, status.Silent, status.Checks = recent.Points, recent.Silent, diagnosis.Findings
	}
	status.Summaries = diagnosis.Summaries
	status.Findings = examine(&status, diagnosis, cmp.Or(clusterErr, doctorErr, mapsErr, subscriptionsErr) == nil)
	status.Now = source.Now().UnixMilli()
	return status
}

func (source *Source) subscriptions(ctx context.Context, hidden func(auth.Resource) bool) ([]Subscription, error) {
	all, err := source.Admin.Subscriptions(ctx)
	definitions, catalogErr := source.Catalog()
	if err := cmp.Or(err, catalogErr); err != nil {
		return nil, err
	}
	defined := definitions.Subscriptions()
	subscriptions := []Subscription{}
	for _, stats := range all {
		resource := auth.Resource{Map: stats.Map}
		if stats.Map == "" {
			resource.Queue = stats.Name
		}
		if !hidden(resource) {
			definition := defined[stats.Subscription]
			subscriptions = append(subscriptions, Subscription{SubscriptionStats: stats, OnExpiry: definition.OnExpiry(definitions.Maps)})
		}
	}
	return subscriptions, nil
}
