package api

import (
	"context"
	"strings"
)

// AsRoomCheck is the tag of an Enqueue that adds nothing, and is refused if its task would be as a new
// one. It needs cluster format 2.
const AsRoomCheck = "room"

// GroupOf returns the group of a task's key, "{order}group", on a queue that has groups.
func GroupOf(key string) string { return key[strings.IndexByte(key, '}')+1:] }

// Groups is what an operator sees and changes of a queue's groups.
type Groups interface {
	// Groups lists those that have tasks, the failing ones first.
	Groups(ctx context.Context, queue string) ([]GroupStats, error)
	// RetryGroup makes a group's failed tasks due now, dead letters too, and returns how many.
	RetryGroup(ctx context.Context, queue, group string) (int, error)
	// DropGroup forgets all of a group's tasks, and returns how many.
	DropGroup(ctx context.Context, queue, group string) (int, error)
}

// GroupStats describes one group's backlog.
type GroupStats struct {
	Group         string  `json:"group"`
	Pending       int64   `json:"pending"`
	Dead          int64   `json:"dead"`
	OldestSeconds float64 `json:"oldest_seconds"`
	Error         string  `json:"error,omitempty" doc:"The latest failure of any of its tasks"`
}
