package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/paygrid/paygrid/internal/base/pan"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

// An Error is an outcome that callers act on. Two are the same, for errors.Is, if their codes are.
type Error struct {
	Status  int         `json:"status"` // in HTTP
	Code    string      `json:"code"`
	Message string      `json:"detail"`
	Limit   *LimitError `json:"limit,omitempty"`
}

// The kinds of Error. Their codes are public and never change.
var (
	ErrInvalid         = &Error{Status: http.StatusBadRequest, Code: "invalid", Message: "bad input"}
	ErrUnauthenticated = &Error{Status: http.StatusUnauthorized, Code: "unauthenticated", Message: "a valid token is needed"}
	ErrForbidden       = &Error{Status: http.StatusForbidden, Code: "forbidden", Message: "not allowed"}
	ErrNotFound        = &Error{Status: http.StatusNotFound, Code: "not_found", Message: "not found"}
	ErrConflict        = &Error{Status: http.StatusConflict, Code: "conflict", Message: "in conflict with the current state"}
	ErrCondition       = &Error{Status: http.StatusPreconditionFailed, Code: "condition_failed", Message: "condition failed"}
	ErrTooLarge        = &Error{Status: http.StatusRequestEntityTooLarge, Code: "too_large", Message: "too large"}
	ErrKeyReused       = &Error{Status: http.StatusUnprocessableEntity, Code: "idempotency_key_reused", Message: "the idempotency key was first used for another request"}
	ErrLimit           = &Error{Status: http.StatusTooManyRequests, Code: "limit", Message: "over a limit"}
	ErrShare           = &Error{Status: http.StatusTooManyRequests, Code: "rate_limited", Message: "past the token's share; nothing was applied"}
	ErrInternal        = &Error{Status: http.StatusInternalServerError, Code: "internal", Message: "internal error"}
	ErrUnavailable     = &Error{Status: http.StatusServiceUnavailable, Code: "unavailable", Message: "unavailable; nothing was applied"}
	ErrUnknown         = &Error{Status: http.StatusGatewayTimeout, Code: "outcome_unknown", Message: "outcome unknown"}
	ErrFull            = &Error{Status: http.StatusInsufficientStorage, Code: "full", Message: "full"}
	ErrStandby         = &Error{Status: http.StatusServiceUnavailable, Code: "standby", Message: "this cluster is a standby and only serves reads: use the primary, or see paygrid cluster promote; nothing was applied"}
)

func (e *Error) Error() string { return e.Message }

// Is reports whether target has the same code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code
}

// Unwrap exposes the limit that refused, if one did.
func (e *Error) Unwrap() error {
	if e.Limit == nil {
		return nil
	}
	return e.Limit
}

// With returns an error of the same kind with its own message. It masks card numbers before the
// format can cut one short, after which it would not be known for one.
func (e *Error) With(format string, args ...any) *Error {
	args = slices.Clone(args)
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = pan.Mask(text)
		}
	}
	return &Error{Status: e.Status, Code: e.Code, Message: fmt.Sprintf(format, args...)}
}

// Classify returns err's kind with err's whole message, fit to leave the process: what could be a
// card number is masked. An error of no kind is ErrInternal.
func Classify(err error) *Error {
	kind, _ := errors.AsType[*Error](err)
	classified := *cmp.Or(kind, ErrInternal)
	classified.Message = pan.Mask(err.Error())
	return &classified
}

// EncodeError returns err in a form that keeps its kind across a connection.
func EncodeError(err error) []byte {
	data, _ := json.Marshal(Classify(err)) // strings and numbers always encode
	return data
}

// DecodeError reads what EncodeError wrote, or a problem+json body.
func DecodeError(data []byte) *Error {
	decoded := new(Error)
	if err := json.Unmarshal(data, decoded); err != nil || decoded.Code == "" {
		return ErrInternal.With("unreadable error %.200q", data)
	}
	return decoded
}

// A LimitError names the limit that refused a write.
type LimitError struct {
	Map   string `json:"map"`
	Name  string `json:"name"`            // the limit's name, which by default is its field
	Value string `json:"value,omitempty"` // the field's value in the refused entry, or its key's hash tag
	Max   int    `json:"max"`
	Sum   string `json:"sum,omitempty"` // the field whose sum Max bounds; empty if it bounds the entries
}

func (e *LimitError) Error() string {
	state, bound := "is reached", fmt.Sprintf("at most %d entries", e.Max)
	if e.Sum != "" {
		state, bound = "would be passed", fmt.Sprintf("the sum of %s is at most %d", e.Sum, e.Max)
	}
	if e.Value != "" {
		state += fmt.Sprintf(" for %q", e.Value)
	}
	return fmt.Sprintf("limit %s of map %s %s: %s", e.Name, e.Map, state, bound)
}

// A PartialError says which ops of an Independent request did not get an answer.
type PartialError struct {
	Ops []int // indexes into the request
	Err error // ErrUnknown if any of them may have applied
}

func (e *PartialError) Error() string {
	return fmt.Sprintf("%d operations got no answer: %v", len(e.Ops), e.Err)
}

func (e *PartialError) Unwrap() error { return e.Err }

// OpError returns the error for an op's status, or nil for OK.
func OpError(op *command.Op, result *command.OpResult) error {
	switch result.Status {
	case command.OK:
		return nil
	case command.ConditionFailed:
		return ErrCondition.With("condition failed on key %q of map %s", op.Key, op.Target)
	case command.OverLimit:
		limit := &LimitError{Map: op.Target, Name: result.Refusal.Name, Value: result.Refusal.Value, Max: result.Refusal.Max, Sum: result.Tag}
		err := ErrLimit.With("%v", limit)
		err.Limit = limit
		return err
	case command.Full:
		if result.Refusal.Name == "" {
			return ErrFull.With("a node is past its memory budget or short of disk, as paygrid node list shows: remove data, add nodes, raise node.memory_budget or enlarge the volume")
		}
		if result.Refusal.Value != "" {
			return ErrFull.With("%s is at its bound of %d items for %q, of which each shard has an equal part: paygrid queue groups %[1]s shows why they wait",
				result.Refusal.Name, result.Refusal.Max, result.Refusal.Value)
		}
		return ErrFull.With("%s is at its bound of %d items waiting or dead, of which each shard has an equal part: let it drain, clear its dead letters or raise max_pending",
			result.Refusal.Name, result.Refusal.Max)
	case command.NotInteger:
		if result.Refusal != nil {
			return ErrInvalid.With("%s: must be a whole number, 0 or more, because limit %s of map %s sums it", result.Tag, result.Refusal.Name, op.Target)
		}
		return ErrInvalid.With("key %q of map %s does not hold an integer, or the sum passes 64 bits", op.Key, op.Target)
	case command.TooLarge:
		return ErrTooLarge.With("the values to return pass the limit of 16 MiB: ask for fewer keys at once")
	case command.Standby:
		return ErrStandby
	case command.Reused:
		return ErrKeyReused
	default:
		return ErrUnknown.With("outcome unknown: an earlier try may have been applied, and its result is no longer kept")
	}
}
