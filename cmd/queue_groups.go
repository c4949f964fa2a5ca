package cmd

import (
	"context"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/httpapi"
)

func (c *cli) groupCommands() []*cobra.Command {
	list := leaf("groups QUEUE", "List a queue's groups, such as merchants, with their backlogs and errors", func(ctx context.Context, args []string) error {
		var answer httpapi.QueueGroups
		if err := c.get(ctx, route(nil, "queues", args[0], "groups"), &answer); err != nil {
			return err
		}
		table := [][]string{{"GROUP", "PENDING", "DEAD", "OLDEST", "ERROR"}}
		for _, g := range answer.Groups {
			table = append(table, row(g.Group, g.Pending, g.Dead, subscriptionAge(&api.SubscriptionStats{OldestSeconds: g.OldestSeconds}), orDash(g.Error)))
		}
		return c.Print(answer, table)
	})
	settle := func(action, short, done string) *cobra.Command {
		return leaf(action+"-group QUEUE GROUP", short, func(ctx context.Context, args []string) error {
			var answer httpapi.Count
			if err := c.Call(ctx, http.MethodPost, route(url.Values{"group": {args[1]}}, "queues", args[0], "groups", action), nil, &answer); err != nil {
				return err
			}
			return c.report(answer, "%s %d", done, answer.Count)
		})
	}
	return []*cobra.Command{
		list,
		settle("retry", "Try a group's failed tasks again now", "retrying"),
		settle("drop", "Forget all of a group's tasks, also those that wait", "dropped"),
	}
}
