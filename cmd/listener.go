package cmd

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/server/httpapi"
)

func (c *cli) listenerCommand() *cobra.Command {
	list := leaf("list", "List the listeners with their backlogs", func(ctx context.Context, _ []string) error {
		var answer httpapi.Listeners
		if err := c.get(ctx, route(nil, "listeners"), &answer); err != nil {
			return err
		}
		table := [][]string{{"LISTENER", "STATE", "PENDING", "DEAD", "OLDEST", "TARGET"}}
		for _, l := range answer.Listeners {
			state := "running"
			if l.Paused {
				state = "paused"
			}
			oldest := time.Duration(l.OldestSeconds * float64(time.Second)).Round(100 * time.Millisecond)
			table = append(table, row(l.Subscription, state, l.Pending, l.Dead, oldest, l.Target))
		}
		return c.Print(answer, table)
	})
	var force bool
	remove := leaf("rm LISTENER", "Remove a listener that a plugin attached and no longer serves", func(ctx context.Context, args []string) error {
		path, err := c.listenerPath(ctx, args[0])
		if err != nil {
			return err
		}
		warning := c.unheardDeadlines(ctx, path[1], path[2])
		if err := c.Call(ctx, http.MethodDelete, route(url.Values{"force": {strconv.FormatBool(force)}}, path...), nil, nil); err != nil {
			return err
		}
		if warning != "" {
			c.say("WARNING: %s. What an expiry was to start, such as a payment's reversal, is now lost as each one passes. "+
				"To keep the rest, start a node at once with the plugin and settings that attached the listener.", warning)
		}
		return c.reportState("listener", args[0], "removed")
	})
	remove.Flags().BoolVar(&force, "force", false, "also if it has events waiting, which are then lost")
	named := append(c.subscriptionCommands("listener", c.listenerPath), remove)
	completing(c.listenerNames, named...)
	return group("listener", "See and steer listeners, each named MAP/NAME", append(named, list)...)
}

// unheardDeadlines says what a listener would miss once it is removed, or nothing. It is no reason to
// refuse: a cache that a removed sink heard has deadlines for ever, and the first release let that pass.
func (c *cli) unheardDeadlines(ctx context.Context, mapName, name string) string {
	var answer httpapi.Listeners
	if err := c.get(ctx, route(nil, "listeners"), &answer); err != nil {
		return fmt.Sprintf("map %s may have deadlines that the listener was to hear; they could not be counted (%v)", mapName, err)
	}
	for _, l := range answer.Listeners {
		if l.Map == mapName && l.Name == name && l.Deadlines > 0 {
			return fmt.Sprintf("the listener heard expiries, and map %s still has %s", mapName, english.Plural(int(l.Deadlines), "running deadline", ""))
		}
	}
	return ""
}

// listenerPath takes MAP/NAME, or a name that only one map's listener has.
func (c *cli) listenerPath(ctx context.Context, name string) ([]string, error) {
	if mapName, listener, _ := strings.Cut(name, "/"); mapName != "" && listener != "" {
		return []string{"listeners", mapName, listener}, nil
	}
	var answer httpapi.Listeners
	if err := c.get(ctx, route(nil, "listeners"), &answer); err != nil {
		return nil, err
	}
	var path, all []string
	for _, l := range answer.Listeners {
		if all = append(all, l.Subscription); l.Name == name && path != nil {
			return nil, wrongUsage("several maps have a listener %s; name it as MAP/%s", name, name)
		} else if l.Name == name {
			path = []string{"listeners", l.Map, l.Name}
		}
	}
	if path == nil {
		return nil, fmt.Errorf("no listener is named %s; there are: %s", name, joined(all))
	}
	return path, nil
}

// subscriptionCommands returns the commands that listeners and queues have alike. locate turns a name into
// the segments of its path under /v1.
func (c *cli) subscriptionCommands(noun string, locate func(ctx context.Context, name string) ([]string, error)) []*cobra.Command {
	argument := " " + strings.ToUpper(noun)
	call := func(ctx context.Context, method, name, action string, query url.Values, answer any) error {
		path, err := locate(ctx, name)
		if err != nil {
			return err
		}
		return c.Call(ctx, method, route(query, append(path, action)...), nil, answer)
	}

	var limit uint
	dead := leaf("dead"+argument, "List what a "+noun+" gave up", func(ctx context.Context, args []string) error {
		var answer httpapi.DeadLetters
		if err := call(ctx, http.MethodGet, args[0], "dead", url.Values{"limit": row(limit)}, &answer); err != nil {
			return err
		}
		table := [][]string{{"ID", "TYPE", "KEY", "CREATED", "ATTEMPTS", "ERROR", "VALUE"}}
		for _, d := range answer.DeadLetters {
			table = append(table, row(d.ID, d.Type, keyCell(d.Key), timeCell(&d.Created), d.Attempts, d.Error, valueCell(d.Value)))
		}
		return c.Print(answer, table)
	})
	dead.Flags().UintVar(&limit, "limit", 100, "the largest `number` of dead letters to list")

	settle := func(action, short, done string, allByDefault bool) *cobra.Command {
		var all bool
		command := leaf(action+argument+" [ID]", short, func(ctx context.Context, args []string) error {
			query := url.Values{"all": {"true"}}
			if len(args) == 2 && !all {
				query = url.Values{"id": {args[1]}}
			} else if len(args) == 2 || !all && !allByDefault {
				return wrongUsage("give either a dead letter's ID or --all")
			}
			var answer httpapi.Count
			if err := call(ctx, http.MethodPost, args[0], action, query, &answer); err != nil {
				return err
			}
			return c.report(answer, "%s %d", done, answer.Count)
		})
		command.Flags().BoolVar(&all, "all", false, "every dead letter")
		return command
	}
	steer := func(action, short, state string) *cobra.Command {
		return leaf(action+argument, short, func(ctx context.Context, args []string) error {
			if err := call(ctx, http.MethodPost, args[0], action, nil, nil); err != nil {
				return err
			}
			return c.reportState(noun, args[0], state)
		})
	}
	return []*cobra.Command{
		dead,
		settle("retry", "Try one dead letter again, or all", "retrying", true),
		settle("drop", "Forget one dead letter, or --all", "dropped", false),
		steer("pause", "Stop a "+noun+"'s deliveries, and keep its work", "paused"),
		steer("resume", "Resume a "+noun+"'s deliveries", "running"),
	}
}
