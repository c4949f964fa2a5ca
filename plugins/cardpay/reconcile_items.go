package cardpay

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/statement"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/traces"
)

// A gathering is the grid's side of a reconciliation, as far as it has been read.
type gathering struct {
	*reconciliation
	command *cobra.Command
	cli     plugin.CLI

	items               []statement.Item
	payments, acquirers map[string]bool
}

// items reads the day's payments, those with a capture or refund of the day, and any other that a line names.
func (r *reconciliation) items(command *cobra.Command, cli plugin.CLI, lines []statement.Line) ([]statement.Item, error) {
	g := gathering{reconciliation: r, command: command, cli: cli, payments: map[string]bool{}, acquirers: map[string]bool{}}
	err := g.readRefunded()
	if refusal, ok := errors.AsType[*plugin.Problem](err); ok && (refusal.Status == http.StatusConflict || refusal.Status == http.StatusBadRequest) {
		err = g.read(url.Values{}) // a cluster of format 1, or a node of the first release: it has no index and no long history
	} else if err == nil {
		if err = g.read(url.Values{"from": {r.start.Format(time.RFC3339)}, "until": {r.end().Format(time.RFC3339)}}); err == nil {
			err = g.readNamed(lines)
		}
	}
	if err == nil && len(g.acquirers) > 1 {
		err = fmt.Errorf("payments went to %s; say whose statement this is with --acquirer", strings.Join(slices.Sorted(maps.Keys(g.acquirers)), " and "))
	}
	return g.items, err
}

func (r *reconciliation) end() time.Time { return r.start.AddDate(0, 0, 1) }

func (r *reconciliation) inDay(t time.Time) bool { return !t.Before(r.start) && t.Before(r.end()) }

// readRefunded takes each day in a hundred parts, since every page sorts all that its query finds.
func (g *gathering) readRefunded() error {
	for day := g.start.UTC().Truncate(24 * time.Hour); day.Before(g.end()); day = day.AddDate(0, 0, 1) {
		for part := range 100 {
			if err := g.read(url.Values{"refund_prefix": {fmt.Sprintf("%s%02d", traces.DayPrefix(day), part)}}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *gathering) readNamed(lines []statement.Line) error {
	missing := map[string]bool{}
	for _, line := range lines {
		if isDigits(line.Reference, 12, 12) { // as all of the grid's are
			missing[line.Reference] = true
		}
	}
	for _, item := range g.items {
		delete(missing, item.Reference)
	}
	for some := range slices.Chunk(slices.Sorted(maps.Keys(missing)), maxReferences) {
		if err := g.read(url.Values{"reference": {strings.Join(some, ",")}}); err != nil {
			return err
		}
	}
	return nil
}

func (g *gathering) read(query url.Values) error {
	if g.acquirer != "" {
		query.Set("acquirer", g.acquirer)
	}
	_, err := eachPayment(g.command, g.cli, query, 0, g.add)
	return err
}

func (g *gathering) add(p payment) error {
	if p.ofOldSystem() || g.payments[p.ID] {
		return nil
	}
	g.payments[p.ID], g.acquirers[p.Acquirer] = true, true
	whole := statement.Item{
		ID: p.ID, Reference: p.Reference, Status: p.Status, Amount: p.Amount, Currency: p.Currency,
		Moved: p.Status == confirmed && !p.manual(), Open: p.onTheClock() || p.Status == reversing, InDay: g.inDay(p.CreatedAt),
	}
	if p.Status == confirmed && p.manual() { // its own reference can show only the release
		whole.Amount = p.Reversal.Amount
	}
	g.items = append(g.items, whole)
	for _, k := range kinds {
		for _, f := range *k.of(&p) {
			g.items = append(g.items, statement.Item{
				ID: p.ID, Reference: f.Reference, Status: f.Status, Amount: f.Amount, Currency: p.Currency,
				Capture: k == captures, Refund: k == refunds, Moved: f.Status == k.done, Open: f.open(), InDay: g.inDay(f.CreatedAt),
			})
		}
	}
	return nil
}
