package audit

import (
	"encoding/json"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A row is a record on its way to the map.
type row struct {
	api.AuditRecord
	Key  string        `json:"key"`
	Keep time.Duration `json:"keep"` // as when the action began, so a reload that shortens it is itself kept longer
	Open bool          `json:"open,omitempty"`
}

// op counts the deadline on the shard's time, which no single wrong clock moves.
func (r *row) op() command.Op {
	value, _ := json.Marshal(struct { // plain data always encodes
		Order int64 `json:"t"` // catalog.AuditOrder
		api.AuditRecord
	}{r.At.UnixMicro(), r.AuditRecord})
	op := command.Op{Kind: command.Put, Target: api.AuditMap, Key: r.Key, Value: value, TTLMode: command.TTLAfter, TTL: int64(r.Keep)}
	if r.Open {
		op.Tag = api.AuditOpen
	}
	return op
}

// keyBeside returns a key on the target's slot, so that a payment's record needs no shard but the
// payment's. It has nothing of the target's text, which may be a card number.
func keyBeside(target, id string) string { return command.TagOf(command.Slot(target)) + id }
