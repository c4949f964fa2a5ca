package httpapi

import (
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

// A Reload says what each node did. Any with an error or a key that needs a restart does not run with all of its file.
type Reload struct {
	Nodes []api.Reloaded `json:"nodes"`
}

func (s *Server) reloadRoutes() []route {
	return []route{{
		pattern: "POST /v1/config/reload", summary: "Have every node read its file again; a fault in any changes none",
		role: auth.Admin, answer: Reload{}, handle: s.reload,
	}}
}

func (s *Server) reload(c *call) error {
	c.seat().Leave() // an admin who removes this very token still gets the answer
	nodes, err := s.options.Admin.Reload(c.ctx, api.Requester{Token: c.caller.Name, Address: c.request.RemoteAddr})
	return c.reply(Reload{nodes}, err)
}
