// Command queues measures queues on three paygrid processes, and compares them with River on
// PostgreSQL, and the SQL sink with plain inserts. Under "serve" it is one of those processes.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/paygrid/paygrid/cmd"
	"github.com/paygrid/paygrid/plugins/sqlsink"
)

type settings struct {
	rounds, tasks, backlog, rows int
	profile                      string
}

var scenarios = []struct {
	name string
	run  func(context.Context, settings) error
}{
	{"busy", measureBusyWorkers},
	{"empty", compareEmptyTasks},
	{"backlog", measureBacklog},
	{"message", compareMessage},
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		cmd.Main(new(worker), sqlsink.New())
	}
	var s settings
	flag.IntVar(&s.rounds, "rounds", 3, "how often each rate is measured")
	flag.IntVar(&s.tasks, "tasks", 100_000, "tasks in a round; busy takes at most 20,000")
	flag.IntVar(&s.backlog, "backlog", 500_000, "low tasks that wait")
	flag.IntVar(&s.rows, "rows", 46_000, "rows in a message")
	flag.StringVar(&s.profile, "profile", "", "a file for a CPU profile of one node that works off empty tasks")
	pattern := flag.String("scenarios", "", "a regular expression that selects among busy, empty, backlog and message")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	chosen, err := regexp.Compile(*pattern)
	for _, scenario := range scenarios {
		if err == nil && chosen.MatchString(scenario.name) {
			err = scenario.run(ctx, s)
		}
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "queues:", err)
		os.Exit(1)
	}
}
