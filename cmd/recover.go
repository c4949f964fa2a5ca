package cmd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/node"
)

const recoverWarning = `WARNING: recover can lose data. Use it only when most nodes are gone for good, with their disks.
  - Acknowledged writes that reached no survivor are lost: payments, confirmations and removes.
  - Writes that were never acknowledged may take effect, and events may be delivered again.
  - A shard with no surviving replica starts empty. If there is a backup, a restore may lose less.
  - The other nodes are shut out for good. Never start them again with their old data folders.
Stop every survivor, copy its data folder, and run recover on each with the same --survivors.`

func (c *cli) recoverCommand() *cobra.Command {
	var survivors []string
	var yes bool
	var command *cobra.Command
	command = leaf("recover", "Make the surviving nodes the whole cluster, after a quorum is lost for good", func(context.Context, []string) error {
		settings, err := c.nodeConfig(command.Flags())
		if err != nil {
			return err
		}
		if _, err := os.Stat(settings.Node.DataDir); err != nil {
			return fmt.Errorf("%w; name the survivor's data folder with --data-dir", err)
		}
		if c.sayLines(recoverWarning); !yes {
			return errors.New("nothing was changed; to go ahead, add --yes")
		}
		logger := slog.New(slog.NewTextHandler(c.messages, &slog.HandlerOptions{Level: slog.LevelWarn}))
		if err := node.Recover(settings, survivors, logger); err != nil {
			return err
		}
		err = c.report(map[string]string{"recovered": settings.Node.DataDir},
			"recovered %s; start the survivors, and add empty nodes with --join", settings.Node.DataDir)
		c.sayLines(heldAdvice)
		return err
	})
	command.Long = command.Short + ".\nIt rewrites a stopped node's data folder, and takes the flags and file of serve.\n\n" + recoverWarning
	command.Example = "  paygrid recover --data-dir data/n1 --yes\n  paygrid recover --config n1/grid.yaml --survivors n1,n2 --yes"
	command.Flags().StringSliceVar(&survivors, "survivors", nil, "the `names` of all nodes that are left (default this one alone)")
	command.Flags().BoolVar(&yes, "yes", false, "accept what may be lost")
	addNodeFlags(command.Flags())
	return command
}
