package httpapi

import (
	"cmp"
	"context"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

// Listeners lists listeners.
type Listeners struct {
	Listeners []api.SubscriptionStats `json:"listeners"`
}

// DeadLetters lists what a listener or queue gave up.
type DeadLetters struct {
	DeadLetters []Letter `json:"dead_letters"`
}

// A Letter is an event or task that was given up.
type Letter struct {
	ID   string `json:"id"`
	Type string `json:"type"`
	Key
	Value
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"`
	Created  time.Time `json:"created"`
}

func (s *Server) listenerRoutes() []route {
	const path = "/v1/listeners/{map}/{listener}"
	return append(s.subscriptionRoutes(path, "listener"),
		route{pattern: "GET /v1/listeners", summary: "List listeners with their backlogs", anyScope: true, answer: Listeners{}, handle: s.listListeners},
		route{
			pattern: "DELETE " + path, summary: "Remove a listener that a plugin attached and no longer serves",
			role: auth.Admin, params: []param{forceParam}, handle: s.removeListener,
		},
	)
}

// subscriptionRoutes returns the routes that listeners and queues have alike, under a path that holds
// either {map} and {listener}, or {queue}.
func (s *Server) subscriptionRoutes(path, noun string) []route {
	admin := s.options.Admin
	pause := func(paused bool) func(*call) error {
		return func(c *call) error { return c.done(admin.Pause(c.ctx, c.subscription(), paused)) }
	}
	which := []param{{name: "id", about: "One dead letter"}, {name: "all", about: "true for every one"}}
	return []route{
		{
			pattern: "GET " + path + "/dead", summary: "List a " + noun + "'s dead letters",
			params: []param{{name: "limit", about: "100 by default, 10,000 at most"}, base64Param}, answer: DeadLetters{}, handle: s.listDead,
		},
		{
			pattern: "POST " + path + "/retry", summary: "Try a " + noun + "'s dead letters again",
			role: auth.Admin, params: which, actsAgain: true, answer: Count{},
			handle: func(c *call) error { return c.ackDead(admin.RetryDead) },
		},
		{
			pattern: "POST " + path + "/drop", summary: "Forget a " + noun + "'s dead letters",
			role: auth.Admin, params: which, actsAgain: true, answer: Count{},
			handle: func(c *call) error { return c.ackDead(admin.DropDead) },
		},
		{pattern: "POST " + path + "/pause", summary: "Stop a " + noun + "'s deliveries, and keep its work", role: auth.Admin, handle: pause(true)},
		{pattern: "POST " + path + "/resume", summary: "Resume a " + noun + "'s deliveries", role: auth.Admin, handle: pause(false)},
	}
}

func (c *call) subscription() string {
	return cmp.Or(c.request.PathValue("queue"), catalog.SubscriptionName(c.mapName, c.request.PathValue("listener")))
}

func (s *Server) listListeners(c *call) error {
	all, err := s.options.Admin.Subscriptions(c.ctx)
	return c.reply(Listeners{only(all, func(l *api.SubscriptionStats) bool { return l.Map != "" && c.mayRead(auth.Resource{Map: l.Map}) })}, err)
}

func (s *Server) removeListener(c *call) error {
	force, err := c.flag("force")
	if err != nil {
		return err
	}
	return c.done(s.options.Admin.RemoveListener(c.ctx, c.subscription(), force))
}

func (s *Server) listDead(c *call) error {
	limit, err := c.number("limit", 100, 1, api.MaxPage)
	encoded, flagErr := c.flag("base64")
	if err := cmp.Or(err, flagErr); err != nil {
		return err
	}
	letters, err := s.options.Admin.DeadLetters(c.ctx, c.subscription(), int(limit))
	return c.reply(DeadLetters{each(letters, func(d *api.DeadLetter) Letter {
		value := NewValue(d.Value)
		if encoded {
			value.encode()
		}
		return Letter{d.ID, d.Type, NewKey(d.Key), value, d.Attempts, d.Error, d.Created}
	})}, err)
}

func (c *call) ackDead(settle func(ctx context.Context, subscription, id string) (int, error)) error {
	all, err := c.flag("all")
	if err != nil {
		return err
	}
	id := c.query.Get("id")
	if all != (id == "") {
		return api.ErrInvalid.With("id: give either a dead letter's id, or all=true")
	}
	n, err := settle(c.ctx, c.subscription(), id)
	if err == nil && n == 0 && !all {
		return api.ErrNotFound.With("id: %s has no dead letter %.40q", c.subscription(), id)
	}
	c.change = []any{"count", n}
	return c.reply(Count{int64(n)}, err)
}
