package hazelcast

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/paygrid/paygrid/cluster"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
)

const (
	partitions = serial.Partitions // a client refuses a cluster whose count changes

	typeMembersView    protocol.Type = 0x000302
	typePartitionsView protocol.Type = 0x000303

	// A client takes a member list only if its version is above the last that it had from any node.
	// Nodes share no counter, so the version is the time in seconds, and the list is sent again
	// at intervals in case one was passed over.
	versionEpoch = 1_700_000_000
	viewInterval = 5 * time.Second
)

// A view is the cluster as clients are told of it: the nodes that serve this protocol and are not dead.
type view struct {
	version   int32
	clusterID protocol.UUID
	self      member
	members   []member
	// serving is false while the node starts, and while it is cut off from most others. Its clients are
	// then better off elsewhere, and must not be told that those others are gone.
	serving bool
}

type member struct {
	id         protocol.UUID
	node, name string
	host       string
	port       int32
}

func newUUID() protocol.UUID { return protocol.UUID{High: rand.Uint64(), Low: rand.Uint64() | 1} }

func uuidOf(id string) protocol.UUID {
	sum := sha256.Sum256([]byte(id))
	return protocol.UUID{High: binary.BigEndian.Uint64(sum[:]), Low: binary.BigEndian.Uint64(sum[8:])}
}

// reachable returns the nodes that clients can connect to, and whether most of the cluster is dead.
func reachable(nodes []cluster.Member) (members []member, cutOff bool) {
	dead := 0
	for _, node := range nodes {
		host, portText, err := net.SplitHostPort(node.Advertise["hazelcast"])
		if node.State == "dead" {
			dead++
		} else if err == nil {
			port, _ := strconv.ParseUint(portText, 10, 16) // of a bound port
			members = append(members, member{uuidOf(node.ID), node.ID, node.Name, host, int32(port)})
		}
	}
	return members, 2*dead > len(nodes)
}

// refreshView returns the view as of now.
func (s *Server) refreshView() *view {
	s.mu.Lock()
	defer s.mu.Unlock()
	members, cutOff := reachable(s.Cluster.Members())
	next := &view{version: int32(s.Now().Unix() - versionEpoch), clusterID: uuidOf(s.Cluster.ID()), members: members}
	if i := slices.IndexFunc(members, func(m member) bool { return m.node == s.Cluster.NodeID() }); i >= 0 {
		next.self, next.serving = members[i], s.Started() && !cutOff
	}
	if last := s.view.Load(); last != nil && slices.Equal(last.members, members) {
		next.version = max(next.version, last.version)
	} else if last != nil {
		next.version = max(next.version, last.version+1)
	}
	s.view.Store(next)
	return next
}

func (s *Server) followCluster() {
	interval := time.NewTicker(viewInterval)
	defer interval.Stop()
	for told := int32(0); s.reading.Err() == nil; {
		changed := s.Cluster.Changed()
		current := s.refreshView()
		s.running.Go(s.noteDefinitions)
		for _, session := range s.connected() {
			session.dropTransactions(s.Now())
			if !current.serving {
				session.end()
			} else if current.version != told {
				s.running.Go(session.sendView) // a client that has stopped reading delays no other
			}
		}
		told = current.version
		select {
		case <-changed:
		case <-interval.C:
		case <-s.reading.Done():
		}
	}
}

func (c *call) addClusterViewListener() error {
	c.state.Lock()
	c.viewCall = &c.in.ID
	c.state.Unlock()
	c.sendView()
	return nil
}

func (s *session) sendView() {
	s.state.Lock()
	id := s.viewCall
	s.state.Unlock()
	if current := s.view.Load(); id != nil && current.serving {
		s.out.send(current.writeMembers(protocol.Event(typeMembersView, *id, -1).Int(current.version)).Finish())
		s.out.send(current.writePartitions(protocol.Event(typePartitionsView, *id, -1).Int(current.version)).Finish())
	}
}

func (m *member) writeAddress(out *protocol.Builder) {
	out.Begin().Fixed().Int(m.port).Text(m.host).End()
}

func (v *view) writeMembers(out *protocol.Builder) *protocol.Builder {
	out.Begin()
	for _, m := range v.members {
		out.Begin().Fixed().UUID(m.id).Bool(false) // not a lite member
		m.writeAddress(out)
		out.Begin().Text("paygrid.node").Text(m.name).End()
		out.Begin().Fixed().Byte(versionMajor).Byte(versionMinor).Byte(0).End()
		out.Begin().End() // no addresses for other protocols
		out.End()
	}
	return out.End()
}

func (v *view) writePartitions(out *protocol.Builder) *protocol.Builder {
	out.Begin()
	for i := range v.members {
		out.Fixed()
		for partition := i; partition < partitions; partition += len(v.members) {
			out.Int(int32(partition))
		}
	}
	return v.writeIDs(out.End())
}

func (v *view) writeIDs(out *protocol.Builder) *protocol.Builder {
	out.Fixed()
	for _, m := range v.members {
		out.UUID(m.id)
	}
	return out
}

// eventPartition is the partition of a key's events, which keeps them in order in the client.
func eventPartition(key string) int32 { return int32(xxhash.Sum64String(key) % partitions) }

// reports tells whether a key's events are this node's to send to a client that listens on every node.
func (v *view) reports(key string) bool {
	return v.serving && v.members[int(eventPartition(key))%len(v.members)].id == v.self.id
}
