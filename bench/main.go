// Command bench measures paygrid beside its peers on this machine, prints ratios and draws plots.
// Every system runs on loopback with an empty folder, one at a time, and they take turns for several rounds.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/paygrid/paygrid/bench/internal/site"
)

type settings struct {
	binaries string
	plots    string
	clients  int
	duration time.Duration
	rounds   int
	payments int64
	extra    string // more of paygrid's grid.yaml

	scenarios, systems, figures regexp.Regexp
}

// A scenario is the measurements that share one start of a system. Its first system is the one that
// the others are compared with.
type scenario struct {
	name      string
	systems   []system
	measure   func(ctx context.Context, t *trial) error
	roundTrip time.Duration // between the servers
}

var scenarios = []scenario{
	{name: "rates", measure: measureRates, systems: []system{paygrid, paygridSixShards, etcdShared, durableValkey, postgres, hazelcast}},
	{name: "zones", measure: measureZones, systems: []system{paygrid, etcdShared, durableValkey}, roundTrip: 2 * time.Millisecond},
	{name: "million", measure: measureMillion, systems: []system{paygrid, plainValkey, hazelcast.once()}},
	{name: "flood", measure: measureFlood, systems: []system{paygrid, etcdLeaseEach.once(), etcdShared.named("etcd, one lease for all")}},
	{name: "nodes", measure: measureCosts, systems: []system{sixShardsOn(3), sixShardsOn(5), sixShardsOn(7)}},
	{name: "split", measure: measureSplit, systems: []system{paygrid}},
	{name: "scaling", measure: measureScaling, systems: []system{paygrid.once()}},
	{name: "idle", measure: measureIdleShards, systems: []system{paygrid.once()}},
	{name: "archive", measure: measureArchive, systems: []system{paygridArchived, paygrid}},
	{name: "history", measure: measureHistory, systems: []system{paygrid.once()}},
	{name: "growth", measure: measureGrowth, systems: []system{paygrid.once(), rewritingValkey.once()}},
}

func main() {
	var s settings
	flag.StringVar(&s.binaries, "bin", "../bin", "the folder that make bench builds into")
	flag.StringVar(&s.plots, "plots", "../docs", "the folder for the plots")
	flag.IntVar(&s.clients, "clients", 64, "concurrent clients")
	flag.DurationVar(&s.duration, "duration", 3*time.Second, "the length of one measurement")
	flag.IntVar(&s.rounds, "rounds", 3, "how often each system is started and measured")
	flag.Int64Var(&s.payments, "payments", 5*million, "the size of the history")
	flag.TextVar(&s.scenarios, "scenarios", regexp.MustCompile("rates|zones|million|flood|split|scaling|idle|archive|growth"), "a regular expression that selects among rates, zones, million, flood, nodes, split, scaling, idle, archive, growth, which needs 16 GiB, and history, which takes over an hour")
	flag.TextVar(&s.systems, "systems", regexp.MustCompile(""), "a regular expression that selects systems")
	flag.TextVar(&s.figures, "figures", regexp.MustCompile(""), "a regular expression that selects among the figures of rates and zones")
	flag.Parse()
	debug.SetGCPercent(1000) // the load shares its cores with the servers, and its heap is small

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var results report
	err := compare(ctx, s, &results)
	stop()
	for _, t := range results.tables {
		t.print(os.Stdout)
	}
	results.summarize(os.Stdout)
	if err = errors.Join(err, results.plot(s.plots, os.Stderr)); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// compare goes on after a trial that fails, so that a long run still gives the other figures.
func compare(ctx context.Context, s settings, results *report) (failures error) {
	if s.binaries, failures = filepath.Abs(s.binaries); failures != nil {
		return failures
	}
	skipped, start := map[string]bool{}, time.Now()
	for round := range s.rounds {
		for _, scenario := range scenarios {
			for _, sys := range scenario.systems {
				if !s.scenarios.MatchString(scenario.name) || !s.systems.MatchString(sys.name) || skipped[sys.name] || sys.slow && round > 0 {
					continue
				}
				title := fmt.Sprintf("round %d of %d, %s: %s", round+1, s.rounds, scenario.name, sys.name)
				fmt.Fprintf(os.Stderr, "%s (at %v)\n", title, time.Since(start).Round(time.Second))
				t := &trial{settings: s, system: sys, round: round, warm: map[work]bool{}, results: results}
				switch err := t.try(ctx, scenario); {
				case ctx.Err() != nil:
					return errors.Join(failures, ctx.Err())
				case errors.Is(err, site.ErrNotInstalled):
					skipped[sys.name] = true
					fmt.Printf("Skipped %s: %v.\n\n", sys.name, err)
				case err != nil:
					fmt.Fprintln(os.Stderr, "  failed:", err)
					failures = errors.Join(failures, fmt.Errorf("%s: %w", title, err))
				}
			}
		}
	}
	return failures
}

// A trial is one scenario on one start of one system.
type trial struct {
	settings
	*subject
	system  system
	round   int
	warm    map[work]bool
	site    *site.Site
	results *report
}

func (t *trial) try(ctx context.Context, scenario scenario) (err error) {
	if t.site, err = site.New(); err != nil {
		return err
	}
	defer t.site.Close()
	t.site.Separate(scenario.roundTrip)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if t.subject, err = t.system.start(ctx, t.settings, t.site); err != nil {
		return err
	}
	return scenario.measure(ctx, t)
}

func (t *trial) record(name, unit string, better direction, sample float64) {
	fmt.Fprintf(os.Stderr, "  %s: %s %s\n", name, rounded(sample), unit)
	t.results.add(figure{name, unit, better}, t.system, t.round, sample)
}
