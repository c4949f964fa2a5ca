package schema

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
)

func creates(op command.Op) bool { return op.Kind == command.Put || op.Kind == command.Increment }

// Admit returns definitions that cover the ops, after creating the maps and queues that they first
// use. It refuses to write what another plugin owns.
func (s *Schema) Admit(ctx context.Context, plugin string, request *command.Request) (*catalog.Catalog, error) {
	ops := request.Ops
	c, err := s.Catalog()
	if err != nil {
		return nil, err
	}
	if c.Refuses(ops) {
		if c, err = s.CurrentCatalog(ctx); err != nil || c.Refuses(ops) { // it may just have been promoted
			return nil, api.ErrStandby
		}
	}
	if slices.ContainsFunc(ops, func(op command.Op) bool { _, known := originOf(c, &op); return !known }) {
		if c, err = s.create(ctx, request); err != nil {
			return nil, err
		}
	}
	for i := range ops {
		if origin, _ := originOf(c, &ops[i]); origin.Owner != "" && origin.Owner != plugin && ops[i].Writes() {
			return nil, api.ErrForbidden.With("%s belongs to plugin %s: it can be read, and only the plugin writes it", ops[i].Target, origin.Owner)
		}
		if ops[i].Kind == command.Enqueue {
			if err := checkTask(c, &ops[i]); err != nil {
				return nil, err
			}
		}
	}
	return c, nil
}

func checkTask(c *catalog.Catalog, op *command.Op) error {
	if c.Queues[op.Target].Groups.MaxPending > 0 && api.GroupOf(op.Key) == "" {
		return api.ErrInvalid.With("key: queue %s has groups, so a task's key must end in one", op.Target)
	}
	if op.Tag == api.AsRoomCheck {
		return c.Require(format.V2, "CheckRoom")
	}
	return nil
}

func originOf(c *catalog.Catalog, op *command.Op) (catalog.Origin, bool) {
	if op.Kind == command.Enqueue {
		queue, known := c.Queues[op.Target]
		return queue.Origin, known
	}
	m, known := c.Maps[api.BaseMap(op.Target)]
	return m.Origin, known
}

func (s *Schema) create(ctx context.Context, request *command.Request) (*catalog.Catalog, error) {
	// A transaction's conditions must be tested in the real map, which may gain entries meanwhile.
	transaction := !request.Independent && len(request.Ops) > 1
	err := s.edit(ctx, exceptOnStandby(func(c *catalog.Catalog) (err error) {
		for _, op := range request.Ops {
			switch {
			case op.Kind == command.Enqueue:
				err = cmp.Or(err, c.UseQueue(op.Target))
			case creates(op) || transaction:
				err = cmp.Or(err, c.UseMap(api.BaseMap(op.Target)))
			default:
				err = cmp.Or(err, CheckMapName(op.Target))
			}
		}
		return err
	}))
	if errors.Is(err, api.ErrUnknown) { // of the map's creation; the write itself was never sent
		return nil, api.ErrUnavailable.With("a new map or queue cannot be created without a quorum; nothing was applied")
	} else if err != nil {
		return nil, err
	}
	return s.Catalog()
}
