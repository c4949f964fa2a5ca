package httpapi

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

const maxAuditPage = 1000

func (s *Server) auditRoutes() []route {
	return []route{{
		pattern: "GET /v1/audit", summary: "Search the audit trail, newest first", role: auth.Admin, answer: api.AuditPage{}, handle: s.searchAudit,
		params: []param{
			{name: "token", about: "A token's name"},
			{name: "target", about: "What was acted on, such as a payment's ID"},
			{name: "action", about: "Such as card.refund"},
			{name: "outcome", about: "ok, failed, refused or unknown"},
			{name: "from", about: "The earliest time, in RFC 3339"},
			{name: "until", about: "The time before which the records lie"},
			{name: "limit", about: "100 by default, 1,000 at most"},
			{name: "cursor", about: "The next of the page before"},
		},
	}}
}

func (s *Server) searchAudit(c *call) error {
	for name := range c.query {
		if c.query.Get(name) == "" && name != "cursor" { // a script whose variable is empty must not get everything
			return api.ErrInvalid.With("%s: must not be empty; leave it out to search without it", name)
		}
	}
	limit, err := c.number("limit", 100, 1, maxAuditPage)
	from, fromErr := c.instant("from")
	until, untilErr := c.instant("until")
	if err := cmp.Or(err, fromErr, untilErr); err != nil {
		return err
	}
	if c.query.Has("until") && until.Before(from) {
		return api.ErrInvalid.With("until: lies before from")
	}
	outcome := strings.ToLower(c.query.Get("outcome"))
	if !slices.Contains([]string{"", api.AuditOK, api.AuditFailed, api.AuditRefused, api.AuditUnknown}, outcome) {
		return api.ErrInvalid.With("outcome: expected ok, failed, refused or unknown, not %.40q", outcome)
	}
	return c.reply(s.options.Audit.Search(c.ctx, api.AuditSearch{
		Token: c.query.Get("token"), Target: c.query.Get("target"), Action: strings.ToLower(c.query.Get("action")), Outcome: outcome,
		From: from, Until: until, Limit: int(limit), Cursor: c.query.Get("cursor"),
	}))
}

// instant reads a query parameter that is a time, or returns the zero time without it.
func (c *call) instant(name string) (time.Time, error) {
	if !c.query.Has(name) {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339, strings.Replace(c.query.Get(name), " ", "+", 1)) // as a URL decodes the + of a zone
	if err != nil {
		return at, api.ErrInvalid.With("%s: expected a time such as 2026-12-25T00:00:00Z, not %.40q", name, c.query.Get(name))
	}
	return at, nil
}
