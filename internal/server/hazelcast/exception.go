package hazelcast

import (
	"errors"
	"fmt"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

var (
	errPreamble  = fmt.Errorf("%w: this port speaks Hazelcast's client protocol 2, which clients have used since 4.0", protocol.ErrMalformed)
	errQuery     = errors.New("the query cannot run")
	errResult    = errors.New("the result passes the limit of 64 MiB: narrow the predicate, or use the map's iterator")
	errNotHolder = errors.New("the current thread does not hold the lock, or its lease has run out")
)

// An exceptionKind is what a client throws for an error. Clients go by the code.
type exceptionKind struct {
	cause error
	code  int32
	class string
}

// The first that matches is thrown. Clients repeat a call only after RetryableHazelcastException,
// so that stands for what was not applied.
var exceptionKinds = []exceptionKind{
	{api.ErrUnknown, 80, "com.hazelcast.core.IndeterminateOperationStateException"},
	{api.ErrUnavailable, 46, "com.hazelcast.spi.exception.RetryableHazelcastException"},
	{errCommit, 56, "com.hazelcast.transaction.TransactionException"},
	{errNotActive, 57, "com.hazelcast.transaction.TransactionNotActiveException"},
	{api.ErrLimit, 43, "com.hazelcast.map.ReachedMaxSizeException"},
	{api.ErrFull, 20, "com.hazelcast.core.HazelcastOverloadException"},
	{api.ErrShare, 46, "com.hazelcast.spi.exception.RetryableHazelcastException"},
	{api.ErrUnauthenticated, 64, "java.security.AccessControlException"},
	{api.ErrForbidden, 64, "java.security.AccessControlException"},
	{serial.ErrUnsupported, 61, "java.lang.UnsupportedOperationException"},
	{serial.ErrCorrupt, 21, "com.hazelcast.nio.serialization.HazelcastSerializationException"},
	{errNoSchema, 21, "com.hazelcast.nio.serialization.HazelcastSerializationException"},
	{errQuery, 40, "com.hazelcast.query.QueryException"},
	{errResult, 41, "com.hazelcast.map.QueryResultSizeExceededException"},
	{errNotHolder, 26, "java.lang.IllegalMonitorStateException"},
	{api.ErrInvalid, 23, "java.lang.IllegalArgumentException"},
	{api.ErrTooLarge, 23, "java.lang.IllegalArgumentException"},
}

func exception(id int64, err error) []byte {
	thrown := exceptionKind{code: 18, class: "com.hazelcast.core.HazelcastException"}
	for _, kind := range exceptionKinds {
		if errors.Is(err, kind.cause) {
			thrown = kind
			break
		}
	}
	out := protocol.Response(protocol.Failure, id).Begin()
	out.Begin().Fixed().Int(thrown.code).Text(thrown.class).Text(err.Error())
	out.Begin().End() // the stack trace
	return out.End().End().Finish()
}

func queryError(err error) error {
	if err == nil || errors.Is(err, serial.ErrUnsupported) {
		return err
	}
	return fmt.Errorf("%w: %w", errQuery, err)
}

// repeatable lets the client repeat a call whose outcome is unknown, where that does no harm.
func repeatable(err error) error {
	if errors.Is(err, api.ErrUnknown) {
		return api.ErrUnavailable.With("%v", err)
	}
	return err
}
