package cmd

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/node"
)

const (
	defaultConfig = "grid.yaml"
	// stopWithin is how long running requests and handlers get after SIGTERM.
	stopWithin = 30 * time.Second
)

func (c *cli) serveCommand() *cobra.Command {
	var command *cobra.Command
	command = leaf("serve", "Run a node", func(ctx context.Context, _ []string) error {
		settings, err := c.nodeConfig(command.Flags())
		if err != nil {
			return err
		}
		unread, err := c.unreadVariables(cmp.Or(c.configPath(command.Flags()), defaultConfig))
		if err != nil {
			return err
		}
		return c.serve(ctx, settings, c.source(command), unread)
	})
	command.Long = "Run a node. With no flags and no file, it is a cluster of one on loopback.\n\n" +
		"Each flag is also a variable (--data-dir is PAYGRID_DATA_DIR) and a key under node: in the\n" +
		"file. The flag wins, then the variable, then the file."
	command.Example = "  paygrid serve\n" +
		"  paygrid serve --name n1 --data-dir data/n1 --cluster-addr 127.0.0.1:7701 --http-addr 127.0.0.1:7781 \\\n" +
		"    --join 127.0.0.1:7701,127.0.0.1:7702,127.0.0.1:7703 --expect 3"
	addNodeFlags(command.Flags())
	return command
}

func (c *cli) serve(ctx context.Context, settings config.Config, source func() (config.Config, error), unread []string) error {
	level := new(slog.LevelVar)
	if err := level.UnmarshalText([]byte(settings.Node.LogLevel)); err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(c.messages, &slog.HandlerOptions{Level: level}))
	if settings.Node.LogFormat == "json" {
		logger = slog.New(slog.NewJSONHandler(c.messages, &slog.HandlerOptions{Level: level}))
	}
	if len(unread) > 0 {
		logger.Warn("these variables are no settings, and the file does not name them as ${NAME}", "variables", strings.Join(unread, ", "))
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	var workers sync.WaitGroup
	defer workers.Wait()
	serving, stop := context.WithCancel(ctx)
	defer stop()
	if c.getenv("GOGC") == "" {
		workers.Go(func() { paceCollector(serving) })
	}
	if err := relaxTimers(); err != nil {
		logger.Debug("cannot set the timer slack; build with CGO_ENABLED=0 to save some CPU", "error", err)
	}
	options := node.Options{Plugins: c.plugins, Logger: logger, LogLevel: level, Source: source}
	running, err := node.Start(ctx, settings, options)
	if err != nil && ctx.Err() != nil {
		logger.Info("stopped before the node was ready")
		return nil
	} else if err != nil {
		return err
	}
	workers.Go(func() { reloadOnHangup(serving, hangups, running, options) }) // one that came during the start has waited
	select {
	case err = <-running.Failed():
	case <-ctx.Done():
		logger.Info("stopping; a second signal stops at once")
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopWithin)
	defer cancel()
	return cmp.Or(err, running.Stop(stopping))
}
