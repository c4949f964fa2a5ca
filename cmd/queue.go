package cmd

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/base/duration"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/httpapi"
)

func (c *cli) queueCommand() *cobra.Command {
	list := leaf("list", "List the queues with their backlogs", func(ctx context.Context, _ []string) error {
		var answer httpapi.Queues
		if err := c.get(ctx, route(nil, "queues"), &answer); err != nil {
			return err
		}
		return c.Print(answer, subscriptionTable("QUEUE", answer.Queues))
	})
	stats := leaf("stats QUEUE", "Show a queue's backlog and limits", func(ctx context.Context, args []string) error {
		var q httpapi.QueueStats
		if err := c.get(ctx, route(nil, "queues", args[0]), &q); err != nil {
			return err
		}
		rate := "no limit"
		if q.Rate > 0 {
			rate = fmt.Sprint(q.Rate, " a second")
		}
		return c.Print(q, [][]string{
			row("queue", q.Name), row("state", subscriptionState(&q.SubscriptionStats)), row("target", orDash(q.Target)),
			row("pending", q.Pending), row("oldest", subscriptionAge(&q.SubscriptionStats)),
			row("ready", fmt.Sprintf("%d high, %d normal, %d low", q.Ready.High, q.Ready.Normal, q.Ready.Low)),
			row("running", fmt.Sprint(q.Running, " of ", q.Concurrency)), row("rate", rate), row("dead", q.Dead),
		})
	})
	locate := func(_ context.Context, name string) ([]string, error) { return []string{"queues", name}, nil }
	named := append(c.subscriptionCommands("queue", locate), stats, c.addTaskCommand())
	named = append(named, c.groupCommands()...)
	completing(c.queueNames, named...)
	return group("queue", "Add tasks to queues, and see and steer them", append(named, list)...)
}

// subscriptionTable lists listeners or queues.
func subscriptionTable(heading string, subscriptions []api.SubscriptionStats) [][]string {
	table := [][]string{{heading, "STATE", "PENDING", "DEAD", "OLDEST", "TARGET"}}
	for _, l := range subscriptions {
		table = append(table, row(l.Subscription, subscriptionState(&l), l.Pending, l.Dead, subscriptionAge(&l), orDash(l.Target)))
	}
	return table
}

func subscriptionState(l *api.SubscriptionStats) string {
	if l.Paused {
		return "paused"
	}
	return "running"
}

func subscriptionAge(l *api.SubscriptionStats) time.Duration {
	return time.Duration(l.OldestSeconds * float64(time.Second)).Round(100 * time.Millisecond)
}

func (c *cli) addTaskCommand() *cobra.Command {
	var (
		task                      httpapi.Task
		key, file, idempotencyKey string
	)
	command := leaf("add QUEUE [VALUE]", "Add one task, or a file of them", func(ctx context.Context, args []string) error {
		r := request{method: http.MethodPost, path: route(nil, "queues", args[0], "tasks"), header: http.Header{}}
		if idempotencyKey != "" {
			r.header.Set("Idempotency-Key", idempotencyKey)
		}
		var answer httpapi.Accepted
		switch {
		case (len(args) == 2) == (file != ""):
			return wrongUsage("give either VALUE or --file")
		case file != "":
			if err := c.upload(ctx, r, file, &answer); err != nil {
				return err
			}
			return c.report(answer, "added %d to %s", answer.Accepted, args[0])
		}
		task.Key, task.Value = httpapi.NewKey(key), httpapi.NewValue([]byte(args[1]))
		var body bytes.Buffer
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(task) // NewValue has checked the only part that could fail
		r.body = &body
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if err := c.exchange(ctx, r, &answer); err != nil {
			return err
		}
		return c.report(answer, "added task %s", answer.ID)
	})
	command.Long = command.Short + `. Each line of a file is one task, and needs only its value:

  {"key":"user-7","value":{"to":"a@example.com"},"priority":"high","delay":"5s"}

Adding stops at the first bad line, names it, and says how many tasks were accepted.`
	command.Example = `  paygrid queue add mail '{"to":"a@example.com"}' --key user-7 --priority high`
	flags := command.Flags()
	flags.StringVar(&key, "key", "", "tasks that share a `key` run one at a time, in order")
	flags.Var(checked(func(text string) error {
		task.Priority = text
		_, err := api.ParsePriority(text)
		return err
	}), "priority", "`high`, normal or low (default normal)")
	flags.Var(checked(func(text string) error {
		task.Delay = text
		_, err := duration.Parse(text)
		return err
	}), "delay", "start the task no sooner than after this `duration`")
	flags.StringVar(&file, "file", "", "take JSON Lines of tasks from this `file`, or - for standard input")
	flags.StringVar(&idempotencyKey, "idempotency-key", "", "a repeat with the same `key` adds nothing twice")
	for _, ofOneTask := range []string{"key", "priority", "delay"} {
		command.MarkFlagsMutuallyExclusive("file", ofOneTask)
	}
	return command
}

func (c *cli) queueNames(ctx context.Context) (names []string) {
	var answer httpapi.Queues
	_ = c.get(ctx, route(nil, "queues"), &answer)
	for _, queue := range answer.Queues {
		names = append(names, queue.Name)
	}
	return names
}
