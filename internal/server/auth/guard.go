package auth

import (
	"crypto/sha256"
	"slices"
	"sync/atomic"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
)

// A digest stands for a secret, so that the time of a look-up says nothing about it.
type digest = [sha256.Size]byte

// nobody is the digest under which an open guard keeps everybody.
var nobody digest

// A Guard knows the configured tokens.
type Guard struct {
	tokens      atomic.Pointer[map[digest]*token]
	definitions func() (*catalog.Catalog, error)
}

// NewGuard returns a guard for validated tokens. With none, everybody is an admin. Only a tenant's
// token needs the definitions.
func NewGuard(tokens []config.Token, definitions func() (*catalog.Catalog, error)) *Guard {
	guard := &Guard{definitions: definitions}
	guard.tokens.Store(new(map[digest]*token))
	guard.Replace(tokens)
	return guard
}

// Replace takes other tokens, one call at a time. A secret that stays keeps its connections, which have its new
// rights from their next call. One that goes loses them.
func (g *Guard) Replace(tokens []config.Token) {
	wanted := map[digest]config.Token{}
	for _, settings := range tokens {
		wanted[sha256.Sum256([]byte(settings.Secret))] = settings
	}
	if len(tokens) == 0 {
		wanted[nobody] = config.Token{Name: "anonymous", Role: Admin.String()}
	}
	before, next := *g.tokens.Load(), map[digest]*token{}
	for secret, settings := range wanted {
		t := before[secret]
		if t == nil {
			t = new(token)
		}
		t.configure(&settings, &Caller{
			Name: settings.Name, Role: Role(slices.Index(roleNames, settings.Role)), token: t,
			maps: settings.Maps, queues: settings.Queues, plugins: settings.Plugins,
			Systems: settings.Systems, Merchants: settings.Merchants, tenant: settings.IsTenant(), definitions: g.definitions,
		})
		next[secret] = t
	}
	g.tokens.Store(&next)
	for secret, t := range before {
		if next[secret] == nil {
			t.revoke()
		}
	}
}

// Open reports whether callers need no token.
func (g *Guard) Open() bool { return (*g.tokens.Load())[nobody] != nil }

// Authenticate returns the caller that a secret belongs to.
func (g *Guard) Authenticate(secret string) (*Caller, error) {
	tokens := *g.tokens.Load()
	t := tokens[nobody]
	if t == nil {
		t = tokens[sha256.Sum256([]byte(secret))]
	}
	if t == nil {
		return nil, api.ErrUnauthenticated
	}
	return t.latest.Load(), nil
}

var (
	tokenConnections = metric.Gauge("paygrid_token_connections", "Open connections of a token to this node, on all ports.", "token")
	tokenRefused     = metric.Counter("paygrid_token_refused_total", "Calls and connections that were refused, past a token's rate or max_connections.", "token", "bound")
)

// Report gives the figures of each token that has a share.
func (g *Guard) Report(to metric.Scrape) {
	for _, t := range *g.tokens.Load() {
		t.mu.Lock()
		open, bounded := len(t.seats), t.maxConnections > 0 || t.rate.Load() != nil
		t.mu.Unlock()
		if name := t.latest.Load().Name; bounded {
			tokenConnections.Report(to, float64(open), name)
			tokenRefused.Report(to, float64(t.tooFast.Load()), name, "rate")
			tokenRefused.Report(to, float64(t.tooMany.Load()), name, "max_connections")
		}
	}
}
