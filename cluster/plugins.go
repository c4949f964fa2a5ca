package cluster

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/base/format"
)

// spreadTimeout bounds the wait for a member that does not answer. Its next heartbeat tells it.
const spreadTimeout = 2 * time.Second

// LowestVersion returns the lowest version of a plugin among the members. A dead one counts with what
// it last stated, as it may come back, and one that has stated none counts as 0. It takes no lock.
func (c *Cluster) LowestVersion(plugin string) int {
	if s := c.state.Load(); s != nil {
		return s.lowestVersion(plugin)
	}
	return 0
}

// HighestVersion returns the highest version of a plugin among the members, dead ones included.
func (c *Cluster) HighestVersion(plugin string) (highest int) {
	for _, m := range c.Members() {
		highest = max(highest, m.Plugins[plugin])
	}
	return highest
}

func (s *state) lowestVersion(plugin string) int {
	lowest := math.MaxInt
	for i := range s.Members {
		lowest = min(lowest, s.Members[i].Plugins[plugin])
	}
	return lowest
}

// PluginsRecorded reports whether this node's copy of the state has the versions of its plugins, or
// has a format that cannot hold them.
func (c *Cluster) PluginsRecorded() bool {
	s := c.state.Load()
	m := s.member(c.NodeID())
	return s.Format < format.V2 || m == nil || maps.Equal(m.Plugins, c.options.Plugins)
}

// RecordPlugins returns once the members' record has the versions of this node's plugins, and the members
// that answer know it. It fails with ErrRefused if one is too old to run.
func (c *Cluster) RecordPlugins(ctx context.Context) error {
	// This asks even if the copy looks right, since the copy may be older than this node's last statement.
	if err := c.Sync(ctx); err != nil || c.PluginsRecorded() {
		return err
	}
	if err := c.callMeta(ctx, request{Kind: requestPlugins, Member: c.asMember(), Downgrade: c.options.Downgrade}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, spreadTimeout)
	defer cancel()
	data := encode(c.state.Load())
	var calls sync.WaitGroup
	for _, p := range c.peers.all() {
		if p.member && p.up {
			calls.Go(func() { _, _ = c.mux.Call(ctx, p.ID, methodAdopt, data) }) // heartbeats make up for a loss
		}
	}
	calls.Wait()
	return nil
}

// recordPlugins notes what a member runs. A version below its plugin's floor would drop, from each record
// that it rewrites, the fields that the others have begun to write, so the request must ask for that.
func (s *state) recordPlugins(q request) (bool, error) {
	m := s.member(q.Member.ID)
	if m == nil || s.Format < format.V2 || maps.Equal(m.Plugins, q.Member.Plugins) {
		return false, nil
	}
	for _, name := range slices.Sorted(maps.Keys(q.Member.Plugins)) {
		switch version, floor := q.Member.Plugins[name], s.PluginFloors[name]; {
		case version >= floor:
		case slices.Contains(q.Downgrade, name):
			s.PluginFloors[name] = version
		default:
			return false, refuse(ErrRefused, "this node has version %[2]d of plugin %[1]s, and every member has had version %[3]d, whose data "+
				"it could erase: run version %[3]d, or take a backup and go back with --downgrade %[1]s=%[2]d", name, version, floor)
		}
	}
	m.Plugins = q.Member.Plugins
	s.CatalogVersion++ // an edit that was decided on the former versions must be decided again
	return true, nil
}

// raisePluginFloors follows each change of the members, so that no node can learn that all have a
// version before older ones are refused.
func (s *state) raisePluginFloors() {
	for _, m := range s.Members[:min(len(s.Members), 1)] { // a plugin that one member lacks stands at 0
		for name := range m.Plugins {
			if lowest := s.lowestVersion(name); lowest > s.PluginFloors[name] {
				s.PluginFloors[name] = lowest
			}
		}
	}
}
