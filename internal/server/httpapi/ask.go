package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

// askAs lets the node read a plugin's route with the rights of a call that it has admitted. A refusal is
// not audited, since the caller did not ask for that route.
func (s *Server) askAs(c *call) api.Ask {
	return func(ctx context.Context, path string) (_ json.RawMessage, err error) {
		r := s.pluginRoute("GET " + path)
		if r == nil {
			return nil, api.ErrNotFound
		}
		if err := c.caller.Allow(r.role, auth.Resource{Plugin: r.plugin, Tenants: r.tenants}); err != nil {
			return nil, err
		}
		defer s.catchPanic(r, &err)
		request := &http.Request{Method: http.MethodGet, URL: &url.URL{Path: path}, Header: http.Header{}, Body: http.NoBody}
		kept := &keptAnswer{header: http.Header{}}
		inner := &call{ResponseWriter: kept, request: request.WithContext(ctx), ctx: ctx, caller: c.caller, timeout: c.timeout, renewed: time.Now()}
		if err := r.handle(inner); err != nil || inner.status != http.StatusOK || !json.Valid(kept.Bytes()) {
			return nil, api.ErrUnavailable
		}
		return kept.Bytes(), nil
	}
}

func (s *Server) pluginRoute(pattern string) *route {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, r := range s.routes {
		if r.pattern == pattern && r.plugin != "" {
			return r
		}
	}
	return nil
}

// A keptAnswer is an http.ResponseWriter whose status the call around it sees.
type keptAnswer struct {
	bytes.Buffer
	header http.Header
}

func (a *keptAnswer) Header() http.Header { return a.header }
func (*keptAnswer) WriteHeader(int)       {}
