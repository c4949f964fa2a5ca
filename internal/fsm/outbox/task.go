package outbox

import (
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// NewTask returns the item that an Enqueue op adds.
func NewTask(op *command.Op, id uint64, now int64, trace string) *Item {
	entry := table.NewEntry(op.Key, op.Value, table.Extra{Trace: trace})
	item := &Item{ID: id, Type: api.Task, Entry: entry, Priority: op.Priority, Created: now, Due: now}
	switch op.TTLMode {
	case command.TTLAfter:
		item.Due += op.TTL
	case command.TTLAt:
		item.Due = max(now, op.TTL)
	default:
	}
	return item
}
