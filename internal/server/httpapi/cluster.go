package httpapi

import (
	"slices"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

// Maps lists maps.
type Maps struct {
	Maps []api.MapStats `json:"maps"`
}

// Digests lists the hashes of one node's replicas.
type Digests struct {
	Digests []api.Digest `json:"digests"`
}

func (s *Server) clusterRoutes() []route {
	admin := s.options.Admin
	hold := func(held bool) func(*call) error {
		return func(c *call) error { return c.done(admin.Hold(c.ctx, held)) }
	}
	drain := func(draining bool) func(*call) error {
		return func(c *call) error { return c.done(admin.Drain(c.ctx, c.request.PathValue("node"), draining)) }
	}
	return []route{
		{
			pattern: "GET /v1/cluster", summary: "List nodes and shards", answer: api.ClusterStatus{},
			handle: func(c *call) error { return c.reply(admin.Cluster(c.ctx)) },
		},
		{
			pattern: "GET /v1/cluster/doctor", summary: "Check the cluster's health, and say what to do", answer: api.Diagnosis{},
			handle: func(c *call) error { return c.reply(s.options.Examine(c.ctx, s.askAs(c))) },
		},
		{
			pattern: "GET /v1/archive", summary: "Show each shard's lag in the archive, and the span that can be restored", answer: api.ArchiveStatus{},
			handle: func(c *call) error { return c.reply(s.options.Archive(c.ctx), nil) },
		},
		{
			pattern: "GET /v1/node/digests", summary: "Hash the state of each replica on this node", role: auth.Admin, answer: Digests{},
			handle: func(c *call) error {
				digests, err := admin.Digests()
				return c.reply(Digests{digests}, err)
			},
		},
		{pattern: "POST /v1/cluster/hold", summary: "Stop all expiry and delivery", role: auth.Admin, handle: hold(true)},
		{pattern: "POST /v1/cluster/resume", summary: "Resume expiry and delivery", role: auth.Admin, handle: hold(false)},
		{pattern: "POST /v1/cluster/resize", summary: "Begin to change the number of shards or replicas", role: auth.Admin, body: api.Resize{}, handle: s.resize},
		{pattern: "POST /v1/nodes/{node}/drain", summary: "Begin to move a node's replicas away", role: auth.Admin, handle: drain(true)},
		{pattern: "POST /v1/nodes/{node}/undrain", summary: "Let a drained node take replicas again", role: auth.Admin, handle: drain(false)},
		{
			pattern: "DELETE /v1/nodes/{node}", summary: "Remove a node from the cluster", role: auth.Admin,
			handle: func(c *call) error { return c.done(admin.RemoveNode(c.ctx, c.request.PathValue("node"))) },
		},
		{pattern: "GET /v1/maps", summary: "List maps with their sizes", anyScope: true, answer: Maps{}, handle: s.listMaps},
		{pattern: "GET /v1/maps/{map}", summary: "Show one map's sizes and indexes", answer: api.MapStats{}, handle: s.showMap},
	}
}

func (s *Server) resize(c *call) error {
	var size api.Resize
	if err := c.readJSON(&size); err != nil {
		return err
	}
	if size.Shards != nil {
		c.change = []any{"shards", *size.Shards}
	}
	if size.Replicas != nil {
		c.change = append(c.change, "replicas", *size.Replicas)
	}
	return c.done(s.options.Admin.Resize(c.ctx, size))
}

func (s *Server) listMaps(c *call) error {
	all, err := s.options.Admin.Maps(c.ctx)
	return c.reply(Maps{only(all, func(m *api.MapStats) bool { return c.mayRead(auth.Resource{Map: m.Name}) })}, err)
}

func (s *Server) showMap(c *call) error {
	all, err := s.options.Admin.Maps(c.ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, func(m api.MapStats) bool { return m.Name == c.mapName })
	if i < 0 {
		return api.ErrNotFound.With("map: none is named %.140q; a map exists from its declaration or its first write", c.mapName)
	}
	return c.reply(all[i], nil)
}
