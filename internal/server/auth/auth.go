// Package auth owns tokens and roles: who a caller is, what they may touch, and their share of a node.
package auth

import (
	"slices"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Role is how much a caller may do. Each includes those before it.
type Role uint8

// The roles.
const (
	Read Role = iota
	Write
	Admin
)

var roleNames = []string{"read", "write", "admin"}

func (r Role) String() string { return roleNames[r] }

// cardKeys has the development key of plugin cardpay. It is closed by its name, which also a node that lacks
// the plugin knows, in any cluster format.
const cardKeys = "cardpay.keys"

// A Resource is what a request touches. At most one name is set; none means the whole cluster.
type Resource struct {
	Map, Queue, Plugin string
	Tenants            bool // the plugin's route keeps tenants apart
}

// A Caller is the holder of a token. Its fields are as of when it authenticated.
type Caller struct {
	Name               string
	Role               Role
	Systems, Merchants []string

	token                 *token
	maps, queues, plugins []string
	tenant                bool
	definitions           func() (*catalog.Catalog, error)
}

// Latest returns the caller as reloads have left its token.
func (c *Caller) Latest() *Caller { return c.token.latest.Load() }

// Allow returns nil if the caller has the role on the resource, by the rights that its token has now.
func (c *Caller) Allow(role Role, resource Resource) error {
	if c = c.Latest(); c.token.revoked.Load() {
		return errRevoked
	}
	if c.Role < role {
		return api.ErrForbidden.With("token %s has the role %s, and this needs %s", c.Name, c.Role, role)
	}
	if resource.Map == cardKeys {
		return api.ErrForbidden.With("map %s may hold a card key, and no token reaches it", cardKeys)
	}
	if c.tenant {
		if err := c.confine(resource); err != nil {
			return err
		}
	}
	switch {
	case len(c.maps)+len(c.queues)+len(c.plugins) == 0,
		resource.Map != "" && slices.Contains(c.maps, api.BaseMap(resource.Map)),
		resource.Queue != "" && slices.Contains(c.queues, resource.Queue),
		resource.Plugin != "" && slices.Contains(c.plugins, resource.Plugin):
		return nil
	}
	return api.ErrForbidden.With("token %s reaches only the maps %q, the queues %q and the plugins %q", c.Name, c.maps, c.queues, c.plugins)
}
