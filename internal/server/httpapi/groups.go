package httpapi

import (
	"context"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

// QueueGroups lists the groups of a queue that have tasks.
type QueueGroups struct {
	Groups []api.GroupStats `json:"groups"`
}

func (s *Server) groupRoutes() []route {
	const path = queuePath + "/groups"
	which := []param{{name: "group", about: "The group's name"}}
	return []route{
		{pattern: "GET " + path, summary: "List a queue's groups with their backlogs and errors", answer: QueueGroups{}, handle: s.listGroups},
		{
			pattern: "POST " + path + "/retry", summary: "Try a group's failed tasks again now",
			role: auth.Admin, params: which, actsAgain: true, answer: Count{},
			handle: func(c *call) error { return c.ackGroup(s.options.Admin.RetryGroup) },
		},
		{
			pattern: "POST " + path + "/drop", summary: "Forget all of a group's tasks",
			role: auth.Admin, params: which, actsAgain: true, answer: Count{},
			handle: func(c *call) error { return c.ackGroup(s.options.Admin.DropGroup) },
		},
	}
}

func (s *Server) listGroups(c *call) error {
	groups, err := s.options.Admin.Groups(c.ctx, c.subscription())
	return c.reply(QueueGroups{groups}, err)
}

func (c *call) ackGroup(settle func(ctx context.Context, queue, group string) (int, error)) error {
	group := c.query.Get("group")
	if group == "" {
		return api.ErrInvalid.With("group: give the name of one")
	}
	n, err := settle(c.ctx, c.subscription(), group)
	c.change = []any{"group", group, "count", n}
	return c.reply(Count{int64(n)}, err)
}
