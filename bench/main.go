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
	"regexp"
	"syscall"
	"time"
)

type settings struct {
	binaries string // the folder with paygrid and etcd
	clients  int
	duration time.Duration
	works    *regexp.Regexp
}

func main() {
	var s settings
	flag.StringVar(&s.binaries, "bin", "../bin", "the folder with the paygrid and etcd binaries")
	flag.IntVar(&s.clients, "clients", 64, "concurrent clients")
	flag.DurationVar(&s.duration, "duration", 5*time.Second, "the length of one measurement")
	rounds := flag.Int("rounds", 3, "how often each system is started and measured")
	systems := flag.String("systems", "", "a regular expression that selects systems")
	works := flag.String("works", "", "a regular expression that selects measurements")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	chosen, err := regexp.Compile(*systems)
	if err == nil {
		s.works, err = regexp.Compile(*works)
	}
	if err == nil {
		err = compare(ctx, s, chosen, *rounds)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context, s settings, chosen *regexp.Regexp, rounds int) error {
	var results report
	skipped := map[string]bool{}
	for round := range rounds {
		for _, sys := range systems {
			if !chosen.MatchString(sys.name) || skipped[sys.name] {
				continue
			}
			fmt.Fprintf(os.Stderr, "round %d of %d: %s\n", round+1, rounds, sys.name)
			err := measure(ctx, s, sys, &results)
			if skipped[sys.name] = errors.Is(err, errNotInstalled); skipped[sys.name] {
				fmt.Printf("Skipped %s: %v.\n\n", sys.name, err)
			} else if err != nil {
				return fmt.Errorf("%s: %w", sys.name, err)
			}
		}
	}
	results.print(os.Stdout)
	return nil
}
