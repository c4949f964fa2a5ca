package cardpay

import (
	"context"
	"fmt"
	"io"
	"net"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/paygrid/paygrid/plugins/cardpay/internal/iso"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/simulator"
	"github.com/paygrid/paygrid/plugins/internal/standin"
)

// ledgerSize is how many authorizations a simulator in a process of its own remembers.
const ledgerSize = 2_000_000

func simulateCommand() *cobra.Command {
	var (
		behaviour               simulation
		isoAddress, httpAddress string
		options                 simulator.Options
	)
	command := &cobra.Command{
		Use:   "acquirer",
		Short: "Run an ISO 8583 and HTTP acquirer with a ledger of its own",
		Long: "Run an ISO 8583 and HTTP acquirer with a ledger of its own, at /ledger and /ledger.csv.\n\n" +
			"Card " + simulator.DeclinedCard + " is always declined. Card " + simulator.SilentCard + " is approved,\n" +
			"and its answer is lost. Card " + simulator.PartialCard + " is approved for half of the amount.\n" +
			"The ledger ends with the process.",
		Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) (err error) {
			options, err = behaviour.options(ledgerSize)
			return err
		},
		RunE: func(command *cobra.Command, _ []string) error {
			return simulate(command.Context(), simulator.New(options), isoAddress, httpAddress, command.OutOrStdout())
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&isoAddress, "addr", "127.0.0.1:8583", "the `address` for ISO 8583")
	flags.StringVar(&httpAddress, "http-addr", "127.0.0.1:8584", "the `address` for the JSON protocol and the ledger")
	flags.DurationVar(&behaviour.Delay, "delay", 0, "the `time` before each answer")
	flags.Float64Var(&behaviour.Decline, "decline", 0, "the `share` of authorizations to decline, from 0 to 1")
	flags.Float64Var(&behaviour.Drop, "drop", 0, "the `share` of answers to lose after the ledger is written, from 0 to 1")
	return command
}

func simulate(ctx context.Context, bank *simulator.Acquirer, isoAddress, httpAddress string, out io.Writer) error {
	codec, err := iso.NewCodec(iso.Format{})
	if err != nil {
		return err
	}
	links, err := net.Listen("tcp", isoAddress)
	if err != nil {
		return fmt.Errorf("%w; choose another --addr", err)
	}
	defer links.Close()
	requests, err := net.Listen("tcp", httpAddress)
	if err != nil {
		return fmt.Errorf("%w; choose another --http-addr", err)
	}
	fmt.Fprintf(out, "ISO 8583  %s\nHTTP      http://%s\nledger    http://%[2]s/ledger\n", links.Addr(), requests.Addr())

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return bank.ServeISO(ctx, links, codec) })
	group.Go(func() error { return standin.Serve(ctx, requests, bank.Handler()) })
	return group.Wait()
}
