package hazelcast

import (
	"cmp"
	"errors"

	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

// sendSchema answers with the members that have the schema. Every node reads it from the grid, so that is
// all of them, and also the dead ones that the client may still list.
func (c *call) sendSchema() error {
	c.out.Fixed()
	for _, node := range c.Cluster.Members() {
		c.out.UUID(uuidOf(node.ID))
	}
	return c.takeSchema()
}

func (c *call) sendAllSchemas() (err error) {
	for range c.in.List() {
		if err = c.takeSchema(); err != nil {
			break
		}
	}
	return err
}

func (c *call) takeSchema() error {
	c.in.Begin()
	name := c.in.Text()
	var fields []serial.Field
	for range c.in.List() {
		c.in.Begin()
		c.in.Fixed()
		fields = append(fields, serial.Field{Kind: c.in.Int(), Name: c.in.Text()})
		c.in.End()
	}
	c.in.End()
	schema, err := serial.NewSchema(name, fields)
	// A reader sends the schema of a key that it looks up. It stores nothing that would need it.
	if err = cmp.Or(c.in.Err(), err); err != nil || c.caller.Latest().Role < auth.Write {
		return err
	}
	return c.meta.addSchema(c.ctx, schema)
}

func (c *call) fetchSchema() error {
	schema, err := c.schema(c.in.Long())
	if errors.Is(err, errNoSchema) {
		c.out.Bytes(nil)
		return nil
	} else if err != nil {
		return err
	}
	c.out.Begin().Text(schema.Name).Begin()
	for _, field := range schema.Fields {
		c.out.Begin().Fixed().Int(field.Kind).Text(field.Name).End()
	}
	c.out.End().End()
	return nil
}
