package hazelcast

import (
	"fmt"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
)

const (
	typeAuthentication       protocol.Type = 0x000100
	typeCustomAuthentication protocol.Type = 0x000200

	statusAuthenticated     = 0
	statusCredentialsFailed = 1

	serializationVersion = 1
	mapServiceName       = "hz:impl:mapService"
)

// The release of Hazelcast that clients are told they have reached.
const versionMajor, versionMinor = 5, 7

// authenticate answers a connection's first message. A token's secret is the password, or else the
// client's token credentials.
func (s *session) authenticate(in *protocol.Message) error {
	if in.Type != typeAuthentication && in.Type != typeCustomAuthentication {
		return fmt.Errorf("%w: the first message must authenticate", protocol.ErrMalformed)
	}
	in.Int() // the partition
	s.client = in.UUID()
	clusterName := in.Text()
	if in.Type == typeAuthentication {
		in.Text() // the user's name
	}
	caller, err := s.Guard.Authenticate(in.Text())
	if in.Err() != nil {
		return in.Err()
	}
	current := s.refreshView()
	if !current.serving {
		return api.ErrUnavailable // the client tries the next address
	}
	if err == nil && clusterName != s.ClusterName {
		err = fmt.Errorf("it asked for the cluster %.80q, and cluster.name is %q", clusterName, s.ClusterName)
	}
	if err == nil {
		s.seat.HangUp = auth.HangUp(s.conn)
		if err := s.seat.Take(caller); err != nil { // a client that is told of bad credentials gives up for good
			s.Logger.Warn("a Hazelcast client was refused", "client", s.conn.RemoteAddr(), "cause", err)
			return err
		}
	}
	status := byte(statusAuthenticated)
	if err != nil {
		s.Logger.Warn("a Hazelcast client was refused", "client", s.conn.RemoteAddr(), "cause", err)
		s.Audit.Refused(s.attempt("login", "cluster"), api.ErrUnauthenticated)
		status, current = statusCredentialsFailed, &view{}
	} else {
		s.caller, s.backend = caller, caller.Restrict(s.Backend)
		s.mu.Lock()
		s.sessions[s] = true
		s.mu.Unlock()
	}
	s.out.send(current.greeting(protocol.Response(in.Type+1, in.ID).Byte(status)).Finish())
	return err
}

func (v *view) greeting(out *protocol.Builder) *protocol.Builder {
	out.UUID(v.self.id).Byte(serializationVersion).Int(partitions).UUID(v.clusterID)
	out.Bool(false) // failover to other clusters
	out.Int(v.version).Int(v.version)
	if v.serving {
		v.self.writeAddress(out)
	} else {
		out.Bytes(nil)
	}
	out.Text(fmt.Sprintf("%d.%d.0", versionMajor, versionMinor))
	out.Bytes(nil).Bytes(nil) // the ports and the token of thread-per-core members
	v.writeMembers(out)
	v.writePartitions(out)
	return out.Begin().Text("clusterVersion").Text(fmt.Sprintf("%d.%d", versionMajor, versionMinor)).End()
}

// createProxy is where getQueue and its kind fail. A map exists from its first write.
func (c *call) createProxy() error {
	err := c.readProxy()
	if err == nil {
		c.openMap()
	}
	return err
}

func (c *call) readProxy() error {
	c.mapName = c.in.Text()
	if service := c.in.Text(); service != mapServiceName {
		return unsupportedStructure(service, c.mapName)
	}
	return checkMapName(c.mapName)
}

// destroyProxy empties a map and drops its clients' locks. Its definition stays.
func (c *call) destroyProxy() error {
	if err := c.readProxy(); err != nil {
		return err
	}
	return c.audited("map.destroy", c.destroy)
}

func (c *call) destroy() error {
	if _, err := c.removeSelected(c.everything(), asClear, nil); err != nil {
		return err
	}
	c.announce(mapDestroyed, 0)
	_, err := api.RemoveWhere(c.ctx, c.backend, api.Query{Map: api.LockMap(c.mapName), Where: "this LIKE '" + holderKind + "%'"})
	return err
}

func checkMapName(name string) error {
	if err := config.CheckName(name); err != nil {
		return api.ErrInvalid.With("map: %v", err)
	}
	return nil
}
