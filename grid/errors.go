package grid

import (
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// The outcomes that callers act on; test for them with errors.Is. After any of them but
// ErrUnknown, the write changed nothing.
var (
	// ErrUnknown means that the write may or may not have been applied. Repeat it with the same
	// IdempotencyKey, or read, to find out.
	ErrUnknown error = api.ErrUnknown
	// ErrUnavailable means that the shard had no quorum in time.
	ErrUnavailable error = api.ErrUnavailable
	// ErrLimit means that the write would pass a limit; errors.As finds the *LimitError.
	ErrLimit error = api.ErrLimit
	// ErrFull means that a listener or queue is at its bound, or a node past its memory budget or short of disk.
	ErrFull error = api.ErrFull
	// ErrStandby means that the cluster is a standby, which serves only reads. Nothing was applied.
	ErrStandby error = api.ErrStandby
	// ErrCondition means that IfAbsent, IfPresent or IfVersion did not hold, or a lock was lost.
	ErrCondition error = api.ErrCondition
	// ErrInvalid means bad input, which the message names.
	ErrInvalid error = api.ErrInvalid
	// ErrTooLarge means input past a stated limit, which the message names.
	ErrTooLarge error = api.ErrTooLarge
	// ErrForbidden means that the map is another plugin's, or that the token's role is too low.
	ErrForbidden error = api.ErrForbidden
	// ErrUnauthenticated means that the client's token is missing or wrong.
	ErrUnauthenticated error = api.ErrUnauthenticated
	// ErrRateLimited means that the client's token is past its rate or its number of connections.
	ErrRateLimited error = api.ErrShare
	// ErrKeyReused means that the IdempotencyKey was first used for another write.
	ErrKeyReused error = api.ErrKeyReused
)

// A LimitError names the limit that refused a write: its Map, its Name, the Value of its field in
// the refused entry, and its Max.
type LimitError = api.LimitError

// GiveUp is what a handler returns to send its event or task to the dead letters at once.
func GiveUp(err error) error { return &api.GiveUpError{Err: err} }

// RetryAfter is what a handler returns to count a failed attempt and wait at least d for the next.
func RetryAfter(d time.Duration, err error) error { return &api.LaterError{After: d, Err: err} }

// Later is what a handler returns to be called again after d, without counting an attempt.
func Later(d time.Duration) error { return &api.LaterError{After: d} }
