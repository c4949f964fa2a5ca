package cmd

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/node"
)

func (c *cli) configCommand() *cobra.Command {
	check := c.fileCommand("check", "Check a file as serve would, with no node", func(_ context.Context, path string, loaded config.Config) error {
		if err := node.Check(loaded, c.plugins); err != nil {
			return err
		}
		return c.reportFile(path, "valid", loaded)
	})
	show := leaf("show", "Print the cluster's maps and queues as YAML, with secrets masked", func(ctx context.Context, _ []string) error {
		query := url.Values{"format": {"yaml"}}
		if c.wantsJSON() {
			query = nil
		}
		text, _, err := c.fetch(ctx, request{method: http.MethodGet, path: route(query, "config")})
		if err == nil {
			_, err = c.out.Write(text)
		}
		return err
	})
	var force bool
	apply := c.fileCommand("apply", "Make a file's maps and queues the cluster's", func(ctx context.Context, path string, loaded config.Config) error {
		if len(loaded.Maps)+len(loaded.Queues) == 0 && !force {
			return fmt.Errorf("%s defines no map or queue; to remove every definition from the cluster, give --force", path)
		}
		// Only the definitions travel, with this machine's variables filled in: the rest holds secrets.
		text, err := yaml.Marshal(loaded.Definitions)
		if err != nil {
			return err
		}
		query := url.Values{"force": {strconv.FormatBool(force)}}
		if _, _, err := c.fetch(ctx, request{method: http.MethodPut, path: route(query, "config"), body: bytes.NewReader(text)}); err != nil {
			return err
		}
		return c.reportFile(path, "applied", loaded)
	})
	apply.Flags().BoolVar(&force, "force", false, "also remove a listener or queue that has work waiting, which is then lost")
	return group("config", "Check or import a grid.yaml, and show or change the cluster's definitions", check, show, apply, c.importConfigCommand())
}

// fileCommand returns a command that takes a configuration file, found as serve finds it.
func (c *cli) fileCommand(name, short string, run func(ctx context.Context, path string, loaded config.Config) error) *cobra.Command {
	var flag string
	command := leaf(name+" [FILE]", short, func(ctx context.Context, args []string) error {
		if flag != "" && len(args) > 0 {
			return wrongUsage("give the file either as an argument or with --config")
		}
		path := cmp.Or(optional(args, 0), flag, c.getenv("PAYGRID_CONFIG"), defaultConfig)
		loaded, err := config.Load(path)
		if err != nil {
			return err
		}
		return run(ctx, path, loaded)
	})
	command.Flags().StringVar(&flag, "config", "", "the `file` (PAYGRID_CONFIG; default "+defaultConfig+")")
	return command
}

func (c *cli) reportFile(path, state string, loaded config.Config) error {
	maps, queues := len(loaded.Maps), len(loaded.Queues)
	return c.report(map[string]any{"file": path, "state": state, "maps": maps, "queues": queues},
		"%s is %s (maps: %d, queues: %d)", path, state, maps, queues)
}
