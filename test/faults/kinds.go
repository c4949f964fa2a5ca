package faults

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
)

const (
	fewestMembers = 3
	mostMembers   = 5
)

// A kind is one way to hurt a cluster. stage.mend undoes them all.
type kind struct {
	// inject gets every member in a random order, takes its victims from the front, and names them.
	inject  func(s *stage, ctx context.Context, members []*member) (string, error)
	weight  int
	longest time.Duration // that it is held

	losesNode      bool // the others lose the first member, and must go on without it
	changesMembers bool // it needs a quorum to begin, and the next fault meets the moves that follow
	needsDisks     bool
}

// An election takes about a second and a half, so the holds lie on both sides of one.
var kinds = map[string]kind{
	"kill":        {inject: (*stage).killOne, weight: 3, longest: time.Second, losesNode: true},
	"freeze":      {inject: (*stage).freeze, weight: 2, longest: 2 * time.Second, losesNode: true},
	"isolate":     {inject: (*stage).isolate, weight: 1, longest: 2 * time.Second, losesNode: true},
	"terminate":   {inject: (*stage).terminate, weight: 1, longest: time.Second / 2},
	"kill-two":    {inject: (*stage).killTwo, weight: 1, longest: 2 * time.Second},
	"kill-all":    {inject: (*stage).killAll, weight: 1, longest: time.Second},
	"power-loss":  {inject: (*stage).losePower, weight: 1, longest: time.Second / 2, needsDisks: true},
	"unplug":      {inject: (*stage).unplug, weight: 1, longest: time.Second, losesNode: true, needsDisks: true},
	"split":       {inject: (*stage).split, weight: 1, longest: 3500 * time.Millisecond},
	"one-way":     {inject: (*stage).oneWay, weight: 1, longest: 3500 * time.Millisecond},
	"firewall":    {inject: (*stage).firewall, weight: 1, longest: 3500 * time.Millisecond},
	"delay":       {inject: (*stage).delay, weight: 1, longest: 3 * time.Second},
	"fade":        {inject: (*stage).fade, weight: 1, longest: time.Second / 2},
	"reset":       {inject: (*stage).reset, weight: 1, longest: time.Second / 2},
	"join":        {inject: (*stage).join, weight: 1, longest: time.Second / 2, changesMembers: true},
	"remove-node": {inject: (*stage).remove, weight: 1, longest: time.Second / 2, changesMembers: true},
	"drain":       {inject: (*stage).drain, weight: 1, longest: time.Second / 2, changesMembers: true},
	"resize":      {inject: (*stage).resize, weight: 1, longest: time.Second / 2, changesMembers: true},
	"grow":        {inject: (*stage).grow, weight: 2, longest: 300 * time.Millisecond, changesMembers: true},
}

func names(members ...*member) string {
	var all []string
	for _, m := range members {
		all = append(all, m.Name)
	}
	return strings.Join(all, " ")
}

func kill(members []*member) (string, error) {
	for _, m := range members {
		m.down = m.down || m.Running()
		_ = m.Signal(syscall.SIGKILL) // it may be down already
	}
	for _, m := range members {
		m.Kill()
	}
	return names(members...), nil
}

func (s *stage) killOne(_ context.Context, m []*member) (string, error) { return kill(m[:1]) }
func (s *stage) killTwo(_ context.Context, m []*member) (string, error) { return kill(m[:2]) }
func (s *stage) killAll(_ context.Context, m []*member) (string, error) { return kill(m) }

func (s *stage) losePower(_ context.Context, members []*member) (string, error) {
	hit, err := kill(members)
	for _, m := range members {
		s.disks[m.Name].CutPower()
	}
	return hit, err
}

func (s *stage) unplug(ctx context.Context, m []*member) (string, error) {
	return s.losePower(ctx, m[:1])
}

func (s *stage) freeze(_ context.Context, m []*member) (string, error) {
	_ = m[0].Signal(syscall.SIGSTOP) // it may be down already
	return m[0].Name, nil
}

func (s *stage) terminate(_ context.Context, m []*member) (string, error) {
	m[0].down = m[0].down || m[0].Running()
	m[0].stopping = true
	_ = m[0].Signal(syscall.SIGTERM) // it may be down already
	return m[0].Name, nil
}

func (s *stage) isolate(_ context.Context, m []*member) (string, error) {
	s.impair(m[:1], m[1:], impairment{cut: true})
	s.impair(m[1:], m[:1], impairment{cut: true})
	return m[0].Name, nil
}

// split parts the members in two, except for one that both sides still reach.
func (s *stage) split(_ context.Context, m []*member) (string, error) {
	left, right := m[1:1+len(m)/2], m[1+len(m)/2:]
	s.impair(left, right, impairment{cut: true})
	s.impair(right, left, impairment{cut: true})
	return names(left...) + " from " + names(right...), nil
}

func (s *stage) oneWay(_ context.Context, m []*member) (string, error) {
	from, to := eitherWay(m)
	s.impair(from, to, impairment{cut: true})
	return names(from...) + " to " + names(to...), nil
}

func (s *stage) firewall(_ context.Context, m []*member) (string, error) {
	from, to := eitherWay(m)
	s.impair(from, to, impairment{undialable: true})
	return names(from...) + " to " + names(to...), nil
}

func eitherWay(m []*member) (from, to []*member) {
	if m[0].Name < m[1].Name {
		return m[:1], m[1:]
	}
	return m[1:], m[:1]
}

// delay is uneven, so that messages from different nodes overtake each other.
func (s *stage) delay(_ context.Context, m []*member) (string, error) {
	s.impair(m, m, impairment{delay: 20 * time.Millisecond})
	s.impair(m[:1], m[1:], impairment{delay: 400 * time.Millisecond})
	return m[0].Name, nil
}

// fade leaves a leader that has been replaced and does not know it: it falls silent while old
// acknowledgements are still on their way to it.
func (s *stage) fade(ctx context.Context, m []*member) (string, error) {
	s.putLeaderFirst(ctx, m)
	s.impair(m[1:], m[:1], impairment{delay: 500 * time.Millisecond})
	wait.For(ctx, 200*time.Millisecond)
	s.impair(m[:1], m[1:], impairment{cut: true})
	wait.For(ctx, 2200*time.Millisecond)
	return m[0].Name, nil
}

func (s *stage) reset(context.Context, []*member) (string, error) {
	s.network.reset()
	return "every connection", nil
}

func (s *stage) impair(from, to []*member, with impairment) {
	for _, a := range from {
		for _, b := range to {
			s.network.impair(link{a.Name, b.Name}, with)
		}
	}
}

func staying(members []*member) []*member {
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return m.removed })
}

// withinSize turns a join into a removal, or the reverse, where the cluster is as large or as small as it may be.
func (s *stage) withinSize(kind string) string {
	switch size := len(staying(s.members)); {
	case kind == "join" && size >= mostMembers:
		return "remove-node"
	case kind == "remove-node" && size <= fewestMembers:
		return "join"
	}
	return kind
}

func (s *stage) join(ctx context.Context, _ []*member) (string, error) {
	node, err := s.cluster.Add(ctx)
	if err != nil {
		return "", err
	}
	return node.Name, s.enrol(ctx, node)
}

func (s *stage) remove(ctx context.Context, members []*member) (string, error) {
	members = slices.DeleteFunc(staying(members), s.holdsFormat)
	members[0].removed = true
	s.publishMembers()
	return members[0].Name, s.command(ctx, http.MethodDelete, "/v1/nodes/"+members[0].Name, "")
}

// drain also lets the node that was drained last take its share again.
func (s *stage) drain(ctx context.Context, members []*member) (string, error) {
	if err := s.undrain(ctx); err != nil {
		return "", err
	}
	s.drained = staying(members)[0]
	return s.drained.Name, s.command(ctx, http.MethodPost, "/v1/nodes/"+s.drained.Name+"/drain", "")
}

func (s *stage) undrain(ctx context.Context) error {
	if s.drained == nil || s.drained.removed {
		return nil
	}
	return s.command(ctx, http.MethodPost, "/v1/nodes/"+s.drained.Name+"/undrain", "")
}

// resize gives every shard a replica on each node, and the next time three again.
func (s *stage) resize(ctx context.Context, _ []*member) (string, error) {
	if slices.ContainsFunc(s.members, s.runsRelease) {
		return "nothing, in format 1", nil
	}
	replicas := fewestMembers
	if s.widened = !s.widened; s.widened {
		if len(staying(s.members)) == fewestMembers {
			if _, err := s.join(ctx, nil); err != nil {
				return "", err
			}
		}
		replicas = len(staying(s.members))
	}
	if err := s.undrain(ctx); err != nil {
		return "", err
	}
	return fmt.Sprint("to ", replicas), s.command(ctx, http.MethodPost, "/v1/cluster/resize", fmt.Sprintf(`{"replicas":%d}`, replicas))
}

// grow splits off one or two more shards, over a network that is slow enough for the next fault to meet any step.
func (s *stage) grow(ctx context.Context, m []*member) (string, error) {
	if slices.ContainsFunc(s.members, s.runsRelease) {
		return "nothing, in format 1", nil
	}
	s.impair(m, m, impairment{delay: 5 * time.Millisecond})
	s.shards = min(max(s.shards, s.options.Setup.shards())+1+len(s.injected)%2, command.MaxShards)
	return fmt.Sprintf("to %d shards", s.shards), s.command(ctx, http.MethodPost, "/v1/cluster/resize", fmt.Sprintf(`{"shards":%d}`, s.shards))
}
