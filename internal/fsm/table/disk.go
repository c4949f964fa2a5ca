package table

import (
	"encoding/binary"
	"iter"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

// A Space is one sorted set of rows on a node's disk. The key of every row ends in the command.Order of its
// entry, which tells its slot: the two halves of a split share their spaces, and copy nothing.
type Space uint64

// RowSlot returns the slot of a row's key.
func RowSlot[K string | []byte](key K) int { return command.SlotAt(orderOf(string(key[len(key)-8:]))) }

func orderKey(order uint64) string { return string(binary.BigEndian.AppendUint64(nil, order)) }

// pastOrders follows the key of every order.
const pastOrders = "\xff\xff\xff\xff\xff\xff\xff\xff\xff"

// Rows read a disk. They panic with a DiskError where it fails, so that no caller can go on without the row.
type Rows interface {
	// Get returns a value that the caller may keep, or nil.
	Get(space Space, key string) []byte
	// Range yields the rows from one key up to another, or from the other down. A value is good until the next.
	Range(space Space, from, to string, backward bool) iter.Seq2[string, []byte]
}

// A Disk holds the entries that tables have moved out of memory. Its own Rows are the latest.
type Disk interface {
	Rows
	// Pin returns rows that no later write changes.
	Pin() Rows
	// NewSpace returns an unused space. One that is apart shares no file with the others, and a crash may
	// leave its writes without theirs.
	NewSpace(apart bool) Space
	// Damaged stops the node, and panics with a DiskError.
	Damaged(error)
}

// A Writer changes a disk. Its Get sees what it has written.
type Writer interface {
	Rows
	Set(space Space, key string, value []byte)
	Delete(space Space, key string)
	// Boundary ends some writes that a crash must leave all or none of.
	Boundary()
}

// A DiskError says that the disk has failed or is closed. The node is stopping by then.
type DiskError struct{ error }

func (e DiskError) Unwrap() error { return e.error }

// Fail panics with a DiskError.
func Fail(err error) { panic(DiskError{err}) }

// Catch is deferred to turn a DiskError into a result.
func Catch(err *error) {
	if cause := recover(); cause != nil {
		failure, ok := cause.(DiskError)
		if !ok {
			panic(cause)
		}
		*err = failure
	}
}
