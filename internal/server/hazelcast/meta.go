package hazelcast

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

const (
	metaMap      = "hazelcast.meta"
	schemaPrefix = "schema/"

	maxSchemas    = 10_000
	maxSchemaSize = 64 << 10
)

var errNoSchema = errors.New("the cluster has no Compact schema")

// A mark says that a map has once held something, and so spares every other map the search for it.
// It is written before the thing itself. The values are stored.
type mark string

const (
	markOpaque    mark = "opaque/"    // a value that only Java can read
	markAmbiguous mark = "ambiguous/" // a string that reads as JSON
	markCast      mark = "cast/"      // a key that is not a string
	markLocked    mark = "locked/"    // a lock that is renewed
)

// meta is this protocol's cluster state: Compact schemas and marks. They are entries of a map that only
// this package writes, so they last as the data does. None changes or goes, so a node keeps what it has seen.
type meta struct {
	backend     api.Backend
	definitions Definitions
	schemas     sync.Map // by ID
	marks       sync.Map // of keys
	surveyed    atomic.Pointer[survey]
}

// declare makes a map this package's own. No pattern in grid.yaml then gives it a TTL, a cap or a listener.
func (m *meta) declare(ctx context.Context, name string) error {
	if c, err := m.definitions.Catalog(); err != nil || c.Maps[name].Owner == Name {
		return err
	}
	definition := config.Map{Bookkeeping: name == metaMap}
	return repeatable(m.definitions.Edit(ctx, func(c *catalog.Catalog) error { return c.DeclareMap(Name, name, definition) }))
}

func (m *meta) get(ctx context.Context, key string) (*api.Entry, error) {
	if err := m.declare(ctx, metaMap); err != nil && !errors.Is(err, api.ErrStandby) {
		return nil, err
	}
	return m.backend.Get(ctx, metaMap, key)
}

func (m *meta) put(ctx context.Context, key string, value []byte) error {
	_, err := api.One(ctx, m.backend, command.Op{Kind: command.Put, Target: metaMap, Key: key, Value: value}, "")
	return repeatable(err)
}

func (m *meta) mark(ctx context.Context, what mark, mapName string) error {
	key := string(what) + mapName
	if _, known := m.marks.Load(key); known {
		return nil
	}
	if entry, err := m.get(ctx, key); err != nil {
		return err
	} else if entry != nil {
		m.marks.Store(key, true)
		return nil
	}
	// The map comes first, so that the limit on maps bounds the marks.
	if err := m.definitions.Edit(ctx, func(c *catalog.Catalog) error { return c.UseMap(mapName) }); err != nil {
		return repeatable(err)
	}
	return m.put(ctx, key, []byte("true"))
}

func schemaKey(id int64) string { return schemaPrefix + strconv.FormatInt(id, 10) }

func (m *meta) schema(ctx context.Context, id int64) (*serial.Schema, error) {
	if known, ok := m.schemas.Load(id); ok {
		return known.(*serial.Schema), nil
	}
	entry, err := m.get(ctx, schemaKey(id))
	if err != nil {
		return nil, err
	} else if entry == nil {
		return nil, fmt.Errorf("%w with the ID %d: restart the client that wrote the object, so that it sends its schemas", errNoSchema, id)
	}
	var stored serial.Schema
	if err := json.Unmarshal(entry.Value, &stored); err != nil {
		return nil, err
	}
	schema, err := serial.NewSchema(stored.Name, stored.Fields)
	if err == nil {
		m.schemas.Store(id, schema)
	}
	return schema, err
}

func (m *meta) addSchema(ctx context.Context, schema *serial.Schema) error {
	if _, err := m.schema(ctx, schema.ID()); !errors.Is(err, errNoSchema) {
		return err
	}
	text, err := json.Marshal(schema)
	if err != nil {
		return err
	} else if len(text) > maxSchemaSize {
		return api.ErrTooLarge.With("the schema of %.80q passes the limit of 64 KiB", schema.Name)
	}
	stored, err := m.backend.Query(ctx, api.Query{Map: metaMap, Where: "__key LIKE '" + schemaPrefix + "%'"})
	if err != nil {
		return err
	} else if stored.Count >= maxSchemas {
		return api.ErrTooLarge.With("the schema of %.80q would pass the limit of 10,000 Compact schemas", schema.Name)
	}
	return m.put(ctx, schemaKey(schema.ID()), text)
}
