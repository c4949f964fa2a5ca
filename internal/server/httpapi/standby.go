package httpapi

import (
	"cmp"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

func (s *Server) standbyRoutes() []route {
	key := param{name: api.BackupKeyHeader, about: "32 bytes in base64, to try beside the node's encryption keys", header: true}
	return []route{
		{
			pattern: "POST /v1/cluster/replay", summary: "Load an archive up to a time and hold expiry and delivery, or follow it as a standby",
			role: auth.Admin, params: []param{key}, actsAgain: true, body: api.ArchiveRestore{}, answer: api.Restored{}, handle: s.replay,
		},
		{
			pattern: "GET /v1/node/replay", summary: "Show how much of an archive this node has read", answer: api.RestoreProgress{},
			handle: func(c *call) error { return c.reply(s.options.Admin.RestoreProgress(), nil) },
		},
		{
			pattern: "POST /v1/cluster/promote", summary: "Make a standby the primary, and hold expiry and delivery", role: auth.Admin,
			params: []param{{name: "force", about: "true goes on if the archive cannot be marked or read to its end, or the plugins are too old"}},
			answer: api.Promoted{}, handle: s.promote,
		},
	}
}

func (s *Server) replay(c *call) error {
	var request api.ArchiveRestore
	key, err := c.backupKey()
	if err := cmp.Or(err, c.readJSON(&request)); err != nil {
		return err
	}
	_ = c.control().SetReadDeadline(time.Time{}) // its passing would end the request's context
	ctx, cancel := s.untilStopping(c.ctx)
	defer cancel()
	restored, err := s.options.Admin.RestoreArchive(ctx, request, key)
	if c.change = []any{"follow", request.Follow, "force", request.Force}; err == nil { // a URL that was refused may hold a secret
		c.change = append(c.change, "archive", request.From, "to", restored.Backup.Taken)
	}
	return c.reply(restored, err)
}

func (s *Server) promote(c *call) error {
	force, err := c.flag("force")
	if err != nil {
		return err
	}
	_ = c.control().SetReadDeadline(time.Time{}) // likewise
	ctx, cancel := s.untilStopping(c.ctx)
	defer cancel()
	return c.reply(s.options.Admin.Promote(ctx, force))
}
