package sqlsink

import (
	"context"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

// A store holds messages, each split into parts that fit a value. All that belongs to one message
// shares a slot, so each step below is one transaction:
//
//  1. A part is stored together with a deadline for the upload's parts so far.
//  2. The last step removes the deadline, records the message and queues its task. So a message
//     is whole or unknown, and the parts of an upload that broke off are swept when it expires.
//  3. The message is marked as finished together with a new deadline for its parts.
type store struct {
	grid      *grid.Grid
	retention time.Duration // each setup has a copy of the store with its own
	messages  *grid.Map[string, message]
	parts     *grid.Map[string, []byte]        // JSON arrays of rows
	ids       *grid.Map[string, []generatedID] // by part
	deadlines *grid.Map[string, int]           // by upload, with its number of parts
}

// The states of a message.
const (
	queued = "queued"
	done   = "done"
	failed = "failed"
)

// A report is what a sender learns of its message.
type report struct {
	ID      string    `json:"id"`
	Status  string    `json:"status"`
	Rows    int       `json:"rows"`
	Written int       `json:"written"`
	Refused []refusal `json:"refused,omitempty"`
	Error   string    `json:"error,omitempty"` // why it failed, or is still queued
}

type refusal struct {
	Row   int    `json:"row"` // from 1
	Error string `json:"error"`
}

type message struct {
	report
	Upload string `json:"upload"` // the key of its deadline, and the start of its parts' keys
	Parts  int    `json:"parts"`
	Digest string `json:"digest"`
}

func (m *message) partKey(part int) string { return partKey(m.Upload, part) }

func partKey(upload string, part int) string { return fmt.Sprintf("%s/%d", upload, part) }

func (s *sink) messageKey(id string) string { return "{" + s.settings.Name + "/" + id + "}" }

func openStore(ctx context.Context, host plugin.Host) (*store, error) {
	g := host.Grid()
	s := &store{
		grid:      g,
		messages:  grid.NewMap[string, message](g, "sqlsink.messages"),
		parts:     grid.NewMap[string, []byte](g, "sqlsink.parts"),
		ids:       grid.NewMap[string, []generatedID](g, "sqlsink.ids"),
		deadlines: grid.NewMap[string, int](g, "sqlsink.deadlines"),
	}
	for _, name := range []string{s.messages.Name(), s.parts.Name(), s.ids.Name(), s.deadlines.Name()} {
		if err := host.DeclareMap(ctx, name, config.Map{}); err != nil {
			return nil, err
		}
	}
	return s, s.deadlines.OnExpired("sweep", s.sweep)
}

func (s *store) sweep(ctx context.Context, deadline grid.Event[string, int]) error {
	for part := range deadline.Value {
		if _, err := s.parts.Remove(ctx, partKey(deadline.Key, part)); err != nil {
			return err
		}
	}
	return nil
}

// sweepSoon has an upload's parts removed. If it fails, their earlier deadline does that.
func (s *store) sweepSoon(ctx context.Context, upload string) {
	_, _ = s.deadlines.SetTTL(context.WithoutCancel(ctx), upload, time.Nanosecond)
}

// finish records a message's end. The parts of a failed one stay, for a retry of its dead letter.
func (s *store) finish(ctx context.Context, key string, m *message) error {
	keepParts := time.Nanosecond
	if m.Status == failed {
		keepParts = s.retention
	}
	txn := s.grid.Txn()
	s.messages.In(txn).Put(key, *m, grid.TTL(s.retention))
	s.deadlines.In(txn).Put(m.Upload, m.Parts, grid.TTL(keepParts))
	return txn.Commit(ctx)
}
