package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/audit"
	"github.com/paygrid/paygrid/internal/ops/fleet"
	"github.com/paygrid/paygrid/internal/ops/settings"
	"github.com/paygrid/paygrid/plugin"
)

// A step is one part of a reload. It takes some keys, with all below them.
type step struct {
	keys []string
	// check changes nothing. Its Change names keys by their whole path.
	check func(ctx context.Context, next *config.Config) (plugin.Change, error)
}

// steps lists all that a reload does. A key that none of them takes needs a restart.
func (n *Node) steps(read *certificates) []step {
	return append([]step{
		{[]string{"node.log_level"}, n.reloadLogLevel},
		{[]string{"node.memory_budget"}, n.reloadBudget},
		{[]string{"node.downgrade"}, n.reloadDowngrade},
		{[]string{"security.tokens"}, n.reloadTokens},
		{[]string{"audit.keep"}, n.reloadAudit},
		{[]string{"security.tls"}, func(ctx context.Context, next *config.Config) (plugin.Change, error) {
			return n.reloadTLS(ctx, next, read)
		}},
		{gossipKeys, n.reloadGossipKeys},
		{[]string{"security.old_encryption_keys"}, n.reloadOldKeys},
		{[]string{"archive"}, n.reloadArchive},
	}, append(n.plugins.steps(), step{nil, n.reloadDefinitions})...) // last, as it may wait for a quorum
}

// running is what the node runs with, as reloads have left it.
type running struct {
	turn   sync.Mutex // held by the one reload
	cancel atomic.Pointer[context.CancelFunc]
	values atomic.Pointer[settings.Values]
	budget atomic.Int64
}

// end waits for a reload that has begun, which it cuts short when ctx ends.
func (r *running) end(ctx context.Context) {
	defer context.AfterFunc(ctx, func() {
		if cancel := r.cancel.Load(); cancel != nil {
			(*cancel)()
		}
	})()
	r.turn.Lock()
	defer r.turn.Unlock()
	r.cancel.Store(nil)
}

// Reload applies a configuration while the node serves, and returns the keys that differ and take a restart.
// All of it is checked first, and a fault that this finds changes nothing.
func (n *Node) Reload(ctx context.Context, next config.Config) (needsRestart []string, err error) {
	outcome, err := n.reload(ctx, &next, api.Requester{}, true)
	return outcome.NeedsRestart, err
}

// reloadSource is a reload from wherever the configuration came.
func (n *Node) reloadSource(ctx context.Context, by api.Requester, apply bool) (api.Reloaded, error) {
	if n.options.Source == nil {
		return api.Reloaded{}, errors.New("the program that embeds this node gave it no Source to read")
	}
	next, err := n.options.Source()
	if err != nil {
		return api.Reloaded{}, err
	}
	return n.reload(ctx, &next, by, apply)
}

func (n *Node) reload(ctx context.Context, next *config.Config, by api.Requester, apply bool) (outcome api.Reloaded, err error) {
	n.running.turn.Lock()
	defer n.running.turn.Unlock()
	ctx, cancel := context.WithTimeout(ctx, fleet.ReloadWithin)
	defer cancel()
	if n.running.cancel.Store(&cancel); !n.started.Load() || n.stopping.Load() {
		return outcome, fleet.ErrBusy
	}
	if err := n.checkFile(next); err != nil {
		return outcome, err
	}
	certificates, err := loadTLS(next.Security.TLS)
	if err != nil {
		return outcome, err
	}
	steps := n.steps(certificates)
	changes, err := checkSteps(ctx, next, steps)
	if err != nil || !apply {
		return outcome, err
	}
	before, wanted := *n.running.values.Load(), valuesOf(next, certificates)
	now, planned, defined := before, before, n.appliedDefinitions()
	for i, change := range changes {
		planned = planned.Take(wanted, steps[i].keys, change.NeedsRestart)
		outcome.NeedsRestart = append(outcome.NeedsRestart, change.NeedsRestart...)
	}
	record := api.AuditRecord{Action: "config.reload", Target: n.cluster.Name(), Token: by.Token, Address: by.Address, Changes: auditChanges(before, planned)}
	err = n.audit.Do(ctx, record, func(ctx context.Context) (err error) {
		for i, change := range changes {
			var failure error
			if change.Apply != nil {
				failure = change.Apply(ctx)
			}
			if err = errors.Join(err, failure); failure == nil {
				now = now.Take(wanted, steps[i].keys, change.NeedsRestart)
			}
		}
		return err
	})
	n.running.values.Store(&now)
	n.drift.State(n.shared())
	outcome.Changed = append(settings.Changed(before.Digests(), now.Digests()), settings.Changed(defined, n.appliedDefinitions())...)
	for _, key := range settings.Changed(now.Digests(), wanted.Digests()) {
		taken := slices.ContainsFunc(steps, func(s step) bool { return settings.Under(key, s.keys) })
		if !taken && !n.clusterHas(key, next) {
			outcome.NeedsRestart = append(outcome.NeedsRestart, key)
		}
	}
	slices.Sort(outcome.NeedsRestart)
	if n.logger.Info("reloaded", "changed", settings.Brief(outcome.Changed)); len(outcome.NeedsRestart) > 0 {
		n.logger.Warn("not applied: these keys take a restart", "keys", settings.Brief(outcome.NeedsRestart))
	}
	if err != nil {
		return outcome, fmt.Errorf("reloaded only in part, so mend this and reload again: %w", err)
	}
	return outcome, nil
}

func auditChanges(before, after settings.Values) (changes []api.AuditChange) {
	shown := func(value settings.Value) string {
		if value.Digest != "" && value.Text == "" {
			return audit.Hidden
		}
		return value.Text
	}
	for _, key := range settings.Changed(before.Digests(), after.Digests()) {
		changes = append(changes, api.AuditChange{Key: key, Old: shown(before[key]), New: shown(after[key])})
	}
	return changes
}

// checkFile finds what Check would, without configuring the plugins that run.
func (n *Node) checkFile(next *config.Config) error {
	if err := next.Validate(); err != nil {
		return err
	}
	listening := *next
	listening.Node = n.config.Node
	return cmp.Or(checkExposure(next), checkExposure(&listening), checkSections(next, n.options.Plugins), checkTenants(next.Security.Tokens, n.options.Plugins))
}

func checkSteps(ctx context.Context, next *config.Config, steps []step) (changes []plugin.Change, _ error) {
	for _, s := range steps {
		change, err := s.check(ctx, next)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	return changes, nil
}

// clusterHas reports whether a number in the file has only followed a resize.
func (n *Node) clusterHas(key string, next *config.Config) bool {
	layout := n.cluster.Layout()
	return key == "cluster.replicas" && next.Cluster.Replicas == layout.Replicas ||
		key == "cluster.shards" && next.Cluster.Shards == len(layout.Shards) && n.config.Cluster.Shards != config.AutoShards
}

func applying(apply func()) plugin.Change {
	return plugin.Change{Apply: func(context.Context) error {
		apply()
		return nil
	}}
}

func (n *Node) reloadLogLevel(_ context.Context, next *config.Config) (plugin.Change, error) {
	if n.options.LogLevel == nil {
		if next.Node.LogLevel != n.config.Node.LogLevel { // the program that embeds the node has set its logger's
			return plugin.Change{NeedsRestart: []string{"node.log_level"}}, nil
		}
		return plugin.Change{}, nil
	}
	return applying(func() { _ = n.options.LogLevel.UnmarshalText([]byte(next.Node.LogLevel)) }), nil // validated
}

func (n *Node) reloadBudget(_ context.Context, next *config.Config) (plugin.Change, error) {
	return applying(func() { n.running.budget.Store(int64(next.Node.MemoryBudget)) }), nil
}

// reloadTokens never makes everybody an admin, which a file that is half written would ask for.
func (n *Node) reloadTokens(_ context.Context, next *config.Config) (plugin.Change, error) {
	if len(next.Security.Tokens) == 0 && !n.guard.Open() {
		return plugin.Change{}, errors.New("security.tokens: there are none, which would admit everybody as an admin; if that is meant, restart the node")
	}
	return applying(func() { n.guard.Replace(next.Security.Tokens) }), nil
}

func (ps *plugins) steps() (steps []step) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.running {
		reloader, ok := p.(plugin.Reloader)
		if !ok {
			continue
		}
		section := "plugins." + p.Name()
		steps = append(steps, step{[]string{section}, func(ctx context.Context, next *config.Config) (whole plugin.Change, err error) {
			var change plugin.Change
			err = contain(p, func() (err error) {
				change, err = reloader.Reload(ctx, next.Plugins[p.Name()])
				return err
			})
			for _, key := range change.NeedsRestart {
				whole.NeedsRestart = append(whole.NeedsRestart, strings.TrimSuffix(section+"."+key, "."))
			}
			if change.Apply != nil {
				whole.Apply = func(ctx context.Context) error { return contain(p, func() error { return change.Apply(ctx) }) }
			}
			return whole, err
		}})
	}
	return steps
}

// contain keeps a plugin's bug in a reload from ending every node at once.
func contain(p plugin.Plugin, run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it panicked: %v", cause)
		}
		if err != nil {
			err = fmt.Errorf("plugin %s: %w", p.Name(), err)
		}
	}()
	return run()
}
