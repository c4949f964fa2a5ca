package hazelcast

import (
	"cmp"
	"context"
	"errors"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

func (s *session) attempt(action, target string) api.AuditRecord {
	record := api.AuditRecord{Address: s.conn.RemoteAddr().String(), Action: action, Target: target, Details: map[string]string{"port": Name}}
	if s.caller != nil {
		record.Token = s.caller.Latest().Name
	}
	return record
}

// audited runs a change of a whole map under a record in the audit trail.
func (c *call) audited(action string, change func() error) (err error) {
	c.action = action
	if err := cmp.Or(c.in.Err(), c.allow(auth.Write)); err != nil {
		return err
	}
	if _, err := c.caller.Admit(); err != nil { // or a call past the token's rate would still cost a record
		return err
	}
	ctx, end := c.Audit.Begin(c.ctx, c.attempt(action, c.mapName))
	defer func(outer context.Context) { c.ctx = outer }(c.ctx)
	c.ctx, c.recorded = ctx, true
	err = change()
	end(err)
	return err
}

// noteRefusal records a call that its token may not make.
func (c *call) noteRefusal(err error) {
	if !c.recorded && errors.Is(err, api.ErrForbidden) {
		c.Audit.Refused(c.attempt(cmp.Or(c.action, "request"), c.mapName), err)
	}
}
