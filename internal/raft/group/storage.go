package group

import (
	"errors"
	"runtime"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/paygrid/paygrid/internal/raft/wal"
)

// storage is a group's log as one raft instance sees it.
type storage struct {
	*wal.Log
	instance *instance
	voteTerm uint64 // waits for its candidate
}

// StoreLogs lets a leader replicate commands while its own disk syncs them, where raft would do
// one after the other. Raft then counts the leader's copy too early. That commits nothing, because
// a majority includes a follower, and AppendEntries holds each follower's answer until the
// leader's copy is on disk. Before a former leader answers anyone it stores a new term, which
// syncs all that came before.
func (s *storage) StoreLogs(entries []*raft.Log) error {
	in := s.instance
	if in.started.Load() && in.raft.State() == raft.Leader && len(in.voters()) > 1 &&
		!slices.ContainsFunc(entries, func(entry *raft.Log) bool { return entry.Type != raft.LogCommand }) {
		return s.Append(entries)
	}
	return s.Log.StoreLogs(entries)
}

func (s *storage) GetLog(index uint64, entry *raft.Log) error {
	err := s.Log.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	return s.haltOn(err)
}

// SetUint64 keeps a vote's term back for Set. Raft stores the two halves of a vote apart, and a
// crash between them would give the new term's vote to the old term's candidate.
func (s *storage) SetUint64(name []byte, number uint64) error {
	if string(name) == valueVoteTerm {
		s.voteTerm = number
		return nil
	}
	return s.haltOn(s.Log.SetUint64(name, number))
}

func (s *storage) Set(name, value []byte) error {
	switch in := s.instance; {
	case string(name) != valueVoteCandidate:
		return s.Log.Set(name, value)
	case raft.ServerID(value) == in.self() && in.group.isRefilling(): // raft then gives up the election
		return errors.New("this replica is still being filled, and may not lead")
	default:
		return s.SetAll(map[string][]byte{valueVoteTerm: wal.EncodeNumber(s.voteTerm), valueVoteCandidate: value})
	}
}

// haltOn ends the calling goroutine of raft's after a failure at which raft would panic. The store
// has told Fatal, whose message the operator needs more than a stack trace, and the instance can
// still be shut down.
func (s *storage) haltOn(err error) error {
	if err != nil && s.instance.started.Load() {
		s.instance.cancel()
		runtime.Goexit()
	}
	return err
}
