package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/base/clock"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/raft/group"
)

type requestKind string

const (
	requestSync    requestKind = "sync"
	requestJoin    requestKind = "join"
	requestZone    requestKind = "zone"
	requestCatalog requestKind = "catalog"
	requestDrain   requestKind = "drain"
	requestUndrain requestKind = "undrain"
	requestRemove  requestKind = "remove"
	requestArrived requestKind = "arrived"
	requestResize  requestKind = "resize"
	requestSplit   requestKind = "split"
	requestBorn    requestKind = "born"
	requestPlugins requestKind = "plugins"
)

// A request goes to the meta group's leader. Each is safe to repeat.
type request struct {
	Kind    requestKind `json:"kind"`
	Version uint64      `json:"version"` // of the caller's state

	Member         member   `json:"member,omitzero"`
	Contact        contact  `json:"contact,omitzero"`
	CatalogVersion uint64   `json:"catalog_version,omitempty"`
	Catalog        []byte   `json:"catalog,omitempty"`
	Repeat         bool     `json:"repeat,omitempty"` // an earlier try may have been applied
	Group          group.ID `json:"group,omitempty"`
	Epoch          uint64   `json:"epoch,omitempty"`
	Replicas       int      `json:"replicas,omitempty"`
	Shards         int      `json:"shards,omitempty"`
	Slots          []byte   `json:"slots,omitempty"` // a command.SlotSet
	Reason         string   `json:"reason,omitempty"`
	Downgrade      []string `json:"downgrade,omitempty"` // the plugins that may go below their floors
}

type response struct {
	State   *state   `json:"state,omitempty"` // if the caller's is older
	Refusal *refusal `json:"refusal,omitempty"`
	Retry   string   `json:"retry,omitempty"` // why there is no answer yet
	Untried bool     `json:"untried,omitempty"`
	Leader  string   `json:"leader,omitempty"`
}

// A refusal is a final "no" that keeps its sentinel across the network.
type refusal struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

func refuse(kind error, format string, args ...any) error {
	return &refusal{kind.Error(), fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string        { return r.Message }
func (r *refusal) Is(target error) bool { return target.Error() == r.Kind }

// callMeta repeats a request until the leader answers or ctx ends. This node then has the state that
// followed it.
func (c *Cluster) callMeta(ctx context.Context, q request) error {
	if c.state.Load() == nil {
		return errors.New("this node has no cluster yet")
	}
	ctx, cancel := c.bound(ctx)
	defer cancel()
	leader := c.leaderOf(metaGroup)
	for attempt := 0; ; attempt++ {
		s := c.state.Load()
		if holders := s.Groups[metaGroup].Holders; leader == "" {
			leader = holders[attempt%len(holders)]
		}
		q.Version = s.Version
		answer, err := callJSON[response](ctx, c.mux, leader, methodMeta, q)
		c.adopt(answer.State)
		switch {
		case err != nil:
		case answer.Refusal != nil:
			return answer.Refusal
		case answer.Retry == "":
			return nil
		default:
			err = errors.New(answer.Retry)
		}
		q.Repeat = q.Repeat || !answer.Untried
		if !wait.For(ctx, min(time.Duration(attempt)*5*time.Millisecond, 100*time.Millisecond)) {
			return fmt.Errorf("no majority of the cluster answered (%s): %w", err.Error(), ctx.Err())
		}
		leader = answer.Leader
	}
}

func (c *Cluster) answerMeta(ctx context.Context, q request) (answer response) {
	var err error
	if r := c.replicas.get(metaGroup); r == nil || !r.leads() {
		err, answer.Untried = errNotLeader, true
	} else if q.Kind == requestJoin {
		err = c.vet(ctx, q)
	}
	if err == nil {
		err = c.change(ctx, func(s *state) (bool, error) { return s.grant(q, c.healthOf) })
	}
	if err != nil && !errors.As(err, &answer.Refusal) {
		answer.Retry, answer.Leader = err.Error(), c.leaderOf(metaGroup)
	}
	answer.State = c.state.Load().newerThan(q.Version)
	return answer
}

// vet makes sure that a newcomer can be reached, and would harm nobody.
func (c *Cluster) vet(ctx context.Context, q request) error {
	s, newcomer := c.state.Load(), q.Member
	c.peers.learn(q.Contact, true)
	if err := c.probe(ctx, newcomer.ID); err != nil {
		return fmt.Errorf("the cluster cannot reach this node at %s; check --advertise-addr: %w", q.Contact.Addr, err)
	}
	if old := s.named(newcomer.Name); old != nil && old.ID != newcomer.ID && !old.Removed {
		if c.probe(ctx, old.ID) == nil {
			return refuse(ErrRefused, "a running node is already named %s: choose another name with --name", old.Name)
		}
	}
	// Between two clocks there is no majority, so a wrong one would stop both.
	if skew := c.peers.get(newcomer.ID).offset - c.wallOffset(); len(s.Members) == 1 && skew.Abs() > clock.Tolerance {
		return refuse(ErrRefused, "this node's clock is %s away from the cluster's: set it right first", skew.Abs().Round(time.Millisecond))
	}
	return ctx.Err()
}

// grant applies a request to s, and reports whether that changed it.
func (s *state) grant(q request, healthOf func(string) health) (bool, error) {
	switch q.Kind {
	case requestSync:
		return false, nil
	case requestJoin:
		if reads := q.Contact.reads(); reads < s.Format {
			return false, refuse(ErrRefused, "the cluster has format %d, and this version of paygrid reads %d: upgrade it", s.Format, reads)
		}
		if admitted, err := s.admit(q.Member); !admitted {
			return false, err
		}
		_, err := s.recordPlugins(q)
		return true, err
	case requestPlugins:
		return s.recordPlugins(q)
	case requestZone:
		m := s.member(q.Member.ID)
		if m == nil || m.Zone == q.Member.Zone {
			return false, nil
		}
		m.Zone = q.Member.Zone
		return true, nil
	case requestCatalog:
		if q.Repeat && s.CatalogVersion == q.CatalogVersion+1 && bytes.Equal(s.Catalog, q.Catalog) {
			return false, nil
		}
		if s.CatalogVersion != q.CatalogVersion {
			return false, refuse(ErrStale, "%v", ErrStale)
		}
		s.CatalogVersion, s.Catalog = s.CatalogVersion+1, q.Catalog
		return true, nil
	case requestDrain, requestUndrain, requestRemove:
		return s.retire(q)
	case requestResize:
		return s.resize(q.Shards, q.Replicas)
	case requestSplit:
		return s.split(q, healthOf)
	case requestBorn:
		if q.Group == metaGroup || s.unborn() != q.Group {
			return false, nil
		}
		s.Groups[q.Group].Unborn = false
		return true, nil
	case requestArrived:
		return s.arrive(q.Group, q.Epoch), nil
	default:
		return false, refuse(ErrRefused, "the cluster's leader does not know the request %q: finish the upgrade first", q.Kind)
	}
}

func (s *state) admit(newcomer member) (bool, error) {
	if s.member(newcomer.ID) != nil {
		return false, nil
	}
	if old := s.named(newcomer.Name); old != nil {
		old.Removed = true
	} else if len(s.Members) >= maxMembers {
		return false, refuse(ErrRefused, "a cluster has %d nodes at most", maxMembers)
	}
	s.Members = append(s.Members, member{ID: newcomer.ID, Name: newcomer.Name, Zone: newcomer.Zone})
	return true, nil
}

// resize only states the numbers, of which 0 changes nothing. The plan that follows each change does the rest.
func (s *state) resize(shards, replicas int) (bool, error) {
	nodes := len(slices.DeleteFunc(slices.Clone(s.Members), func(m member) bool { return m.Removed || m.Draining }))
	switch {
	case s.Format < format.V2:
		return false, refuse(ErrRefused, "a resize needs cluster format 2: finish the upgrade first")
	case replicas < 0 || shards > command.MaxShards:
		return false, refuse(ErrRefused, "a cluster has 1 or more replicas, and %d shards at most", command.MaxShards)
	case replicas > nodes && replicas != s.Replicas:
		return false, refuse(ErrRefused, "%d replicas need as many nodes, and the cluster has %d in service: add or undrain nodes first", replicas, nodes)
	case shards != 0 && shards < s.shards():
		return false, refuse(ErrRefused, "the cluster has %d shards, and shards never merge: for fewer, restore a backup into a new cluster", s.shards())
	}
	old := *s
	if s.Replicas = cmp.Or(replicas, s.Replicas); shards != 0 {
		s.WantedShards, s.WantedReason = shards, fmt.Sprintf("for a resize to %d shards", shards)
	}
	return s.Replicas != old.Replicas || s.WantedShards != old.WantedShards, nil
}

func (s *state) retire(q request) (bool, error) {
	m := s.named(q.Member.Name)
	switch {
	case m == nil && q.Kind == requestRemove && q.Repeat:
		return false, nil
	case m == nil:
		return false, refuse(ErrNoMember, "no node is named %q", q.Member.Name)
	case q.Kind == requestUndrain && m.Removed:
		return false, refuse(ErrRefused, "node %s is being removed", m.Name)
	case q.Kind != requestUndrain && !slices.ContainsFunc(s.Members, func(o member) bool { return o.ID != m.ID && !o.Draining && !o.Removed }):
		return false, refuse(ErrRefused, "no other node could take over from %s: add or undrain one first", m.Name)
	}
	old := *m
	m.Draining, m.Removed = q.Kind != requestUndrain, m.Removed || q.Kind == requestRemove
	return m.Draining != old.Draining || m.Removed != old.Removed, nil
}
