// Package faults owns the attempt to prove paygrid's promises false. It runs real processes under a
// seeded schedule of faults while callers use them, and then holds what the callers, a webhook and
// the payment hosts saw against the promises.
//
// The seed fixes the faults, their order and their lengths. It cannot fix how processes interleave,
// so a run that fails keeps its history and the nodes' logs.
package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// timeout is how long a cluster with a quorum may take over anything. It is far beyond the usual,
// so that a busy machine fails no run.
const timeout = 90 * time.Second

// Options describe a run.
type Options struct {
	Binary string // of paygrid
	Dir    string // for the logs and the history
	Setup  Setup
	Seed   uint64
	Faults int
	Kinds  []string // all of Kinds() if empty
	// Script, if set, names the faults in their order, and replaces Faults and Kinds.
	Script []string
	// Release, if set, is the binary of the last release, which some of the nodes run.
	Release string

	// NewDisk returns a file system for one node. It is called only if the schedule cuts the power.
	NewDisk func() Disk
	Logf    func(format string, args ...any)
}

// A Disk is a folder that can lose what was not synced.
type Disk struct {
	Dir      string
	CutPower func()
}

// showsNothing begins the violation of a check that had nothing to judge, and so must not pass.
const showsNothing = "the run shows nothing: "

// A Finding is the outcome of one check.
type Finding struct {
	Summary    string // what was checked, in numbers
	Violations []string
}

func (f *Finding) violated(format string, args ...any) {
	f.Violations = append(f.Violations, fmt.Sprintf(format, args...))
}

// A Report is the outcome of a run.
type Report struct {
	Seed     uint64
	Setup    Setup
	Took     time.Duration
	Findings map[string]Finding
	// Resumed holds, by kind of fault, how long it took from the loss of a leader until every shard
	// had taken a write.
	Resumed map[string][]time.Duration
}

// Failed reports whether any promise was broken.
func (r Report) Failed() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(r.Findings)), func(f Finding) bool { return len(f.Violations) > 0 })
}

func (r Report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d, %v, %v\n", r.Seed, r.Setup, r.Took.Round(time.Second))
	for _, name := range slices.Sorted(maps.Keys(r.Findings)) {
		finding := r.Findings[name]
		fmt.Fprintf(&text, "%-16s %d violations; %s\n", name, len(finding.Violations), finding.Summary)
		for _, violation := range finding.Violations[:min(len(finding.Violations), 5)] {
			fmt.Fprintf(&text, "                 ! %s\n", violation)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(r.Resumed)) {
		times := r.Resumed[kind]
		fmt.Fprintf(&text, "writes resumed after %s of a leader: median %.2f s, at most %.2f s, of %d\n",
			kind, median(times).Seconds(), slices.Max(times).Seconds(), len(times))
	}
	return text.String()
}

func median(times []time.Duration) time.Duration {
	if len(times) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// Run returns an error if it could not set the cluster up, or ctx ended. A broken promise is in the report.
func Run(ctx context.Context, options Options) (Report, error) {
	rounds, err := schedule(options.Seed, options.Faults, options.Kinds)
	if options.Script != nil {
		rounds = scripted(options.Seed, options.Script)
	}
	if err != nil {
		return Report{}, err
	}
	if !cutsPower(rounds) {
		options.NewDisk = nil
	}
	s, workloads := &stage{options: options, resumed: map[string][]time.Duration{}}, newWorkloads()
	defer s.tearDown()
	if err := s.setUp(ctx, workloads); err != nil {
		return Report{}, err
	}

	began := time.Now()
	calling, hangUp := context.WithCancel(ctx)
	defer hangUp()
	stop := make(chan struct{})
	var running sync.WaitGroup
	for _, w := range workloads {
		running.Go(func() { w.run(calling, s, stop) })
	}
	err = s.play(ctx, rounds)
	if close(stop); err != nil {
		hangUp()
	}
	running.Wait()
	if ctx.Err() != nil {
		return Report{}, fmt.Errorf("the run was cut short at fault %d of %d: %w", len(s.injected), options.Faults, ctx.Err())
	}

	report := Report{Seed: options.Seed, Setup: options.Setup, Findings: map[string]Finding{}, Resumed: s.resumed}
	if err == nil {
		report.Findings = checkAll(ctx, s, workloads)
		err = s.checkAlive()
	}
	report.Findings["service"], report.Took = s.finding(err), time.Since(began)
	if !report.Failed() {
		return report, nil
	}
	history, err := json.MarshalIndent(map[string]any{
		"faults": s.injected, "workloads": workloads, "deliveries": s.receiver.all(), "findings": report.Findings,
	}, "", " ")
	return report, errors.Join(err, os.WriteFile(filepath.Join(options.Dir, "history.json"), history, 0o600))
}

func checkAll(ctx context.Context, s *stage, workloads map[string]workload) map[string]Finding {
	var (
		findings = map[string]Finding{}
		mu       sync.Mutex
		checking sync.WaitGroup
	)
	for name, w := range workloads {
		checking.Go(func() {
			finding := w.check(ctx, s)
			mu.Lock()
			defer mu.Unlock()
			findings[name] = finding
		})
	}
	checking.Wait()
	return findings
}
