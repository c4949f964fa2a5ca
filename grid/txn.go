package grid

import (
	"cmp"
	"context"
	"fmt"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A Txn is a list of steps that apply in order, all or nothing. They must share a slot: the same
// key in several maps, or keys with the same part in {braces}. A Txn is not safe for concurrent use.
type Txn struct {
	backend api.Backend
	ops     []command.Op
	err     error
	result  command.Result
	// misplacedKey is the fault of a step that was given an IdempotencyKey, unless Commit has one.
	misplacedKey error
	// scratch takes the options of one call after another, since each write that they see escapes.
	scratch write
}

// usualSteps is the room that a transaction starts with.
const usualSteps = 4

// A TxnError says which step refused the transaction.
type TxnError struct {
	Step int // from 0, in the order they were added
	Err  error
}

func (e *TxnError) Error() string { return fmt.Sprintf("step %d: %v", e.Step, e.Err) }
func (e *TxnError) Unwrap() error { return e.Err }

// SameSlot reports whether two keys can be in one transaction, in maps that are spread over the slots.
func SameSlot(a, b string) bool { return command.Slot(a) == command.Slot(b) }

// Txn starts an empty transaction. Add steps through Map.In.
func (g *Grid) Txn() *Txn { return &Txn{backend: g.backend} }

// Commit applies the steps. If one is refused, the error is a *TxnError. Of the options, only
// IdempotencyKey counts here.
func (t *Txn) Commit(ctx context.Context, options ...Option) error {
	if t.err != nil {
		return t.err
	}
	key := t.scratch.set(command.Op{}, options).idempotencyKey
	if key == "" && t.misplacedKey != nil {
		return t.misplacedKey
	}
	result, err := api.All(ctx, t.backend, t.ops, key)
	if err != nil && len(result) > 0 {
		return &TxnError{Step: len(result) - 1, Err: err}
	}
	t.result = result
	return err
}

// Len returns the number of steps so far.
func (t *Txn) Len() int { return len(t.ops) }

// Version returns, after a successful Commit, the version that a step left its entry with.
func (t *Txn) Version(step int) uint64 { return t.result[step].Version }

func (t *Txn) add(op command.Op, options []Option, err error) {
	if err != nil {
		t.err = cmp.Or[error](t.err, &TxnError{Step: len(t.ops), Err: err})
	}
	w := t.scratch.set(op, options)
	if w.idempotencyKey != "" {
		t.misplacedKey = &TxnError{Step: len(t.ops), Err: api.ErrInvalid.With("IdempotencyKey: give it to Commit, not to a step")}
	}
	if t.ops == nil {
		t.ops = make([]command.Op, 0, usualSteps)
	}
	t.ops = append(t.ops, w.op)
}

// A MapTxn adds steps on one map to a transaction.
type MapTxn[K Key, V any] struct {
	m   *Map[K, V]
	txn *Txn
}

// In returns the map as a part of txn.
func (m *Map[K, V]) In(txn *Txn) MapTxn[K, V] { return MapTxn[K, V]{m, txn} }

// Check adds a step that only tests a condition: IfAbsent, IfPresent or IfVersion.
func (t MapTxn[K, V]) Check(key K, condition Option) {
	t.txn.add(t.m.op(command.Check, key), []Option{condition}, nil)
}

// Put adds a step that stores a value.
func (t MapTxn[K, V]) Put(key K, value V, options ...Option) {
	op, err := t.m.putOp(key, value)
	t.txn.add(op, options, err)
}

// Remove adds a step that removes an entry. Give IfPresent to make the transaction depend on it.
func (t MapTxn[K, V]) Remove(key K, options ...Option) {
	t.txn.add(t.m.op(command.Remove, key), options, nil)
}

// Increment adds a step that adds delta to an integer.
func (t MapTxn[K, V]) Increment(key K, delta int64, options ...Option) {
	op := t.m.op(command.Increment, key)
	op.Delta, op.TTLMode = delta, command.TTLKeep
	t.txn.add(op, options, nil)
}
