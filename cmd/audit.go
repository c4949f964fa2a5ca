package cmd

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	auditPage = 1000
	// shortestSecret tells a token's name from its secret, if the name is shorter.
	shortestSecret = 16
)

// auditFilters are the flags of audit list, each with its query parameter.
var auditFilters = []struct{ flag, param, usage string }{
	{"by", "token", "only what the token with this `name` did"},
	{"target", "target", "only what was done to this `target`, such as a payment's ID or a map"},
	{"action", "action", "only this `action`, such as card.refund or limit.set"},
	{"outcome", "outcome", "only this `outcome`: ok, failed, refused or unknown"},
	{"from", "from", "only from this `time` on, as in 2026-12-25T00:00:00Z"},
	{"until", "until", "only before this `time`"},
	{"cursor", "cursor", "go on where a list ended, with its `next`"},
}

func (c *cli) auditCommand() *cobra.Command {
	var limit int
	var list *cobra.Command
	list = leaf("list", "Show who changed the cluster or moved money, newest first", func(ctx context.Context, _ []string) error {
		flags, query := list.Flags(), url.Values{}
		if secret := flags.Lookup("token"); secret.Changed && len(secret.Value.String()) < shortestSecret {
			return wrongUsage("--token takes your own secret; to search by a token's name, use --by")
		} else if limit < 0 {
			return wrongUsage("--limit: must not be negative")
		}
		for _, filter := range auditFilters {
			if flag := flags.Lookup(filter.flag); flag.Changed {
				query.Set(filter.param, flag.Value.String())
			}
		}
		all, err := c.readAudit(ctx, query, limit)
		if err != nil {
			return err
		}
		return c.printAudit(all)
	})
	list.Example = "  paygrid audit list --target p1\n  paygrid audit list --by ops --from 2026-12-25T00:00:00Z --limit 0 --output json"
	for _, filter := range auditFilters {
		list.Flags().String(filter.flag, "", filter.usage)
	}
	list.Flags().IntVar(&limit, "limit", 100, "the most records to show; 0 for all")
	return group("audit", "Search the audit trail", list)
}

func (c *cli) readAudit(ctx context.Context, query url.Values, limit int) (api.AuditPage, error) {
	all := api.AuditPage{Records: []api.AuditRecord{}}
	for {
		size := auditPage
		if limit > 0 {
			size = min(size, limit-len(all.Records))
		}
		query.Set("limit", strconv.Itoa(size))
		var page api.AuditPage
		if err := c.get(ctx, route(query, "audit"), &page); err != nil {
			return all, err
		}
		all.Records, all.Next = append(all.Records, page.Records...), page.Next
		all.Waiting, all.Unasked = all.Waiting+page.Waiting, append(all.Unasked, page.Unasked...)
		if page.Next == "" || limit > 0 && len(all.Records) >= limit {
			return all, nil
		}
		query.Set("cursor", page.Next)
	}
}

func (c *cli) printAudit(page api.AuditPage) error {
	table := [][]string{{"TIME", "TOKEN", "FROM", "NODE", "ACTION", "TARGET", "OUTCOME", "DETAILS"}}
	for _, r := range page.Records {
		outcome := r.Outcome
		if r.Error != "" {
			outcome += " (" + r.Error + ")"
		}
		table = append(table, row(r.At.Format(time.RFC3339), orDash(r.Token), orDash(r.Address), r.Node, r.Action, orDash(r.Target), outcome, auditDetails(&r)))
	}
	err := c.Print(page, table)
	if page.Next != "" && !c.wantsJSON() {
		c.say("There may be more: go on with --cursor %s, or give --limit 0", page.Next)
	}
	if page.Waiting > 0 {
		c.say("Not shown: %d records that wait on their nodes until the cluster can take them", page.Waiting)
	}
	if page.Unasked != nil {
		c.say("Records may still wait on these nodes, which did not answer: %s", joined(page.Unasked))
	}
	return err
}

func auditDetails(r *api.AuditRecord) string {
	var parts []string
	if r.Amount != 0 {
		parts = append(parts, strings.TrimSpace("amount="+strconv.FormatInt(r.Amount, 10)+" "+r.Currency))
	}
	for _, change := range r.Changes {
		parts = append(parts, change.Key+": "+orDash(change.Old)+" -> "+orDash(change.New))
	}
	if r.ChangesOmitted > 0 {
		parts = append(parts, "and "+strconv.Itoa(r.ChangesOmitted)+" more changes")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Details)) {
		parts = append(parts, name+"="+r.Details[name])
	}
	return orDash(strings.Join(parts, "; "))
}
