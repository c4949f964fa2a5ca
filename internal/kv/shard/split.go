package shard

import (
	"context"
	"errors"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/raft/group"
)

// A split waits for running handlers as a handover does, and between its tries lets their subscriptions catch
// up. It keeps replicas from moving, and so cannot be put off for ever: at the last try the handlers' contexts
// end, and their items are delivered again.
const (
	splitTries    = 10
	splitTryEvery = 4 * handOverTimeout
)

var errPutOff = errors.New("the last split is still being tidied up, or handlers were slow to end")

// Split hands slots to a new shard. If it fails it may be called again.
func (r *Replica) Split(ctx context.Context, d *command.Division) error {
	t := r.term.Load()
	if t == nil {
		return ErrNotLeader
	}
	r.mu.RLock()
	strays := r.state.HasStrays()
	r.mu.RUnlock()
	if strays || r.group.Forking() || t.splitTries > 0 && r.set.options.Clock.Monotonic() < t.splitTried+splitTryEvery {
		return errPutOff
	}

	// No handler may still run on an item that the child is about to deliver.
	pausing, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	old := t.delivering()
	if err := old.Pause(pausing); err != nil {
		if t.splitTries, t.splitTried = t.splitTries+1, r.set.options.Clock.Monotonic(); t.splitTries < splitTries || ctx.Err() != nil {
			old.Resume()
			return err
		}
		r.logger.Warn("a split has waited long for running handlers, and ends them; their events and tasks are delivered again")
	}
	t.splitTries = 0
	t.whileLeading(func() { t.state.Outbox().Observe(nil) })
	old.Stop()
	defer t.whileLeading(t.deliver)
	return t.split(d)
}

func (t *term) whileLeading(do func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.term.Load() == t && t.ctx.Err() == nil {
		do()
	}
}

func (t *term) split(d *command.Division) error {
	t.proposing.Lock()
	defer t.proposing.Unlock()
	t.flights.Wait()
	// Followers may apply the split first, and their child take writes that a read here would miss.
	t.splitting.Store(true)
	if _, err := t.send(t.stamp(), []command.Command{d.Command()})(); err != nil {
		t.end()
		return err
	}
	t.splitting.Store(false)
	t.feeds.wakeAll()
	// The next entry tells followers that the split is committed, and the child needs their votes.
	t.Submit(command.Command{Kind: command.Barrier}, func(command.Result, error) {})
	return nil
}

// noteChildren makes replicas of the states that a batch has split off. It needs the replica's lock.
func (r *Replica) noteChildren(children []fsm.Child) {
	for _, child := range children {
		born := r.set.newReplica(child.Shard, child.State)
		born.noteChanges()
		r.forks = append(r.forks, group.Fork{ID: group.ID(child.Shard + 1), Voters: child.Voters, Machine: born})
		wait.Signal(r.defined)
	}
}

// Forks returns the children of the last entry. Raft calls it and Apply in turn.
func (r *Replica) Forks() (forks []group.Fork) {
	forks, r.forks = r.forks, nil
	return forks
}

// Youngest returns the last shard that was split from this one, or 0. loaded is the same as of the last
// snapshot that was loaded: this replica makes none of the shards up to that.
func (r *Replica) Youngest() (applied, loaded int) {
	return int(r.youngest.Load()), int(r.youngestLoaded.Load())
}

// Slots returns the shard's slots, or nil if it has those of the bootstrap.
func (t *term) Slots() *command.SlotSet { return t.slots.Load() }
