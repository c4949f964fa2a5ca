package doctor

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// These match the alert rules in deploy/.
const (
	skewWarning   = 250 * time.Millisecond
	skewProblem   = 500 * time.Millisecond // past this, a node may not lead
	diskWarning   = 4 << 30
	diskProblem   = 1 << 30
	memoryWarning = 0.9
	expiryLate    = 5 * time.Second
	listenerStuck = time.Minute
	queueStuck    = 15 * time.Minute
	renewWithin   = 30 * 24 * time.Hour
)

// The metrics that the checks read.
const (
	diskFree            = "paygrid_storage_free_bytes"
	expiryBehind        = "paygrid_expiry_behind_seconds"
	certificateEnds     = "paygrid_certificate_expiry_timestamp_seconds"
	subscriptionWaiting = "paygrid_lane_waiting"
	subscriptionDead    = "paygrid_lane_dead"
	replicaDiffers      = "paygrid_replica_differs"
	subscriptionOldest  = "paygrid_lane_oldest_seconds"
	failingGroups       = "paygrid_lane_failing_groups"
)

var consulted = []string{diskFree, expiryBehind, certificateEnds, authorityEnds, keyInUse, keyIsOld, subscriptionWaiting, subscriptionDead, subscriptionOldest, failingGroups, replicaDiffers}

// An exam is what was learned of the cluster, and what has been found in it so far.
type exam struct {
	status        api.ClusterStatus
	nodes         []node
	subscriptions map[string]catalog.Subscription
	maps          map[string]catalog.Map
	archived      []api.ArchiveShard
	standby       bool
	summaries     map[string]json.RawMessage
	now           time.Time

	check    string
	findings []api.Finding
}

type node struct {
	api.NodeStatus
	*vitals // nil if it did not answer
}

func (e *exam) diagnose() api.Diagnosis {
	for _, check := range []struct {
		name, fine string
		run        func()
	}{
		{"quorum", "every shard has a leader and can lose a node", e.quorum},
		{"nodes", "every node answers and is ready", e.members},
		{"releases", "every node reads the cluster's format and no newer one", e.releases},
		{"settings", "the nodes' settings agree", e.drift},
		{"secrets", "no certificate is near its end", func() { e.certificates(); e.encryptionKeys() }},
		{"replicas", "no two were found to differ", e.replicas},
		{"clocks", "the clocks agree", e.clocks},
		{"disk", "there is room", e.disks},
		{"memory", "no node is near a budget", e.memory},
		{"standby", "the cluster is none, or keeps up with its archive", e.following},
		{"expiry", "entries expire on time", e.expiry},
		{"listeners", "none is stuck, paused or has dead letters", func() { e.deliveries("listener", listenerStuck, api.Problem) }},
		{"queues", "none is stuck, paused or has dead letters", func() { e.deliveries("queue", queueStuck, api.Warning) }},
		{"handlers", "every listener and queue has its handler on some node", e.handlers},
		{"upgrades", "every node has the same plugins, in the same versions", e.upgrades},
		{"archive", "every shard is archived on time", e.archive},
		{"money", "no reversal is known to fail, and no payment is marked", e.money},
		{"plugins", "none reports a lasting fault", e.plugins},
	} {
		before := len(e.findings)
		e.check = check.name
		if check.run(); len(e.findings) == before {
			e.note(api.Fine, "", "%s", check.fine)
		}
	}
	return api.Diagnosis{Findings: e.findings, Summaries: e.summaries}
}

func (e *exam) note(level api.Level, advice, format string, args ...any) {
	e.findings = append(e.findings, api.Finding{Check: e.check, Level: level, Detail: fmt.Sprintf(format, args...), Advice: advice, Money: e.stake(level)})
}

func (e *exam) answering() iter.Seq[node] {
	return func(yield func(node) bool) {
		for _, n := range e.nodes {
			if n.vitals != nil && !yield(n) {
				return
			}
		}
	}
}

func (e *exam) leaderless() (shards []int) {
	for _, shard := range e.status.Shards {
		if shard.Leader == "" {
			shards = append(shards, shard.ID)
		}
	}
	return shards
}

func (e *exam) quorum() {
	if shards := e.leaderless(); shards != nil {
		e.note(api.Problem, "start the missing nodes, or mend the network; if a majority is lost for good, see: paygrid recover --help",
			"shards %v have no leader: they take no requests and send no reversals, and the checks below leave them out", shards)
	}
	var fragile []int
	for _, shard := range e.status.Shards {
		up := 0
		for n := range e.answering() {
			if slices.Contains(shard.Replicas, n.Name) {
				up++
			}
		}
		if shard.Leader != "" && 2*(up-1) <= len(shard.Replicas) {
			fragile = append(fragile, shard.ID)
		}
	}
	if fragile != nil {
		e.note(api.Warning, "have three nodes up, each with a replica, before you stop one", "shards %v would stop with the loss of one more node", fragile)
	}
}

func (e *exam) members() {
	for _, n := range e.nodes {
		switch {
		case n.vitals == nil:
			e.silent(n)
		case n.NotReady != "" && e.leaderless() == nil:
			e.note(api.Problem, "read that node's log", "%s is not ready: %s", n.Name, n.NotReady)
		case n.State == "draining":
			e.note(api.Warning, "paygrid node remove "+n.Name+", or: paygrid node undrain "+n.Name, "%s is draining", n.Name)
		}
	}
	for _, zone := range e.status.LeaderZones {
		if !slices.ContainsFunc(e.nodes, func(n node) bool { return n.Zone == zone }) {
			e.note(api.Warning, "correct cluster.leader_zones, or start a node with that zone", "no node is in the leader zone %q", zone)
		}
	}
}

func (e *exam) clocks() {
	const advice = "run NTP on every host"
	for n := range e.answering() {
		switch skew := time.Duration(n.SkewMillis) * time.Millisecond; {
		case skew.Abs() > skewProblem:
			e.note(api.Problem, advice, "the clock of %s is off by %v, so it may not lead", n.Name, skew)
		case skew.Abs() > skewWarning:
			e.note(api.Warning, advice, "the clock of %s is off by %v; past %v it may not lead", n.Name, skew, skewProblem)
		}
	}
}

func (e *exam) disks() {
	for n := range e.answering() {
		free, known := n.Gauges[diskFree][""]
		if !known || free >= diskWarning {
			continue
		}
		level := api.Warning
		if free < diskProblem {
			level = api.Problem
		}
		e.note(level, "make room, or enlarge the volume", "%s has %s free; it takes no new data below 768 MiB if it has maps on disk, and stops below 256 MiB", n.Name, humanize.IBytes(uint64(free)))
	}
}

func (e *exam) memory() {
	const advice = "remove data, add nodes or raise node.memory_budget"
	for n := range e.answering() {
		switch budget := humanize.IBytes(uint64(n.MemoryBudget)); {
		case n.MemoryBudget == 0:
		case n.MemoryUsed >= n.MemoryBudget:
			e.note(api.Problem, advice, "%s is past its budget of %s, so its shards refuse new data", n.Name, budget)
		case float64(n.MemoryUsed) >= memoryWarning*float64(n.MemoryBudget):
			e.note(api.Warning, advice, "%s uses %d%% of its budget of %s", n.Name, 100*n.MemoryUsed/n.MemoryBudget, budget)
		}
	}
}

func (e *exam) expiry() {
	if e.status.Held && e.status.Standby == nil {
		e.note(api.Problem, "paygrid hold show, then: paygrid hold resume", "expiry and delivery are held, so no reversal is sent")
	}
	for n := range e.answering() {
		if behind := seconds(n.gauge(expiryBehind)); behind > expiryLate {
			e.note(api.Problem, "look at that node's disk and processor load", "expiry on %s is %v behind", n.Name, behind)
		}
	}
}

// deliveries checks the subscriptions of one kind, whose name is also that of its command.
func (e *exam) deliveries(kind string, stuckAfter time.Duration, stuck api.Level) {
	for _, name := range slices.Sorted(maps.Keys(e.subscriptions)) {
		subscription := e.subscriptions[name]
		if (subscription.Map == "") != (kind == "queue") {
			continue
		}
		var waiting, dead, oldest, failing float64
		for n := range e.answering() {
			waiting, dead = waiting+n.Gauges[subscriptionWaiting][name], dead+n.Gauges[subscriptionDead][name]
			oldest = max(oldest, n.Gauges[subscriptionOldest][name])
			failing = max(failing, n.Gauges[failingGroups][name]) // a group may fail on several nodes
		}
		run := func(action string) string { return strings.Join([]string{"paygrid", kind, action, name}, " ") }
		first := len(e.findings)
		switch age := seconds(oldest); {
		case e.status.Held: // which pauses every subscription, and is a finding of its own
		case subscription.Paused && waiting > 0:
			e.note(stuck, run("resume"), "%s is paused, with %.0f waiting", name, waiting)
		case subscription.Paused:
			e.note(api.Warning, run("resume"), "%s is paused", name)
		case failing > 0:
			e.note(stuck, run("groups"), "%s keeps failing for at least %.0f of its groups", name, failing)
		case age > stuckAfter:
			e.note(stuck, "check what it delivers to (paygrid "+kind+" list), and look for its name in the nodes' logs",
				"%s has %.0f waiting, the oldest for %v", name, waiting, age)
		}
		if dead > 0 {
			e.note(stuck, run("dead")+", mend the cause, then: "+run("retry"), "%s has %s", name, english.Plural(int(dead), "dead letter", ""))
		}
		e.about(name, first)
	}
}

func seconds(s float64) time.Duration { return time.Duration(s) * time.Second }
