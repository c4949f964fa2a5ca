package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/native"
	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// heartbeat keeps proxies from closing a quiet watch, and finds a caller that has gone.
const heartbeat = 15 * time.Second

// An Event is one change that a watch saw, or word that it missed some.
type Event struct {
	Type string `json:"type" enum:"added,updated,removed,expired,evicted,missed"`
	Map  string `json:"map"`
	Key
	Value
	OldValue       json.RawMessage `json:"old_value,omitempty"`
	OldValueBase64 *string         `json:"old_value_base64,omitempty"`
	Version        uint64          `json:"version,omitempty"`
	ExpiresAt      *time.Time      `json:"expires_at,omitempty"`
	Missed         uint64          `json:"missed,omitempty" doc:"How many events were lost, if that is known"`
}

func (s *Server) streamRoutes() []route {
	return []route{
		{
			pattern: "GET /v1/maps/{map}/watch", summary: "Stream a map's changes as server-sent events",
			params: append([]param{base64Param}, whereParams...), answer: media{"text/event-stream", Event{}}, handle: s.watch,
		},
		{
			pattern: "GET " + native.Path, summary: "Upgrade to the binary protocol of the Go client",
			anyScope: true, status: http.StatusSwitchingProtocols, handle: s.link,
		},
	}
}

func (s *Server) watch(c *call) error {
	query, err := c.selection(api.QueryEntries)
	encoded, flagErr := c.flag("base64")
	if err := cmp.Or(err, flagErr); err != nil {
		return err
	}
	ctx, cancel := s.untilStopping(c.ctx)
	defer cancel()
	stream, err := c.backend.Watch(ctx, c.mapName, query.Where)
	if err != nil {
		return err
	}
	defer stream.Close()
	c.Header().Set("Content-Type", "text/event-stream")
	c.Header().Set("Cache-Control", "no-store")
	// The ID makes a browser say that it is reconnecting, when it has missed whatever came between.
	_, _ = io.WriteString(c, ": watching\nid: 1\n\n")
	if c.request.Header.Get("Last-Event-ID") != "" {
		c.sendEvent(&api.Event{Type: api.Missed}, encoded)
	}
	for c.FlushError() == nil && c.request.Method != http.MethodHead {
		wait, stopWaiting := context.WithTimeout(ctx, heartbeat)
		events, err := stream.Next(wait)
		if quiet := wait.Err() != nil; err != nil && (!quiet || ctx.Err() != nil) {
			stopWaiting()
			break
		} else if err != nil {
			_, _ = io.WriteString(c, ": watching\n\n")
		}
		for i := range events {
			c.sendEvent(&events[i], encoded)
		}
		stopWaiting() // gives back the events' room
	}
	return nil
}

// sendEvent leaves a failed write for the next flush to find.
func (c *call) sendEvent(raw *api.Event, encoded bool) {
	event := Event{Type: raw.Type.String(), Map: c.mapName, Missed: raw.Missed}
	if raw.Type != api.Missed {
		event.Key, event.Value = NewKey(raw.Key), NewValue(raw.Value)
		event.Version, event.ExpiresAt = raw.Version, deadlineTime(raw.Deadline)
	}
	var old Value
	if raw.Type == api.Updated {
		old = NewValue(raw.OldValue)
	}
	if encoded {
		event.encode()
		old.encode()
	}
	event.OldValue, event.OldValueBase64 = old.Value, old.ValueBase64
	data, _ := json.Marshal(event) // NewValue has checked the values, and they come out on one line
	_, _ = fmt.Fprintf(c, "event: %s\ndata: %s\n\n", event.Type, data)
}

func (s *Server) link(c *call) error {
	if !strings.EqualFold(c.request.Header.Get("Upgrade"), native.Protocol) {
		return api.ErrInvalid.With("Upgrade: this node speaks %s; use a client of the same release", native.Protocol)
	}
	conn, _, err := c.control().Hijack()
	if err != nil {
		return err
	}
	c.status = http.StatusSwitchingProtocols
	ctx, cancel := s.untilStopping(context.WithoutCancel(c.ctx))
	defer cancel()
	attempt := api.AuditRecord{Token: c.caller.Name, Address: c.request.RemoteAddr, Action: otherRequest, Details: map[string]string{"port": "go"}}
	backend := auth.Audited(c.caller.Restrict(s.options.Backend), s.options.Audit, attempt)
	native.Serve(ctx, conn, backend, s.options.Leads, inflight.From(ctx).Account().Budget())
	return nil
}
