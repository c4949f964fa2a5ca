package group

import (
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

const (
	methodMessage  mux.Method = 1
	methodTerm     mux.Method = 2
	methodSnapshot mux.Method = 3
)

// A message is its group, one of these kinds, and the kind's fields. It leaves out the sender,
// whom the link knows, and the version, which the link's handshake checked.
const (
	kindAppend byte = iota + 1
	kindVote
	kindPreVote
	kindTimeoutNow
	kindSnapshot
)

func encodeRequest(group ID, request any) []byte {
	size := 48
	if request, ok := request.(*raft.AppendEntriesRequest); ok {
		for _, entry := range request.Entries {
			size += 20 + len(entry.Data) + len(entry.Extensions)
		}
	}
	w := wire.Writer{Buffer: make([]byte, 0, size)}
	put := func(kind byte, numbers ...uint64) {
		w.Uint(uint64(group))
		w.Byte(kind)
		for _, number := range numbers {
			w.Uint(number)
		}
	}
	switch m := request.(type) {
	case *raft.AppendEntriesRequest:
		put(kindAppend, m.Term, m.PrevLogEntry, m.PrevLogTerm, m.LeaderCommitIndex)
		for _, entry := range m.Entries {
			w.Uint(entry.Term)
			w.Byte(byte(entry.Type))
			w.Bytes(entry.Extensions)
			w.Bytes(entry.Data)
		}
	case *raft.RequestVoteRequest:
		put(kindVote, m.Term, m.LastLogIndex, m.LastLogTerm)
		w.Bool(m.LeadershipTransfer)
	case *raft.RequestPreVoteRequest:
		put(kindPreVote, m.Term, m.LastLogIndex, m.LastLogTerm)
	case *raft.TimeoutNowRequest:
		put(kindTimeoutNow)
	case *raft.InstallSnapshotRequest:
		put(kindSnapshot, m.Term, m.LastLogIndex, m.LastLogTerm, m.ConfigurationIndex, uint64(m.Size))
		w.Bytes(m.Configuration)
	}
	return w.Buffer
}

// decodeRequest shares message's bytes with the request that it returns.
func decodeRequest(from string, message []byte) (group ID, request any, err error) {
	sender := []byte(from)
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: sender, Addr: sender}
	r := wire.NewReader(message)
	group = ID(r.Uint())
	switch r.Byte() {
	case kindAppend:
		m := &raft.AppendEntriesRequest{
			RPCHeader: header, Term: r.Uint(), PrevLogEntry: r.Uint(), PrevLogTerm: r.Uint(), LeaderCommitIndex: r.Uint(),
		}
		for index := m.PrevLogEntry + 1; r.More(); index++ {
			m.Entries = append(m.Entries,
				&raft.Log{Index: index, Term: r.Uint(), Type: raft.LogType(r.Byte()), Extensions: r.Bytes(), Data: r.Bytes()})
		}
		request = m
	case kindVote:
		request = &raft.RequestVoteRequest{
			RPCHeader: header, Term: r.Uint(), LastLogIndex: r.Uint(), LastLogTerm: r.Uint(), LeadershipTransfer: r.Bool(),
		}
	case kindPreVote:
		request = &raft.RequestPreVoteRequest{RPCHeader: header, Term: r.Uint(), LastLogIndex: r.Uint(), LastLogTerm: r.Uint()}
	case kindTimeoutNow:
		request = &raft.TimeoutNowRequest{RPCHeader: header}
	case kindSnapshot:
		request = &raft.InstallSnapshotRequest{
			RPCHeader: header, SnapshotVersion: raft.SnapshotVersionMax, Term: r.Uint(), LastLogIndex: r.Uint(),
			LastLogTerm: r.Uint(), ConfigurationIndex: r.Uint(), Size: int64(r.Uint()), Configuration: r.Bytes(),
		}
	default:
		r.Fail()
	}
	return group, request, r.Close()
}

// An answer has the fields of every response of raft's.
type answer struct {
	term, lastLog uint64
	yes           bool // success, or a vote
	noBackoff     bool
}

func answerOf(response raft.RPCResponse) (answer, error) {
	if response.Error != nil {
		return answer{}, response.Error
	}
	switch m := response.Response.(type) {
	case *raft.AppendEntriesResponse:
		return answer{term: m.Term, lastLog: m.LastLog, yes: m.Success, noBackoff: m.NoRetryBackoff}, nil
	case *raft.RequestVoteResponse:
		return answer{term: m.Term, yes: m.Granted}, nil
	case *raft.RequestPreVoteResponse:
		return answer{term: m.Term, yes: m.Granted}, nil
	case *raft.InstallSnapshotResponse:
		return answer{term: m.Term, yes: m.Success}, nil
	case *raft.TimeoutNowResponse:
		return answer{yes: true}, nil
	}
	return answer{}, fmt.Errorf("unexpected response %T", response.Response)
}

func (a answer) appendResponse() raft.AppendEntriesResponse {
	return raft.AppendEntriesResponse{Term: a.term, LastLog: a.lastLog, Success: a.yes, NoRetryBackoff: a.noBackoff}
}

func (a answer) encode() []byte {
	w := wire.Writer{Buffer: make([]byte, 0, 16)}
	w.Uint(a.term)
	w.Uint(a.lastLog)
	w.Bool(a.yes)
	w.Bool(a.noBackoff)
	return w.Buffer
}

func decodeAnswer(message []byte) (answer, error) {
	r := wire.NewReader(message)
	a := answer{term: r.Uint(), lastLog: r.Uint(), yes: r.Bool(), noBackoff: r.Bool()}
	return a, r.Close()
}
