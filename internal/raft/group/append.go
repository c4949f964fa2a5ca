package group

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wait"
)

// Raft limits an append by its number of entries alone. One that passes this size goes in pieces,
// so that it fits a message and other groups' heartbeats get their turn on the link.
const pieceBytes = 1 << 20

// A peer is what a leader has heard from one follower in the current term.
type peer struct {
	mutex   sync.Mutex
	term    uint64
	heard   time.Time // when it last accepted anything
	told    time.Time // when it last accepted an append that was no heartbeat
	matched uint64    // the last index of that append
	commit  uint64    // and its commit index

	// A follower that is sent a snapshot needs the log after it, until it has caught up.
	fed     uint64
	feeding bool
	fedAt   time.Time
}

func (in *instance) peer(id raft.ServerID) *peer {
	found, ok := in.peers.Load(id)
	if !ok {
		found, _ = in.peers.LoadOrStore(id, &peer{})
	}
	return found.(*peer)
}

func isHeartbeat(request *raft.AppendEntriesRequest) bool {
	return request.PrevLogEntry == 0 && len(request.Entries) == 0
}

func lastIndex(request *raft.AppendEntriesRequest) uint64 {
	return request.PrevLogEntry + uint64(len(request.Entries))
}

// knows reports whether a request would tell the peer nothing. Raft sends heartbeats beside
// appends, and repeats the commit index for as long as a group is idle. To answer those here
// stretches the leader's lease a little, and nothing depends on the lease for safety.
func (p *peer) knows(request *raft.AppendEntriesRequest, heartbeat time.Duration) bool {
	if len(request.Entries) > 0 {
		return false
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.term != request.Term {
		return false
	}
	if isHeartbeat(request) {
		return time.Since(p.heard) < heartbeat/10
	}
	// It is repeated now and then all the same, because a follower that restarts forgets it.
	return p.matched == request.PrevLogEntry && p.commit == request.LeaderCommitIndex &&
		time.Since(p.heard) < heartbeat/4 && time.Since(p.told) < heartbeat/2
}

func (p *peer) accepted(request *raft.AppendEntriesRequest) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if request.Term < p.term {
		return
	}
	if request.Term > p.term {
		p.term, p.matched, p.commit = request.Term, 0, 0
	}
	p.heard = time.Now()
	if !isHeartbeat(request) {
		p.told, p.matched, p.commit = p.heard, lastIndex(request), request.LeaderCommitIndex
	}
}

// matchedSince returns how far the peer's log is known to match, if it has answered since then.
func (p *peer) matchedSince(term uint64, since time.Time) uint64 {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.term != term || p.heard.Before(since) {
		return 0
	}
	return p.matched
}

func (in *instance) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	peer := in.peer(id)
	if peer.knows(request, in.timing.Heartbeat) {
		*response = raft.AppendEntriesResponse{Term: request.Term, Success: true}
		return nil
	}
	ownCopy := in.group.log.Pending()
	for rest := *request; ; {
		var piece raft.AppendEntriesRequest
		piece, rest = cutPiece(&rest)
		a, err := in.sendAppend(id, &piece)
		if *response = a.appendResponse(); err != nil || !a.yes {
			return err
		}
		peer.accepted(&piece)
		if len(piece.Entries) == 0 {
			return nil
		}
		if len(rest.Entries) == 0 {
			return ownCopy.Wait() // see storage.StoreLogs
		}
	}
}

// cutPiece returns the next message of an append, and what is left of it.
func cutPiece(request *raft.AppendEntriesRequest) (piece, rest raft.AppendEntriesRequest) {
	piece, bytes := *request, 0
	for i, entry := range request.Entries {
		if bytes += len(entry.Data); bytes > pieceBytes && i > 0 {
			rest = *request
			piece.Entries, rest.Entries = request.Entries[:i], request.Entries[i:]
			rest.PrevLogEntry, rest.PrevLogTerm = request.Entries[i-1].Index, request.Entries[i-1].Term
			break
		}
	}
	// A follower commits up to the end of its own log, even if that end is a deposed leader's.
	piece.LeaderCommitIndex = min(request.LeaderCommitIndex, lastIndex(&piece))
	return piece, rest
}

// sendAppend does not report a follower that is away. Raft would back off for up to 10 s, in which
// time a follower that had come back could not help to commit.
func (in *instance) sendAppend(id raft.ServerID, request *raft.AppendEntriesRequest) (answer, error) {
	probe := &raft.AppendEntriesRequest{Term: request.Term}
	for next := request; ; {
		a, err := in.call(id, next)
		switch {
		case isHeartbeat(request) || err == nil && next == request:
			return a, err
		case err == nil:
			next = request
		case in.leads(request.Term) && in.hasServer(id) && wait.For(in.ctx, in.timing.Heartbeat/16):
			next = probe
		default:
			return a, err
		}
	}
}
