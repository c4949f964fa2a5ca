package catalog

import (
	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// AuditOrder is the field by which audit records are in order: their time, in Unix microseconds.
const AuditOrder = "t"

// auditMap is part of the format. It is in no stored catalog, so no edit, list or restore of the
// definitions can reach it, and its first record needs no meta group.
var auditMap = Map{Map: config.Map{Storage: "disk", Indexes: []config.Index{
	newestFirst(), newestFirst("token"), newestFirst("target"), newestFirst("action"), newestFirst("outcome"),
}}}

func newestFirst(fields ...string) config.Index {
	return config.Index{Fields: append(fields, AuditOrder), Type: "sorted"}
}

// Stored returns the definition by which a shard keeps a map, which may be the audit trail. Whatever
// takes the name from a caller looks in Maps.
func (c *Catalog) Stored(name string) (_ Map, known bool) {
	if name == api.AuditMap {
		return auditMap, c.Format >= format.V2
	}
	m, known := c.Maps[name]
	return m, known
}
