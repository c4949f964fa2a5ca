package router

import (
	"encoding/json"
	"errors"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

// The calls between nodes above the cluster layer. Releases must agree on them: never renumber.
const (
	MethodCommand mux.Method = 64 + iota
	MethodGet
	MethodQuery
	MethodPoll
	MethodPing
	MethodStats
	MethodLimits
	MethodDeadLetters
	MethodMemory
	MethodPlugin
	MethodBackup
	MethodDigest
	MethodGroups
	MethodSettleGroup
)

// The first byte of a reply.
const (
	replyAnswer byte = iota
	replyNotLeader
	replyOldCatalog
	replyError
	replySplitAnswer // an answer behind the number of the last shard that was split from this one
)

// errOldCatalog means that the shard has older definitions than the node that routed to it.
var errOldCatalog = errors.New("the shard has not yet applied the definitions")

// A codec is the wire form of a request or an answer.
type codec[T any] struct {
	encode func(*T, *wire.Writer)
	decode func(*wire.Reader) T
}

func jsonCodec[T any]() codec[T] {
	return codec[T]{
		encode: func(value *T, w *wire.Writer) {
			data, _ := json.Marshal(value) // plain data always encodes
			w.Bytes(data)
		},
		decode: func(r *wire.Reader) (value T) {
			if json.Unmarshal(r.Bytes(), &value) != nil {
				r.Fail()
			}
			return value
		},
	}
}
