package cluster

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const resolveTimeout = 2 * time.Second

var errWrongKey = errors.New("its gossip key differs from this node's")

// A greeting is how nodes introduce themselves by address, in both directions, whether or not they
// have a cluster yet.
type greeting struct {
	From   contact `json:"from"`
	Run    string  `json:"run"`
	Member member  `json:"member"`
	Proof  []byte  `json:"proof"`            // of the gossip key
	Glance bool    `json:"glance,omitempty"` // asks only who is there

	ClusterID string `json:"cluster_id,omitempty"` // the node's own, or the pinned one
	Network   string `json:"network,omitempty"`    // empty on a node without a cluster
	Version   uint64 `json:"version,omitempty"`
	Expect    int    `json:"expect,omitempty"`

	// In answers only.
	Known []contact `json:"known,omitempty"`
	State *state    `json:"state,omitempty"`
	Twin  string    `json:"twin,omitempty"` // where another live node has the greeter's ID
}

func (c *Cluster) greeting() greeting {
	g := greeting{
		From: c.self, Run: c.run, Member: c.asMember(), Proof: proof(c.keyring.GetPrimaryKey(), c.run),
		ClusterID: c.options.ClusterID, Expect: c.options.Expect,
	}
	if s := c.state.Load(); s != nil {
		g.ClusterID, g.Network, g.Version = s.ClusterID, s.network(), s.Version
	}
	return g
}

func (c *Cluster) asMember() member {
	return member{ID: c.NodeID(), Name: c.Name(), Zone: c.options.Zone, Plugins: c.options.Plugins}
}

// proof catches a wrong key early, with a clear message. It is TLS that keeps strangers out.
func proof(key []byte, run string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(fmt.Appendf(nil, "paygrid greeting %d %s", len(key), run))
	return mac.Sum(nil)
}

// foreignTo reports whether two nodes can never be in one cluster.
func (g greeting) foreignTo(other greeting) bool {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	return differ(g.ClusterID, other.ClusterID) || differ(g.Network, other.Network)
}

func (c *Cluster) answerGreeting(ctx context.Context, request []byte) []byte {
	var theirs greeting
	if json.Unmarshal(request, &theirs) != nil || !c.accepts(theirs) {
		return encode(greeting{})
	}
	if ours := c.greeting(); theirs.Glance || theirs.foreignTo(ours) || theirs.From.ID == c.NodeID() {
		return encode(ours)
	}
	if twin := c.findTwin(ctx, theirs); twin != "" {
		ours := c.greeting()
		ours.Twin = twin
		return encode(ours)
	}
	// The greeter is noted before our own side is read. See bootstrap.
	known := c.bootstrap.meet(theirs, c.state.Load() == nil)
	ours := c.greeting()
	ours.Known = known
	c.peers.learn(theirs.From, true)
	if s := c.state.Load(); s != nil {
		ours.Known, ours.State = c.contacts(), s.newerThan(theirs.Version)
	}
	return encode(ours)
}

// findTwin returns the address at which another process is running with the greeter's ID, if any.
func (c *Cluster) findTwin(ctx context.Context, theirs greeting) string {
	known := c.peers.get(theirs.From.ID)
	if !known.up || known.Addr == theirs.From.Addr {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	glance := c.greeting()
	glance.Glance = true
	if there, err := c.greet(ctx, known.Addr, glance); err == nil && there.From.ID == known.ID && there.Run != theirs.Run {
		return known.Addr
	}
	return ""
}

func (c *Cluster) greet(ctx context.Context, address string, ours greeting) (greeting, error) {
	var theirs greeting
	reply, err := c.mux.Greet(ctx, address, encode(ours))
	if err == nil {
		err = json.Unmarshal(reply, &theirs)
	}
	if err == nil && !c.accepts(theirs) {
		err = errWrongKey
	}
	return theirs, err
}

// An encounter is the outcome of greeting one address.
type encounter struct {
	greeting
	address string
	listed  bool // in --join
	err     error
}

// survey greets the addresses in --join and the given ones, and then those that the answers
// name, until no new address turns up. It leaves out this node.
func (c *Cluster) survey(ctx context.Context, addresses []string) []encounter {
	var (
		mu         sync.Mutex
		group      sync.WaitGroup
		encounters []encounter
		listed     = map[string]bool{}
		seen       = map[string]bool{c.Addr(): true}
		visit      func(address string) // with mu held
	)
	ours := c.greeting()
	visit = func(address string) {
		if address == "" || seen[address] || len(seen) > 4*maxMembers {
			return
		}
		seen[address] = true
		group.Go(func() {
			theirs, err := c.greet(ctx, address, ours)
			mu.Lock()
			defer mu.Unlock()
			if theirs.Run != c.run {
				encounters = append(encounters, encounter{greeting: theirs, address: address, err: err})
			}
			for _, known := range theirs.Known {
				visit(known.Addr)
			}
		})
	}
	mu.Lock()
	for _, address := range addresses {
		visit(address)
	}
	for _, name := range c.options.Join {
		group.Go(func() {
			resolved, err := resolve(ctx, name)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				listed[name], encounters = true, append(encounters, encounter{address: name, err: err})
			}
			for _, address := range resolved {
				listed[address] = true
				visit(address)
			}
		})
	}
	mu.Unlock()
	group.Wait()
	for i := range encounters {
		encounters[i].listed = listed[encounters[i].address]
	}
	return encounters
}

func resolve(ctx context.Context, name string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	host, port, _ := net.SplitHostPort(name) // checked with the options
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	for i, ip := range addresses {
		addresses[i] = net.JoinHostPort(ip, port)
	}
	return addresses, err
}

func (c *Cluster) twinError(address string) error {
	return fmt.Errorf("node %s is already running at %s, and the data folder %s is a copy of its own: "+
		"to add a node, start it with an empty folder", c.Name(), address, c.folder.dir)
}
