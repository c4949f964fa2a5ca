// Command bench measures paygrid beside its peers on this machine, and prints ratios. Every system
// runs on loopback with an empty folder, one at a time, and they take turns for several rounds.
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
	"syscall"
	"time"

	"github.com/paygrid/paygrid/bench/internal/site"
)

type settings struct {
	binaries string
	clients  int
	duration time.Duration
	rounds   int

	scenarios, systems, figures regexp.Regexp
}

// A scenario is the measurements that share one start of a system. Its first system is the one that
// the others are compared with.
type scenario struct {
	name    string
	systems []system
	measure func(ctx context.Context, t *trial) error
}

var scenarios = []scenario{
	{"rates", []system{paygrid, paygridOneShard, etcdShared, durableValkey, postgres, hazelcast}, measureRates},
	{"million", []system{paygrid, plainValkey, hazelcast}, measureMillion},
	{"flood", []system{paygrid, etcdLeaseEach, etcdShared.named("etcd, one lease for all")}, measureFlood},
	{"nodes", []system{paygrid.named("3 nodes"), {"5 nodes", consensus, startPaygrid(5, "")}, {"7 nodes", consensus, startPaygrid(7, "")}}, measureCosts},
	{"growth", []system{paygrid}, measureGrowth},
}

func main() {
	var s settings
	flag.StringVar(&s.binaries, "bin", "../bin", "the folder that make bench builds into")
	flag.IntVar(&s.clients, "clients", 64, "concurrent clients")
	flag.DurationVar(&s.duration, "duration", 3*time.Second, "the length of one measurement")
	flag.IntVar(&s.rounds, "rounds", 3, "how often each system is started and measured")
	flag.TextVar(&s.scenarios, "scenarios", regexp.MustCompile("rates|million|flood"), "a regular expression that selects among rates, million, flood, nodes and growth")
	flag.TextVar(&s.systems, "systems", regexp.MustCompile(""), "a regular expression that selects systems")
	flag.TextVar(&s.figures, "figures", regexp.MustCompile(""), "a regular expression that selects among the figures of rates")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var results report
	err := compare(ctx, s, &results)
	stop()
	results.print(os.Stdout)
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context, s settings, results *report) (err error) {
	if s.binaries, err = filepath.Abs(s.binaries); err != nil {
		return err
	}
	skipped := map[string]bool{}
	for round := range s.rounds {
		for _, scenario := range scenarios {
			for _, sys := range scenario.systems {
				if !s.scenarios.MatchString(scenario.name) || !s.systems.MatchString(sys.name) || skipped[sys.name] {
					continue
				}
				fmt.Fprintf(os.Stderr, "round %d of %d, %s: %s\n", round+1, s.rounds, scenario.name, sys.name)
				err := try(ctx, s, scenario, sys, results)
				if skipped[sys.name] = errors.Is(err, site.ErrNotInstalled); skipped[sys.name] {
					fmt.Printf("Skipped %s: %v.\n\n", sys.name, err)
				} else if err != nil {
					return fmt.Errorf("%s: %w", sys.name, err)
				}
			}
		}
	}
	return nil
}

// A trial is one scenario on one start of one system.
type trial struct {
	settings
	*subject
	system  system
	site    *site.Site
	results *report
}

func try(ctx context.Context, s settings, scenario scenario, sys system, results *report) error {
	at, err := site.New()
	if err != nil {
		return err
	}
	defer at.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running, err := sys.start(ctx, s, at)
	if err != nil {
		return err
	}
	return scenario.measure(ctx, &trial{s, running, sys, at, results})
}

func (t *trial) record(name, unit string, better direction, sample float64) {
	t.results.add(figure{name, unit, better}, t.system, sample)
}
