package httpapi

import (
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

// Limits lists limits.
type Limits struct {
	Limits []api.LimitStats `json:"limits"`
}

// A Maximum is a limit's new size.
type Maximum struct {
	Max *int `json:"max" minimum:"0" nullable:"false"`
}

func (s *Server) limitRoutes() []route {
	override := []param{{name: "value", about: "The value of the limit's field, or the hash tag, that the override is for"}}
	return []route{
		{pattern: "GET /v1/limits", summary: "List limits with their use", anyScope: true, answer: Limits{}, handle: s.listLimits},
		{pattern: "GET /v1/limits/{map}", summary: "List one map's limits with their use", answer: Limits{}, handle: s.listLimits},
		{
			pattern: "PUT /v1/limits/{map}/{limit}", summary: "Set a limit's maximum, or its override for one value",
			role: auth.Admin, params: override, body: Maximum{}, handle: s.setLimit,
		},
		{
			pattern: "DELETE /v1/limits/{map}/{limit}", summary: "Remove a limit's override for one value",
			role: auth.Admin, params: override, handle: s.removeOverride,
		},
	}
}

func (s *Server) listLimits(c *call) error {
	all, err := s.options.Admin.Limits(c.ctx, c.mapName)
	return c.reply(Limits{only(all, func(l *api.LimitStats) bool { return c.mayRead(auth.Resource{Map: l.Map}) })}, err)
}

func (s *Server) setLimit(c *call) error {
	var body Maximum
	if err := c.readJSON(&body); err != nil {
		return err
	}
	if body.Max == nil || *body.Max < 0 {
		return api.ErrInvalid.With("max: expected a whole number, 0 or more")
	}
	if c.query.Has("value") && c.query.Get("value") == "" {
		return api.ErrInvalid.With("value: must not be empty; leave it out to set the limit itself")
	}
	c.change = []any{"max", *body.Max}
	return c.done(s.options.Admin.SetLimit(c.ctx, c.mapName, c.request.PathValue("limit"), c.query.Get("value"), *body.Max))
}

func (s *Server) removeOverride(c *call) error {
	if c.query.Get("value") == "" {
		return api.ErrInvalid.With("value: name the override to remove; a whole limit goes with PUT /v1/config")
	}
	return c.done(s.options.Admin.SetLimit(c.ctx, c.mapName, c.request.PathValue("limit"), c.query.Get("value"), -1))
}
