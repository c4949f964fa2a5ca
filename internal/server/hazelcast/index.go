package hazelcast

import (
	"cmp"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

const indexSorted = 0

// How far clients can bring the definitions, which every shard keeps and each edit sends whole.
const (
	maxIndexes        = 32 // of one map
	maxClusterIndexes = 4096
	maxIndexText      = 256 // bytes of one index's fields, with the commas between them
)

// addIndex takes the write role, since programs call it as they start, and an index changes no answer.
// It is logged and audited as an admin's change is, unless the map has the index already.
func (c *call) addIndex() error {
	var index config.Index
	c.in.Begin()
	if c.in.Fixed(); c.in.Int() == indexSorted {
		index.Type = "sorted"
	}
	c.in.Text() // its name
	size := -1
	for range c.in.List() {
		field := c.in.Text()
		index.Fields = append(index.Fields, field)
		if size += 1 + len(field); size > maxIndexText {
			return c.logIndex(index, api.ErrTooLarge.With("addIndex: the fields of an index may have %d bytes in all", maxIndexText))
		}
	}
	if known, err := c.Definitions.Catalog(); cmp.Or(err, c.in.Err(), c.allow(auth.Write)) == nil && hasIndex(known.Maps[c.mapName], index) {
		return nil
	}
	var added bool
	err := c.audited("index.add", func() error {
		return c.Definitions.Edit(c.ctx, func(edited *catalog.Catalog) (err error) {
			added, err = addIndex(edited, c.mapName, index)
			return err
		})
	})
	if err == nil && !added {
		return nil
	}
	return repeatable(c.logIndex(index, err))
}

func (c *call) logIndex(index config.Index, err error) error {
	result := "added"
	if err != nil {
		result = err.Error()
	}
	shortened := func(text string) string { return text[:min(len(text), maxIndexText)] }
	c.Logger.Info("admin change", "token", c.caller.Name, "from", c.conn.RemoteAddr().String(), "method", "addIndex",
		"map", shortened(c.mapName), "index", shortened(strings.Join(index.Fields, ",")), "result", shortened(result))
	return err
}

// hasIndex takes no note of the type, since either serves every test.
func hasIndex(m catalog.Map, index config.Index) bool {
	return slices.ContainsFunc(m.Indexes, func(other config.Index) bool { return slices.Equal(other.Fields, index.Fields) })
}

func addIndex(c *catalog.Catalog, mapName string, index config.Index) (added bool, err error) {
	if err := c.UseMap(mapName); err != nil {
		return false, err
	}
	m, total := c.Maps[mapName], 0
	for _, other := range c.Maps {
		total += len(other.Indexes)
	}
	switch {
	case hasIndex(m, index):
		return false, nil
	case m.Owner != "":
		return false, api.ErrForbidden.With("%s belongs to plugin %s, which chooses its indexes", mapName, m.Owner)
	case len(m.Indexes) >= maxIndexes:
		return false, api.ErrTooLarge.With("map %s has %d indexes, and addIndex stops there; an admin can add more in grid.yaml", mapName, len(m.Indexes))
	case total >= maxClusterIndexes:
		return false, api.ErrTooLarge.With("the cluster has %d indexes, and addIndex stops there; an admin can add more in grid.yaml", total)
	}
	c.BeforeTuning(mapName)
	m = c.Maps[mapName]
	m.Indexes = append(m.Indexes, index)
	if err := (&config.Definitions{Maps: map[string]config.Map{mapName: m.Map}}).Validate(); err != nil {
		return false, api.ErrInvalid.With("%v", err)
	}
	c.Maps[mapName] = m
	return true, nil
}
