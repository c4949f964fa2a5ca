package cardpay

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/oldtable"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const (
	maxListedRows  = 2_000_000
	maxDifferences = 10_000
)

// A comparison says where the grid and the old system's table disagree.
type comparison struct {
	Compared   int `json:"compared"`
	OpenInGrid int `json:"open_in_grid"`       // payments with a row that have not finished
	OpenInOld  int `json:"open_only_in_table"` // the old system's own, which only it can reverse
	// Behind counts the records that have yet to follow their rows, as each does by its deadline.
	Behind      int            `json:"behind"`
	Differences []disagreement `json:"differences"` // at most maxDifferences
}

type disagreement struct {
	ID    string `json:"id"`
	Grid  string `json:"grid"`
	Table string `json:"table"`
}

func (s *service) compareWithTable(r *http.Request) (comparison, error) {
	if s.host.Standby() {
		return comparison{}, grid.ErrStandby
	}
	ctx, result := r.Context(), comparison{Differences: []disagreement{}}
	rows, err := s.migration.table.List(ctx, maxListedRows)
	if err != nil {
		return result, problem.Unavailable("%v", err)
	}
	for found, err := range s.toCompare(ctx, slices.Collect(maps.Keys(rows))) {
		if err != nil {
			return result, err
		}
		state, p := rows[found.ID], &found.payment
		delete(rows, p.ID)
		result.Compared++
		if !agree(p, state) && len(result.Differences) < maxDifferences {
			// The list is older than the record, and the row may have moved in between.
			if state, err = s.migration.table.State(ctx, p.ID); err != nil {
				return result, problem.Unavailable("%v", err)
			}
		}
		open := p.undecided() || p.Status == reversing
		if open {
			result.OpenInGrid++
		}
		switch {
		case agree(p, state):
		case p.undecided() && p.Attention != rowStuck, open && state == oldtable.Reversed:
			result.Behind++
		case len(result.Differences) < maxDifferences:
			result.Differences = append(result.Differences, disagreement{p.ID, p.Status, cmp.Or(string(state), "absent")})
		}
	}
	for _, state := range rows {
		if state != oldtable.Confirmed && state != oldtable.Reversed {
			result.OpenInOld++
		}
	}
	slices.SortFunc(result.Differences, func(a, b disagreement) int { return cmp.Compare(a.ID, b.ID) })
	return result, nil
}

// toCompare yields the payments of the table that are open or marked, or have one of these IDs.
// Any other has finished and has no row, which always agrees, so the history is not read.
func (s *service) toCompare(ctx context.Context, ids []string) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		open := grid.Where("status IN ?", []string{authorizing, authorized, reversing})
		for _, l := range []listing{{filters: []grid.Predicate{open}, indexed: true}, {filters: []grid.Predicate{isMarked}, marked: true}} {
			l.ordered = s.host.Format() >= 2
			for more := true; more; more = l.cursor != "" {
				entries, next, err := s.search(ctx, &l, l.cursor, maxPage)
				if l.cursor = next; err != nil {
					yield(record{}, err)
					return
				}
				for _, entry := range entries {
					ids = append(ids, entry.Key)
				}
			}
		}
		ids = slices.DeleteFunc(ids, func(id string) bool { return checkIDAndAmount(id, 1) != nil }) // the old system's own
		slices.Sort(ids)
		for some := range slices.Chunk(slices.Compact(ids), maxPage) {
			records, err := s.payments.GetMany(ctx, some...)
			if err != nil {
				yield(record{}, err)
				return
			}
			for _, r := range records {
				if r.InTable && !yield(r, nil) {
					return
				}
			}
		}
	}
}

func agree(p *payment, state oldtable.State) bool {
	switch {
	case p.Attention == rowAbsent, p.Attention == rowStuck:
		return false // nobody knows whether it holds money, or nobody is reversing it
	case p.undecided():
		return state == oldtable.Pending
	case p.Status == reversing:
		return state == oldtable.Pending || state == oldtable.Claimed || state == oldtable.Reversing
	case p.Status == confirmed:
		return state == oldtable.Confirmed || state == oldtable.Absent
	default:
		return state == oldtable.Reversed || state == oldtable.Absent
	}
}

func differencesCommand(cli plugin.CLI) *cobra.Command {
	return &cobra.Command{
		Use: "differences", Short: "List where the grid and the old system's table disagree", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var c comparison
			if err := callMigration(command, cli, http.MethodGet, "/differences", nil, &c); err != nil {
				return err
			}
			table := [][]string{
				{"compared", fmt.Sprint(c.Compared)},
				{"open in the grid", fmt.Sprint(c.OpenInGrid)},
				{"open only in the table", fmt.Sprint(c.OpenInOld)},
				{"about to follow their rows", fmt.Sprint(c.Behind)},
				{"differences", fmt.Sprint(len(c.Differences))},
			}
			if len(c.Differences) > 0 {
				table = append(table, nil, []string{"ID", "GRID", "TABLE"})
			}
			for _, d := range c.Differences {
				table = append(table, []string{d.ID, d.Grid, d.Table})
			}
			if err := cli.Print(c, table); err != nil || len(c.Differences) == 0 {
				return err
			}
			return fmt.Errorf("the two sides disagree; look at a payment with 'paygrid payment show %s', and in the acquirer's statement", c.Differences[0].ID)
		},
	}
}
