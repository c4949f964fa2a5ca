package listeners

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/transport/mux"
)

// The calls between engines. Releases must agree on them: never renumber.
const (
	methodReport mux.Method = 128 + iota
	methodNudge
	methodHoldings
	methodReady
	methodClaim
	methodAck
)

// peerTimeout bounds a call that waits for no commit.
const peerTimeout = 500 * time.Millisecond

// errElsewhere means that the node does not lead the shard, and did nothing.
var errElsewhere = errors.New("not the shard's leader")

func (e *Engine) servePeers() {
	serve(e, methodReport, e.answerReport)
	serve(e, methodNudge, e.answerNudge)
	serve(e, methodHoldings, e.answerHoldings)
	serve(e, methodReady, e.answerReady)
	serve(e, methodClaim, e.answerClaim)
	serve(e, methodAck, e.answerAck)
	e.options.Cluster.Mux().Handle(methodHandlers, e.answerHandlers)
	e.options.Cluster.Mux().Handle(methodRelay, e.answerRelay)
}

// serve answers a method in JSON. An answer of nil stands for errElsewhere.
func serve[Q, A any](e *Engine, method mux.Method, answer func(from string, request *Q) (*A, error)) {
	e.options.Cluster.Mux().Handle(method, func(_ context.Context, from string, message []byte) ([]byte, error) {
		request := new(Q)
		if err := json.Unmarshal(message, request); err != nil {
			return nil, err
		}
		answered, err := answer(from, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(answered)
	})
}

func callPeer[A any](ctx context.Context, e *Engine, node string, method mux.Method, timeout time.Duration, request any) (*A, error) {
	if node == "" {
		return nil, errElsewhere
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	message, _ := json.Marshal(request) // plain data always encodes
	reply, err := e.options.Cluster.Mux().Call(ctx, node, method, message)
	if errors.Is(err, mux.ErrNotSent) {
		return nil, errElsewhere
	} else if err != nil {
		return nil, err
	}
	var answer *A
	if err := json.Unmarshal(reply, &answer); err == nil && answer == nil {
		return nil, errElsewhere
	} else if err != nil {
		return nil, err
	}
	return answer, nil
}

// leaders returns the nodes that lead a shard, as far as this one knows.
func (e *Engine) leaders() []string {
	var nodes []string
	for shard := range e.options.Cluster.Shards() {
		if node := e.options.Cluster.Leader(shard); node != "" && !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}
