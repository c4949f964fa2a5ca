package hazelcast

import (
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

// A project is IMap.project, with or without a predicate.
type project struct{ filtered bool }

func (p project) run(c *call) error {
	projection, err := serial.NewProjection(c.in.Bytes())
	if err != nil {
		return err
	}
	selected, err := c.selection(p.filtered, projection.Fields...)
	if err != nil {
		return err
	}
	return selected.answer(api.QueryEntries, func(entry *api.Entry) error {
		object, err := projection.Apply(entry.Key, valueOf(entry), c.schema)
		c.out.Bytes(object)
		return entryError(entry, err)
	})
}
