// Package demo owns "paygrid demo": card payments through three real nodes, a crash in the middle,
// and a reconciliation against the acquirer's own ledger.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize/english"

	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

// Options say how to run the demo.
type Options struct {
	Binary   string // of paygrid
	Payments int
	Keep     bool // stay up afterwards, until ctx ends
	Out      io.Writer
}

const (
	confirmWithin = 5 * time.Second
	timeout       = time.Minute // for anything that takes seconds on a machine that is not overloaded

	config = `plugins:
  cardpay:
    confirm_within: %s
    reversal_horizon: 2s
    limits:
      system: {max: 3000}
      merchant: {max: 100, overrides: {%s: 1}}
      acquirer: {max: 2000}
    acquirers:
      - name: main
        protocol: iso8583
        address: %s
        timeout: 2s
`
)

// A stage is the processes that payments run through.
type stage struct {
	cluster  *localcluster.Cluster
	acquirer *localcluster.Acquirer
}

func setUp(ctx context.Context, binary, dir string) (*stage, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	acquirer, err := localcluster.StartAcquirer(ctx, binary, dir, "--delay", "20ms", "--decline", "0.03", "--drop", "0.005")
	if err != nil {
		return nil, err
	}
	cluster, err := localcluster.Start(ctx, localcluster.Options{
		Binary: binary, Dir: dir, Config: fmt.Sprintf(config, confirmWithin, busyMerchant, acquirer.Address),
	})
	if err != nil {
		acquirer.Kill()
		return nil, err
	}
	return &stage{cluster: cluster, acquirer: acquirer}, nil
}

func (s *stage) tearDown() {
	s.cluster.Kill()
	s.acquirer.Kill()
}

func (s *stage) restart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.cluster.Restart(ctx)
}

// Run runs the demo, and fails unless the grid, its callers and the acquirer agree on every payment.
func Run(ctx context.Context, options Options) error {
	dir, err := os.MkdirTemp("", "paygrid-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	out := options.Out

	fmt.Fprintln(out, "Starting three nodes and an ISO 8583 acquirer.")
	stage, err := setUp(ctx, options.Binary, dir)
	if err != nil {
		return err
	}
	defer stage.tearDown()
	for _, node := range stage.cluster.Nodes {
		fmt.Fprintf(out, "  %s  %s  pid %d\n", node.Name, node.URL, node.PID())
	}
	fmt.Fprintf(out, "\nSending %d payments. One in %d is never confirmed, and must be reversed after %s.\n",
		options.Payments, abandonEvery, confirmWithin)
	fmt.Fprintln(out, "One in 4 is a hold, which is captured in full or in parts, voided, or forgotten. Some are refunded.")

	shop := newShop(stage.cluster, options.Payments)
	defer shop.close()
	group, selling := errgroup.WithContext(ctx)
	group.Go(func() error { return shop.sell(selling, 0, options.Payments) })
	group.Go(func() error { return stage.narrate(selling, shop, out) })
	if err := group.Wait(); err != nil {
		return err
	}

	fmt.Fprintln(out, "\nWaiting for the last reversals and releases.")
	report, err := stage.reconcile(ctx, shop)
	if err != nil {
		return err
	}
	report.print(out)
	if options.Keep {
		stage.invite(out, dir)
		<-ctx.Done()
	}
	if len(report.mismatches) > 0 {
		return errors.New("the reconciliation found mismatches; run again with --keep to inspect the cluster and its logs")
	}
	return nil
}

// narrate prints progress until every payment has ended. On the way it kills the node that leads
// the most shards, and later brings it back.
func (s *stage) narrate(ctx context.Context, shop *shop, out io.Writer) error {
	started, total := time.Now(), len(shop.sales)
	say := func(format string, args ...any) {
		fmt.Fprintf(out, "  %4.1fs  %s\n", time.Since(started).Seconds(), fmt.Sprintf(format, args...))
	}
	var victim *localcluster.Node
	for printed := started; ; {
		if !wait.For(ctx, 20*time.Millisecond) {
			return ctx.Err()
		}
		counts, ended := shop.progress()
		if time.Since(printed) >= time.Second || ended == total {
			printed = time.Now()
			say("%5d of %d   confirmed %5d   unconfirmed %4d   declined %3d   over a limit %3d   no answer %3d",
				ended, total, counts[confirmed], counts[abandoned]+counts[tooLate]+counts[letGo], counts[declined], counts[limited], counts[unanswered])
		}
		if victim == nil && ended >= total*2/5 {
			leader, shards, err := s.cluster.Leader(ctx)
			if err != nil {
				return err
			}
			victim = leader
			victim.Kill()
			say("kill -9 %s, the leader of %s", victim.Name, english.Plural(shards, "shard", ""))
		}
		if ended >= total*4/5 && !victim.Running() {
			say("restarting %s from its disk", victim.Name)
			if err := victim.Start(); err != nil {
				return err
			}
		}
		if ended == total {
			return s.restart(ctx)
		}
	}
}

func (s *stage) invite(out io.Writer, dir string) {
	url := s.cluster.Nodes[0].URL
	fmt.Fprintf(out, `
The cluster stays up until Ctrl-C. Its data and logs are in %s.
The console is at %[2]s/. Or try:
  paygrid status --server %[2]s
  paygrid payment show %[3]s --server %[2]s
  curl %[2]s/v1/card/payments/%[3]s
  curl %[4]s/ledger.csv
`, dir, url, paymentID(0), s.acquirer.URL)
}
