package httpapi

import (
	"cmp"
	"net/http"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/console"
)

// consoleRoutes have no summary: they change with the page that they ship with, and are no part of
// the API. The files need no token, since they hold no data and are what asks for one.
func (s *Server) consoleRoutes() []route {
	return []route{
		{pattern: "GET /{$}", public: true, lenient: true, handle: consoleFile},
		{pattern: "GET /console/{file}", public: true, lenient: true, handle: consoleFile},
		{pattern: "GET /console/status", anyScope: true, params: []param{{name: "since"}}, handle: s.consoleStatus},
	}
}

func consoleFile(c *call) error {
	name := cmp.Or(c.request.PathValue("file"), "index.html")
	data, contentType, err := console.File(name)
	if err != nil {
		return api.ErrNotFound.With("path: the console has no file %.100q", name)
	}
	c.Header().Set("Content-Security-Policy", console.Policy)
	c.Header().Set("Referrer-Policy", "no-referrer")
	c.Header().Set("Cache-Control", "no-cache") // an upgrade must not leave old modules beside new ones
	c.send(http.StatusOK, contentType, data)
	return nil
}

func (s *Server) consoleStatus(c *call) error {
	since, err := c.number("since", 0, 0, time.Now().Add(api.MaxTTL).UnixMilli())
	if err != nil {
		return err
	}
	status := s.options.Console.Status(c.ctx, c.caller, s.askAs(c), time.UnixMilli(since))
	status.Caller.Anonymous = s.options.Guard.Open()
	return c.reply(status, nil)
}
