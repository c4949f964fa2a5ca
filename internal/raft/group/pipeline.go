package group

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"github.com/paygrid/paygrid/internal/raft/wal"
)

var errPipelineEnded = errors.New("the pipeline has ended")

// A pipeline sends appends to a far follower without waiting for the answers. At the first that
// fails, raft goes back to AppendEntries, from the last index that the follower accepted.
type pipeline struct {
	instance *instance
	id       raft.ServerID
	sent     chan *flight
	answered chan raft.AppendFuture
	window   *semaphore.Weighted // the unanswered bytes, which heartbeats on the link wait behind

	ctx       context.Context
	end       context.CancelFunc
	collector sync.WaitGroup
}

// A flight is one append. Raft sees it only once it is answered.
type flight struct {
	request  *raft.AppendEntriesRequest
	response *raft.AppendEntriesResponse
	began    time.Time
	bytes    int64 // of the window
	ownCopy  *wal.Write
	done     chan error
}

func (*flight) Error() error                            { return nil }
func (f *flight) Start() time.Time                      { return f.began }
func (f *flight) Request() *raft.AppendEntriesRequest   { return f.request }
func (f *flight) Response() *raft.AppendEntriesResponse { return f.response }

// AppendEntriesPipeline declines while the leader has one batch in flight. A follower that falls
// behind then gets all that it lacks in one message, and syncs it once.
func (in *instance) AppendEntriesPipeline(id raft.ServerID, _ raft.ServerAddress) (raft.AppendPipeline, error) {
	if !in.distances.isFar.Load() {
		return nil, raft.ErrPipelineReplicationNotSupported
	}
	p := &pipeline{
		instance: in, id: id, window: semaphore.NewWeighted(pieceBytes),
		sent: make(chan *flight, 2*maxFlights), answered: make(chan raft.AppendFuture),
	}
	p.ctx, p.end = context.WithCancel(in.ctx)
	p.collector.Go(p.collect)
	return p, nil
}

func (p *pipeline) AppendEntries(request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	in := p.instance
	f := &flight{request: request, response: response, began: time.Now(), ownCopy: in.group.log.Pending(), done: make(chan error, 1)}
	// Raft gives a pipeline one append for each new write or timeout. Without one it sends until the follower has all.
	behind := len(request.Entries) == appendEntries
	if p.ctx.Err() != nil || behind || len(request.Entries) == 0 && !in.distances.isFar.Load() {
		return nil, errPipelineEnded
	}
	if in.peer(p.id).knows(request, in.timing.Heartbeat) {
		return f, nil
	}
	for _, entry := range request.Entries {
		f.bytes = min(f.bytes+int64(len(entry.Data)), pieceBytes)
	}
	if p.window.Acquire(p.ctx, f.bytes) != nil {
		return nil, errPipelineEnded
	}
	select {
	case p.sent <- f:
	case <-p.ctx.Done():
		return nil, errPipelineEnded
	}
	piece, rest := cutPiece(request)
	if len(rest.Entries) > 0 {
		f.done <- in.AppendEntries(p.id, "", request, response)
		return f, nil
	}
	in.group.host.options.Mux.Go(string(p.id), methodMessage, encodeRequest(in.group.id, &piece), func(message []byte, err error) {
		if err == nil {
			var a answer
			a, err = decodeAnswer(message)
			*response = a.appendResponse()
		}
		if err == nil && response.Success {
			in.peer(p.id).accepted(&piece)
		}
		f.done <- err
	})
	return f, nil
}

// collect gives raft the answers in order, each once the leader's own copy is on disk: see storage.StoreLogs.
func (p *pipeline) collect() {
	defer p.end()
	for accepted := true; accepted; {
		var f *flight
		select {
		case f = <-p.sent:
		case <-p.ctx.Done():
			return
		}
		select {
		case err := <-f.done:
			accepted = err == nil && f.response.Success && f.ownCopy.Wait() == nil
		case <-p.ctx.Done():
			return
		}
		if accepted {
			p.window.Release(f.bytes)
		}
		f.response.Success = accepted // raft looks at nothing else
		select {
		case p.answered <- f:
		case <-p.ctx.Done():
			return
		}
	}
}

func (p *pipeline) Consumer() <-chan raft.AppendFuture { return p.answered }

func (p *pipeline) Close() error {
	p.end()
	p.collector.Wait()
	return nil
}
