package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/ops/settings"
	"github.com/paygrid/paygrid/internal/server/httpapi"
	"github.com/paygrid/paygrid/node"
)

func (c *cli) reloadCommand() *cobra.Command {
	command := leaf("reload", "Have every node read its file again", func(ctx context.Context, _ []string) error {
		var reload httpapi.Reload
		if err := c.Call(ctx, http.MethodPost, route(nil, "config", "reload"), nil, &reload); err != nil {
			return err
		}
		table := [][]string{{"NODE", "CHANGED", "NEEDS A RESTART"}}
		var faults []string
		for _, n := range reload.Nodes {
			table = append(table, row(n.Node, orDash(settings.Brief(n.Changed)), orDash(joined(n.NeedsRestart))))
			if n.Error != "" {
				faults = append(faults, n.Node+": "+n.Error)
			}
			if len(n.NeedsRestart) > 0 {
				faults = append(faults, n.Node+": "+howToApply(n.NeedsRestart))
			}
		}
		if err := c.Print(reload, table); err != nil || faults == nil {
			return err
		}
		return errors.New("not all is applied; " + strings.Join(faults, "; "))
	})
	command.Long = command.Short + ".\n\nAll files are checked first, and a fault in any changes no node. The command ends with status 1 if\n" +
		"a key takes a restart, or a node did not answer. SIGHUP reloads one node."
	return command
}

// howToApply advises no restart for the two numbers that count only at bootstrap.
func howToApply(keys []string) string {
	var advice, rest []string
	for _, key := range keys {
		if key == "cluster.shards" || key == "cluster.replicas" {
			advice = append(advice, "its file's "+key+" is not what runs, and paygrid cluster resize changes the number")
		} else {
			rest = append(rest, key)
		}
	}
	if rest != nil {
		advice = append(advice, "restart it to apply "+settings.Brief(rest))
	}
	return strings.Join(advice, "; ")
}

// source returns a way to read a node's configuration again, with the flags and variables that it started with.
func (c *cli) source(command *cobra.Command) func() (config.Config, error) {
	path := cmp.Or(c.configPath(command.Flags()), defaultConfig)
	_, missing := os.Stat(path)
	return func() (config.Config, error) {
		if info, err := os.Stat(path); err != nil && missing == nil {
			return config.Config{}, err
		} else if err == nil && !info.Mode().IsRegular() {
			return config.Config{}, fmt.Errorf("%s is no regular file, so it cannot be read again", path)
		}
		return c.nodeConfig(command.Flags())
	}
}

func reloadOnHangup(ctx context.Context, hangups <-chan os.Signal, running *node.Node, options node.Options) {
	for {
		select {
		case <-hangups:
		case <-ctx.Done():
			return
		}
		next, err := options.Source()
		if err == nil {
			_, err = running.Reload(context.WithoutCancel(ctx), next)
		}
		if err != nil {
			options.Logger.Error("the reload that SIGHUP asked for failed", "error", err)
		}
	}
}
