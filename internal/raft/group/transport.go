package group

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
)

var (
	_ raft.Transport   = (*instance)(nil)
	_ raft.WithPreVote = (*instance)(nil) // without it, raft turns pre-vote off
)

func (in *instance) Consumer() <-chan raft.RPC { return in.consumer }

func (in *instance) LocalAddr() raft.ServerAddress { return raft.ServerAddress(in.self()) }

func (*instance) EncodePeer(id raft.ServerID, _ raft.ServerAddress) []byte { return []byte(id) }

func (*instance) DecodePeer(id []byte) raft.ServerAddress { return raft.ServerAddress(id) }

// SetHeartbeatHandler does nothing. Raft's fast path changes the term beside its main loop, where
// it can race a deposed leader's append and leave replicas that differ.
func (*instance) SetHeartbeatHandler(func(raft.RPC)) {}

// call has no timeout of its own: a link that falls silent fails all its calls.
func (in *instance) call(id raft.ServerID, request any) (answer, error) {
	if in.ctx.Err() != nil {
		return answer{}, ErrClosed
	}
	message, err := in.group.host.options.Mux.Call(in.ctx, string(id), methodMessage, encodeRequest(in.group.id, request))
	if err != nil {
		return answer{}, err
	}
	return decodeAnswer(message)
}

func (in *instance) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	a, err := in.call(id, request)
	response.Term, response.Granted = a.term, a.yes
	return err
}

// RequestPreVote asks again for a while after a refusal. A voter that is about to notice the
// leader's death, or to open the group, would otherwise cost the candidate a whole timeout.
func (in *instance) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	for began, pauses := time.Now(), wait.Doubling(2*time.Millisecond, in.timing.Heartbeat/16); ; {
		a, err := in.call(id, request)
		response.Term, response.Granted = a.term, a.yes
		if a.yes || a.term > request.Term || time.Since(began) > in.timing.Heartbeat*3/4 ||
			!wait.For(in.ctx, pauses.NextBackOff()) || !in.started.Load() ||
			in.raft.State() != raft.Candidate || in.raft.CurrentTerm() >= request.Term {
			return err
		}
	}
}

func (in *instance) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, request *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	_, err := in.call(id, request)
	return err
}
