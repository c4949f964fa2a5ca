// Package autosplit owns the decision to split a shard for its size or its load. Each node decides for the
// shards that it leads. Splits for nodes that have no share are the cluster's own affair.
package autosplit

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/shard"
)

// Rules say when a shard splits.
type Rules struct {
	Bytes int64 // past which it takes too long to snapshot and move
	// A leader is saturated if it spends the part Busy of each of Windows spans of Window on applying its log.
	// The rest of a batch's way takes about as long, so at a half it is never idle.
	Busy    float64
	Window  time.Duration
	Windows int
	// SpareCores returns how many cores were idle since its last call. A second leader needs one, and some more.
	SpareCores func() float64
}

const neededCores = 1.5

// DefaultRules returns those of cluster.shards: auto.
func DefaultRules() Rules {
	return Rules{Bytes: 512 << 20, Busy: 0.5, Window: 10 * time.Second, Windows: 3, SpareCores: new(coreMeter).spare}
}

// A Splitter watches the shards that one node leads.
type Splitter struct {
	Rules
	Cluster *cluster.Cluster
	Shards  *shard.Set
	Logger  *slog.Logger

	saturated [command.MaxShards]int       // windows in a row
	warned    [command.MaxShards]time.Time // that a split would be in vain
}

// Run returns when ctx ends.
func (s *Splitter) Run(ctx context.Context) {
	s.SpareCores()
	for since := time.Now(); wait.For(ctx, s.Window); {
		span, spare := time.Since(since), s.SpareCores()
		since = time.Now()
		for id := range s.Cluster.Shards() {
			if replica := s.Shards.Replica(id); replica != nil {
				s.consider(ctx, id, replica, span, spare)
			}
		}
	}
}

func (s *Splitter) consider(ctx context.Context, id int, replica *shard.Replica, span time.Duration, spare float64) {
	load, layout := replica.TakeLoad(), s.Cluster.Layout()
	if s.saturated[id]++; load == nil || load.Busy.Seconds() < s.Busy*span.Seconds() || spare < neededCores {
		s.saturated[id] = 0
	}
	if leads, _ := replica.Serving(); !leads || layout.Growth != nil || len(layout.Shards) == command.MaxShards || s.Cluster.Format() < format.V2 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, api.Timeout)
	defer cancel()
	var view *fsm.Snapshot
	if replica.Weight() > s.Bytes && replica.Read(ctx, func(state *fsm.State, _ int64) { view = state.View() }) == nil {
		weights, bytes := view.SlotBytes(), int64(0) // without the backlog, which passes
		for _, weight := range weights {
			bytes += weight
		}
		if bytes > s.Bytes && s.split(ctx, layout, id, weights, fmt.Sprintf("as shard %d held %s", id, humanize.IBytes(uint64(bytes)))) {
			return
		}
	}
	if s.saturated[id] >= s.Windows {
		s.split(ctx, layout, id, &load.Ops, fmt.Sprintf("as the leader of shard %d was saturated, with %.1f cores to spare", id, spare))
	}
}

// split reports whether a split would help.
func (s *Splitter) split(ctx context.Context, layout *cluster.Layout, id int, weights *[command.Slots]int64, reason string) bool {
	var slots []int
	for slot, holder := range layout.Slots {
		if int(holder) == id {
			slots = append(slots, slot)
		}
	}
	give, heaviest := halve(slots, weights)
	if give == nil {
		if time.Since(s.warned[id]) > time.Hour {
			s.warned[id] = time.Now()
			s.Logger.Warn("a split would not help, since most of the shard is on one slot: one key, one part in {braces}, or a map with limits",
				"shard", id, "slot", heaviest, "reason", reason)
		}
		return false
	}
	if err := s.Cluster.Split(ctx, layout, id, give, reason); err != nil {
		s.Logger.Info("a split is put off", "shard", id, "reason", reason, "cause", err)
	} else {
		s.saturated[id] = 0
	}
	return true
}
