package auth

import (
	"context"
	"errors"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// Audited returns a backend that records each call that it is forbidden, for a protocol whose
// connection outlasts its calls. attempt has all of such a record but the target.
func Audited(backend api.Backend, auditor api.Auditor, attempt api.AuditRecord) api.Backend {
	return &audited{backend, auditor, attempt}
}

type audited struct {
	backend api.Backend
	auditor api.Auditor
	attempt api.AuditRecord
}

func (a *audited) check(target string, err error) error {
	if errors.Is(err, api.ErrForbidden) {
		record := a.attempt
		record.Target = target
		a.auditor.Refused(record, err)
	}
	return err
}

func (a *audited) Get(ctx context.Context, mapName, key string) (*api.Entry, error) {
	entry, err := a.backend.Get(ctx, mapName, key)
	return entry, a.check(mapName, err)
}

func (a *audited) Write(ctx context.Context, request command.Request) (command.Result, error) {
	result, err := a.backend.Write(ctx, request)
	if len(request.Ops) == 0 {
		return result, err
	}
	return result, a.check(request.Ops[0].Target, err)
}

func (a *audited) Query(ctx context.Context, query api.Query) (api.QueryResult, error) {
	result, err := a.backend.Query(ctx, query)
	return result, a.check(query.Map, err)
}

func (a *audited) Watch(ctx context.Context, mapName, where string) (api.Stream, error) {
	stream, err := a.backend.Watch(ctx, mapName, where)
	return stream, a.check(mapName, err)
}
