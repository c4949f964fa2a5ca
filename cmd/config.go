package cmd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/settings"
	"github.com/paygrid/paygrid/internal/server/httpapi"
	"github.com/paygrid/paygrid/node"
)

func (c *cli) configCommand() *cobra.Command {
	check := c.fileCommand("check", "Check a file as serve would, with no node", func(_ context.Context, file configFile) error {
		if err := node.Check(file.Config, c.plugins); err != nil {
			return err
		}
		return c.reportFile(file, "valid", map[string]any{})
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
	return group("config", "Check, import or reload a grid.yaml, and show or change the cluster's definitions",
		local(check), show, c.applyCommand(), c.reloadCommand(), local(c.importConfigCommand()))
}

func (c *cli) applyCommand() *cobra.Command {
	var force, reset bool
	command := c.fileCommand("apply", "Make a file's maps and queues the cluster's", func(ctx context.Context, file configFile) error {
		unapplied, err := c.unapplied(ctx, file)
		if err != nil {
			return err
		}
		notApplied := func() {
			if len(unapplied) > 0 {
				c.say("Not applied: %s", joined(unapplied))
				c.say("This command changes only maps and queues. For the rest, edit each node's file and run paygrid config reload; paygrid cluster resize changes shards and replicas.")
			}
		}
		if len(file.Maps)+len(file.Queues) == 0 && !force {
			notApplied()
			return fmt.Errorf("%s defines no map or queue; to remove every definition from the cluster, give --force", file.path)
		}
		// Only the definitions travel, with this machine's variables filled in: the rest holds secrets.
		text, err := yaml.Marshal(file.Definitions)
		if err != nil {
			return err
		}
		query := url.Values{"force": {strconv.FormatBool(force)}}
		if reset {
			query.Set("reset", "true")
		}
		_, header, err := c.fetch(ctx, request{method: http.MethodPut, path: route(query, "config"), body: bytes.NewReader(text)})
		if err != nil {
			return err
		}
		notes, state := header.Values(httpapi.NoteHeader), "applied"
		if len(unapplied) > 0 && !c.wantsJSON() {
			state = "applied in part"
		}
		err = c.reportFile(file, state, map[string]any{"notes": append([]string{}, notes...), "not_applied": append([]string{}, unapplied...)})
		for _, note := range notes {
			c.say("Note: %s", note)
		}
		notApplied()
		return err
	})
	command.Long = command.Short + ".\n\nA limit or index that was changed live stays, unless the file changes that very one. The other\n" +
		"sections take config reload, and each of their settings that differs from the node's is named."
	command.Flags().BoolVar(&force, "force", false, "also remove a listener or queue that has work waiting, which is then lost; or apply a file that defines nothing")
	command.Flags().BoolVar(&reset, "reset", false, "also undo the live changes to limits and indexes")
	return command
}

// unapplied returns the file's settings that the node does not run with.
func (c *cli) unapplied(ctx context.Context, file configFile) ([]string, error) {
	stated := settings.Stated(file.Config, file.text)
	if len(stated) == 0 {
		return nil, nil
	}
	var answer httpapi.Unapplied
	err := c.Call(ctx, http.MethodPost, route(nil, "config", "compare"), httpapi.Comparison{Digests: stated}, &answer)
	if errors.Is(err, api.ErrNotFound) { // the first release cannot compare, so any of them may differ
		return settings.Differences(stated, nil), nil
	}
	return answer.NotApplied, err
}

// A configFile is a grid.yaml that has been read.
type configFile struct {
	config.Config
	path string
	text []byte
}

// fileCommand returns a command that takes a configuration file, found as serve finds it.
func (c *cli) fileCommand(name, short string, run func(ctx context.Context, file configFile) error) *cobra.Command {
	var flag string
	command := leaf(name+" [FILE]", short, func(ctx context.Context, args []string) (err error) {
		if flag != "" && len(args) > 0 {
			return wrongUsage("give the file either as an argument or with --config")
		}
		file := configFile{path: cmp.Or(optional(args, 0), flag, c.getenv("PAYGRID_CONFIG"), defaultConfig)}
		if file.text, err = os.ReadFile(file.path); err != nil {
			return err
		}
		if file.Config, err = config.Parse(file.path, file.text); err != nil {
			return err
		}
		return run(ctx, file)
	})
	command.Flags().StringVar(&flag, "config", "", "the `file` (PAYGRID_CONFIG; default "+defaultConfig+")")
	return command
}

func (c *cli) reportFile(file configFile, state string, result map[string]any) error {
	maps, queues := len(file.Maps), len(file.Queues)
	result["file"], result["state"], result["maps"], result["queues"] = file.path, state, maps, queues
	return c.report(result, "%s is %s (maps: %d, queues: %d)", file.path, state, maps, queues)
}
