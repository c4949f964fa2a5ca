package hazelcast

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/kv/predicate"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

// errEnough ends a walk over entries early, and is no failure.
var errEnough = errors.New("enough")

// A selection is the entries that pass a filter. The shards find them, over their indexes. Where they
// would decide a test otherwise than Java, they find the candidates, and each comes here to be tested.
type selection struct {
	*call
	filter *filter // nil for all
	where  string  // for the shards
	local  bool    // what the shards find must be looked at here
}

func (c *call) everything() selection { return selection{call: c} }

// selection reads the predicate, if the method has one. fields are what else the query looks at.
func (c *call) selection(filtered bool, fields ...string) (_ selection, err error) {
	var by *filter
	if filtered {
		if by, err = c.newFilter(c.in.Bytes()); err != nil {
			return selection{}, err
		}
	}
	return c.selectionBy(by, fields...)
}

func (c *call) selectionBy(by *filter, fields ...string) (selection, error) {
	selected := selection{call: c, filter: by}
	var reach predicate.Reach
	if by != nil {
		reach = by.reach
	}
	for _, field := range fields {
		if field == "" {
			continue
		}
		path, err := predicate.ParsePath(field)
		if err != nil {
			return selected, queryError(err)
		}
		reach = reach.With(path.Reach())
	}
	if err := c.allow(auth.Read); err != nil || reach == (predicate.Reach{}) {
		return selected, err
	}
	known, err := c.meta.current(c.ctx)
	if err != nil {
		return selected, err
	}
	ambiguous, cast := known.marked(markAmbiguous, c.mapName), known.marked(markCast, c.mapName)
	selected.local = ambiguous && (reach.Fields || reach.Whole) || cast && reach.Key || by != nil && by.partitions != nil
	if by != nil && (!ambiguous || !reach.Fields) { // a String's fields fail the query, whatever they hold
		selected.where, err = selected.filter.candidates(doubts{keys: cast, strings: ambiguous, compact: known.hasSchemas, typed: known.typed})
		selected.local = selected.local || selected.where != selected.filter.text
	}
	if err == nil && (reach.Fields || reach.Whole) && known.marked(markOpaque, c.mapName) {
		err = selected.checkOpaque(reach)
	}
	return selected, err
}

// checkOpaque fails if the map holds a value that the query cannot see into. Passing over it would make a
// count too low. A Date or an Instant can be seen, but only here and not by the shards.
func (s *selection) checkOpaque(reach predicate.Reach) error {
	query := api.Query{Kind: api.QueryEntries, Map: s.mapName, Where: "this LIKE '" + serial.OpaquePrefix + "%'"}
	return api.Pages(s.ctx, s.backend, query, func(page []api.Entry) error {
		for _, entry := range page {
			if value := valueOf(&entry); !value.Opaque() {
				continue
			} else if reach.Fields || !value.Data().IsMoment() {
				return fmt.Errorf("%w: key %q of map %s holds %s, which only the client can read. To query its fields, %s",
					errQuery, entry.Key, s.mapName, value.Data().Class(), serial.SwitchToCompact)
			}
			s.local, s.where = true, ""
		}
		return nil
	})
}

func (s selection) pages(kind api.QueryKind, size int, visit func([]api.Entry) error) error {
	if s.local {
		kind = api.QueryEntries
	}
	err := api.Pages(s.ctx, s.backend, api.Query{Kind: kind, Map: s.mapName, Where: s.where, Limit: size}, func(page []api.Entry) (err error) {
		if s.local && s.filter != nil {
			page = slices.DeleteFunc(page, func(entry api.Entry) bool {
				matches, cause := s.filter.matches(&entry, s.schema)
				err = cmp.Or(err, entryError(&entry, cause))
				return !matches
			})
		}
		if err != nil {
			return err
		}
		return visit(page)
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (s selection) each(kind api.QueryKind, visit func(*api.Entry) error) error {
	return s.pages(kind, api.MaxPage, func(page []api.Entry) (err error) {
		for i := 0; i < len(page) && err == nil; i++ {
			err = visit(&page[i])
		}
		return err
	})
}
