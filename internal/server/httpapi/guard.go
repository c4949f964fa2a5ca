package httpapi

import (
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/plugin"
)

// admit finds out who calls, and refuses one who may not use the route.
func (s *Server) admit(r *route, c *call) (err error) {
	if err := s.checkBrowser(c.request); err != nil || r.public {
		return err
	}
	scheme, secret, _ := strings.Cut(c.request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		secret = ""
	}
	if c.caller, err = s.options.Guard.Authenticate(strings.TrimSpace(secret)); err != nil {
		c.Header().Set("WWW-Authenticate", `Bearer realm="paygrid"`)
		return err
	}
	if err := c.takeShare(); err != nil {
		return err
	}
	c.backend = c.caller.RestrictAdmitted(s.options.Backend)
	switch {
	case r.anyScope:
		return nil
	case r.plugin != "":
		return c.caller.Allow(r.role, auth.Resource{Plugin: r.plugin, Tenants: r.tenants})
	default:
		return c.caller.Allow(r.role, auth.Resource{Map: c.mapName, Queue: c.request.PathValue("queue")})
	}
}

// takeShare counts the request and its connection against the caller's token.
func (c *call) takeShare() error {
	if err := c.seat().Take(c.caller); err != nil {
		c.Header().Set("Connection", "close")
		return err
	}
	retryAfter, err := c.caller.Admit()
	if err != nil {
		c.Header().Set("Retry-After", strconv.Itoa(int(retryAfter/time.Second)+1))
	}
	return err
}

// withCaller returns the request as a plugin gets it.
func (s *Server) withCaller(c *call) *http.Request {
	if c.caller == nil || s.options.Guard.Open() {
		return c.request
	}
	caller := plugin.Caller{Name: c.caller.Name, Systems: c.caller.Systems, Merchants: c.caller.Merchants}
	return c.request.WithContext(plugin.WithCaller(c.request.Context(), caller))
}

func (c *call) mayRead(resource auth.Resource) bool {
	return c.caller.Allow(auth.Read, resource) == nil
}

// checkBrowser refuses what a web page of another origin makes a browser send.
func (s *Server) checkBrowser(request *http.Request) error {
	// A page can point its own name at 127.0.0.1 and so become of the same origin. It has no
	// token though, so with tokens a proxy on this machine may pass on any name.
	if s.options.Loopback && s.options.Guard.Open() && !isLocalName(request.Host) {
		return api.ErrForbidden.With("Host: a node on loopback without tokens answers only to localhost and IP addresses, not %.100q", request.Host)
	}
	if request.Header["Origin"] == nil && request.Header["Sec-Fetch-Site"] == nil {
		return nil
	}
	// Reads count as writes, since they restart idle times and start work. A link to the index is harmless.
	probe := *request
	if request.URL.Path != "/" {
		probe.Method = http.MethodPost
	}
	if err := new(http.CrossOriginProtection).Check(&probe); err != nil {
		return api.ErrForbidden.With("Origin: a web page of another origin may not call this API")
	}
	return nil
}

func isLocalName(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	if name == "" || strings.EqualFold(name, "localhost") {
		return true
	}
	_, err := netip.ParseAddr(name)
	return err == nil
}
