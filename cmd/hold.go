package cmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/base/duration"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/httpapi"
)

func (c *cli) holdCommand() *cobra.Command {
	change := func(action, state string) func(context.Context, []string) error {
		return func(ctx context.Context, _ []string) error {
			if err := c.Call(ctx, http.MethodPost, route(nil, "cluster", action), nil, nil); err != nil {
				return err
			}
			return c.report(map[string]bool{"held": action == "hold"}, "expiry and delivery %s", state)
		}
	}
	var within time.Duration
	due := leaf("due MAP", "List a map's entries that would expire at once on resume", func(ctx context.Context, args []string) error {
		return c.listDue(ctx, args[0], within)
	})
	due.Flags().Var(checked(func(text string) (err error) {
		within, err = duration.Parse(text)
		return err
	}), "within", "also those that fall due within this `duration`")
	return group("hold", "Hold expiry and delivery, see what would fire, and resume",
		leaf("show", "Show whether expiry and delivery are held, and how much would fire on resume", c.showHold),
		due,
		leaf("start", "Hold all expiry and delivery", change("hold", "are held")),
		leaf("resume", "End the hold; whatever is overdue fires at once", change("resume", "have resumed")),
	)
}

func (c *cli) showHold(ctx context.Context, _ []string) error {
	var status api.HoldStatus
	if err := c.get(ctx, route(nil, "cluster", "hold"), &status); err != nil {
		return err
	}
	summary := "Nothing is held."
	if status.Restoring {
		summary = "A restore is not complete. If it was interrupted, run it again."
	} else if status.Held {
		summary = "Expiry and delivery are held. See the overdue entries with: paygrid hold due MAP"
	}
	if err := c.report(status, "%s", summary); err != nil || c.wantsJSON() {
		return err
	}
	maps, subscriptions := [][]string{nil, {"MAP", "OVERDUE", "WITH A DEADLINE"}}, [][]string{nil, {"LISTENER OR QUEUE", "WAITING", "DEAD"}}
	for _, m := range status.Maps {
		maps = append(maps, row(m.Name, m.Overdue, m.Expiring))
	}
	for _, subscription := range status.Subscriptions {
		subscriptions = append(subscriptions, row(subscription.Subscription, subscription.Pending, subscription.Dead))
	}
	return cmp.Or(writeTable(c.out, maps), writeTable(c.out, subscriptions))
}

// listDue prints a line for each entry, as JSON Lines under --output json. It holds one at a time, so
// that the list can be of any length.
func (c *cli) listDue(ctx context.Context, mapName string, within time.Duration) error {
	var status api.HoldStatus
	// A mistyped name would otherwise pass for a map with nothing due.
	if err := cmp.Or(c.get(ctx, route(nil, "maps", mapName), nil), c.get(ctx, route(nil, "cluster", "hold"), &status)); err != nil {
		return err
	}
	response, err := c.send(ctx, request{method: http.MethodGet, path: route(nil, "maps", mapName, "export")})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for lines := json.NewDecoder(response.Body); ; {
		var line json.RawMessage
		var entry httpapi.Entry
		if err := lines.Decode(&line); errors.Is(err, io.EOF) {
			return nil
		} else if err = cmp.Or(err, json.Unmarshal(line, &entry)); err != nil {
			return fmt.Errorf("the list is not complete: %w", err)
		}
		if entry.ExpiresAt == nil || entry.ExpiresAt.After(status.Now.Add(within)) {
			continue
		}
		if !c.wantsJSON() {
			line = []byte(timeCell(entry.ExpiresAt) + "  " + printable(keyCell(entry.Key)))
		}
		if _, err := c.out.Write(append(line, '\n')); err != nil {
			return err
		}
	}
}
