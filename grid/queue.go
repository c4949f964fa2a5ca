package grid

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Queue holds durable tasks, each of which runs at least once. Its settings are in grid.yaml or
// in a plugin's DeclareQueue; one that has neither exists on first use, with defaults. It is safe
// for concurrent use.
type Queue[T any] struct {
	grid *Grid
	name string
}

// NewQueue returns the queue of that name. Values are stored as a Map's are.
func NewQueue[T any](g *Grid, name string) *Queue[T] { return &Queue[T]{g, name} }

// Name returns the queue's name.
func (q *Queue[T]) Name() string { return q.name }

// Priority says which of a queue's waiting tasks start first.
type Priority string

// The priorities. The zero Priority means Normal.
const (
	High   Priority = "high"
	Normal Priority = "normal"
	Low    Priority = "low"
)

// A Task is work to be queued.
type Task[T any] struct {
	// Tasks that share a Key run one at a time, in the order they were added, whatever their
	// priorities, delays and retries. Tasks without one have no order.
	Key      string
	Value    T
	Priority Priority
	Delay    time.Duration // before it may start
}

// Enqueue adds a task, and returns its ID once it is durable. Of the options, only IdempotencyKey
// counts here.
func (q *Queue[T]) Enqueue(ctx context.Context, task Task[T], options ...Option) (string, error) {
	op, err := q.op(&task)
	if err != nil {
		return "", err
	}
	result, err := api.One(ctx, q.grid.backend, op, newWrite(op, options).idempotencyKey)
	if err != nil {
		return "", err
	}
	return api.FormatID(result.Version), nil
}

// EnqueueMany adds any number of tasks, in order, and returns their IDs once they are durable. If
// one is not valid, it adds none. After any other error some may have been added: those have their
// IDs, and the rest an empty one. Under ErrUnknown, some of the rest may have been added too.
func (q *Queue[T]) EnqueueMany(ctx context.Context, tasks []Task[T]) ([]string, error) {
	ids, ops := make([]string, len(tasks)), make([]command.Op, len(tasks))
	for i := range tasks {
		var err error
		if ops[i], err = q.op(&tasks[i]); err != nil {
			return ids, fmt.Errorf("task %d: %w", i, err)
		}
	}
	added, err := api.EnqueueAll(ctx, q.grid.backend, ops, "")
	for i, id := range added {
		if id != 0 {
			ids[i] = api.FormatID(id)
		}
	}
	if err != nil {
		return ids, fmt.Errorf("task %d: %w", slices.Index(added, 0), err)
	}
	return ids, nil
}

func (q *Queue[T]) op(task *Task[T]) (command.Op, error) {
	value, err := encodeValue(task.Value)
	if err != nil {
		return command.Op{}, err
	}
	return api.TaskOp(q.name, task.Key, value, string(task.Priority), task.Delay)
}

// A QueueTxn adds tasks of one queue to a transaction.
type QueueTxn[T any] struct {
	q   *Queue[T]
	txn *Txn
}

// In returns the queue as a part of txn.
func (q *Queue[T]) In(txn *Txn) QueueTxn[T] { return QueueTxn[T]{q, txn} }

// Enqueue adds a step that queues a task. Its key, if it has one, must share the transaction's slot.
func (t QueueTxn[T]) Enqueue(task Task[T]) {
	op, err := t.q.op(&task)
	t.txn.add(op, nil, err)
}

// CheckRoom adds a step that queues nothing, and fails with ErrFull if a new task of that key would. It
// lets a transaction refuse work whose later steps must queue past the bound. It needs cluster format 2.
func (t QueueTxn[T]) CheckRoom(key string) {
	op, err := api.TaskOp(t.q.name, key, nil, "", 0)
	op.Tag = api.AsRoomCheck
	t.txn.add(op, nil, err)
}
