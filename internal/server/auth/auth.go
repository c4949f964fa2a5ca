// Package auth owns tokens and roles: who a caller is, and what they may touch.
package auth

import (
	"crypto/sha256"
	"slices"

	"github.com/paygrid/paygrid/config"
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

// A Resource is what a request touches. At most one name is set; none means the whole cluster.
type Resource struct {
	Map, Queue, Plugin string
	Tenants            bool // the plugin's route keeps tenants apart
}

// A Guard knows the configured tokens.
type Guard struct {
	// Keyed by hash, so that the time of a look-up says nothing about a secret.
	callers map[[sha256.Size]byte]*Caller
}

// NewGuard returns a guard for validated tokens. With none, everybody is an admin. Only a tenant's
// token needs the definitions.
func NewGuard(tokens []config.Token, definitions func() (*catalog.Catalog, error)) *Guard {
	guard := &Guard{callers: map[[sha256.Size]byte]*Caller{}}
	for _, token := range tokens {
		guard.callers[sha256.Sum256([]byte(token.Secret))] = &Caller{
			Name: token.Name, Role: Role(slices.Index(roleNames, token.Role)),
			maps: token.Maps, queues: token.Queues, plugins: token.Plugins,
			Systems: token.Systems, Merchants: token.Merchants, tenant: token.IsTenant(), definitions: definitions,
		}
	}
	return guard
}

// Open reports whether callers need no token.
func (g *Guard) Open() bool { return len(g.callers) == 0 }

// Authenticate returns the caller that a secret belongs to.
func (g *Guard) Authenticate(secret string) (*Caller, error) {
	if g.Open() {
		return &Caller{Name: "anonymous", Role: Admin}, nil
	}
	if caller, ok := g.callers[sha256.Sum256([]byte(secret))]; ok {
		return caller, nil
	}
	return nil, api.ErrUnauthenticated
}

// A Caller is the holder of a token.
type Caller struct {
	Name               string
	Role               Role
	Systems, Merchants []string

	maps, queues, plugins []string
	tenant                bool
	definitions           func() (*catalog.Catalog, error)
}

// Allow returns nil if the caller has the role on the resource.
func (c *Caller) Allow(role Role, resource Resource) error {
	if c.Role < role {
		return api.ErrForbidden.With("token %s has the role %s, and this needs %s", c.Name, c.Role, role)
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
