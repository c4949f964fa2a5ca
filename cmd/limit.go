package cmd

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/server/httpapi"
)

func (c *cli) limitCommand() *cobra.Command {
	list := leaf("list [MAP]", "Show the use of each limit, busiest values first", func(ctx context.Context, args []string) error {
		var answer httpapi.Limits
		if err := c.get(ctx, route(nil, append([]string{"limits"}, args...)...), &answer); err != nil {
			return err
		}
		table := [][]string{{"MAP", "LIMIT", "VALUE", "USED", "MAX", "REFUSED", "WHERE", "SUM OF"}}
		for _, l := range answer.Limits {
			whole := row(l.Map, l.Name, "(each)", "-", l.Max, l.Refused, orDash(l.Where), orDash(l.Sum))
			together := l.By == "" && !l.PerTag
			if table = append(table, whole); together {
				whole[2], whole[3] = "(all)", "0"
			}
			for _, use := range l.Use {
				if together {
					whole[3] = strconv.Itoa(use.Used)
				} else {
					table = append(table, row(l.Map, l.Name, use.Value, use.Used, use.Max))
				}
			}
		}
		return c.Print(answer, table)
	})

	var value string
	var set *cobra.Command
	set = leaf("set MAP LIMIT MAX", "Change a limit, or its override for one value", func(ctx context.Context, args []string) error {
		query, what := url.Values{}, "limit "+args[1]+" of map "+args[0]
		if set.Flags().Changed("value") {
			query.Set("value", value)
			what += " for " + value
		}
		path := route(query, "limits", args[0], args[1])
		result := map[string]any{"map": args[0], "limit": args[1], "value": value, "max": nil}
		if args[2] == "default" && value != "" {
			if err := c.Call(ctx, http.MethodDelete, path, nil, nil); err != nil {
				return err
			}
			return c.report(result, "%s has no override", what)
		}
		maximum, err := strconv.Atoi(args[2])
		if err != nil || maximum < 0 {
			return wrongUsage("MAX: expected a whole number, or default beside --value, not %q", args[2])
		}
		if err := c.Call(ctx, http.MethodPut, path, httpapi.Maximum{Max: &maximum}, nil); err != nil {
			return err
		}
		result["max"] = maximum
		return c.report(result, "%s is %d", what, maximum)
	})
	set.Example = "  paygrid limit set inflight merchant 200\n" +
		"  paygrid limit set inflight merchant 500 --value M001\n" +
		"  paygrid limit set inflight merchant default --value M001"
	set.Flags().StringVar(&value, "value", "", "change only the override for this `value` of the limit's field, or this hash tag")
	completing(c.mapNames, list, set)
	return group("limit", "See and change limits", list, set)
}
