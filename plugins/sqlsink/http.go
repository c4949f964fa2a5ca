package sqlsink

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const messagePath = "/v1/sql/{sink}/messages/{id}"

// A call is a request on one message.
type call struct {
	http.ResponseWriter
	request *http.Request
	sink    *sink
	id      string
	timeout time.Duration
}

func (p *sinkPlugin) serveHTTP(host plugin.Host) error {
	waits, sends := &plugin.Input{Params: []string{"wait"}}, &plugin.Input{Params: []string{"wait"}, Body: true}
	return errors.Join(
		host.Route(plugin.Route{Pattern: "PUT " + messagePath, Summary: "Send rows that are written in one transaction", Input: sends, Streamed: true, Handler: p.route((*call).send)}),
		host.Route(plugin.Route{Pattern: "GET " + messagePath, Summary: "Show what became of a message", Input: waits, Handler: p.route((*call).show)}),
		host.Route(plugin.Route{Pattern: "GET " + messagePath + "/ids", Summary: "List the IDs that a message's rows were given", Input: waits, Handler: p.route((*call).listIDs)}),
	)
}

func (p *sinkPlugin) route(handle func(*call, context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		timeout, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("wait"), "0"))
		c := &call{w, r, p.setup.Load().sinks[r.PathValue("sink")], r.PathValue("id"), timeout}
		switch {
		case c.sink == nil:
			err = problem.NotFound("grid.yaml has no sink %.100q", r.PathValue("sink"))
		case c.sink.settings.Map != "":
			err = problem.Invalid("sink %s follows map %s, and takes no messages", c.sink.settings.Name, c.sink.settings.Map)
		case !validName.MatchString(c.id):
			err = problem.Invalid("id: " + nameRule)
		case err != nil || timeout < 0 || timeout > time.Minute:
			err = problem.Invalid("wait: expected a duration from 0 to 1m, such as 20s")
		default:
			err = handle(c, r.Context())
		}
		if err != nil {
			plugin.WriteError(w, err)
		}
	}
}

func (c *call) send(ctx context.Context) error {
	m, err := c.sink.accept(ctx, c.id, c.request.Body)
	if err != nil {
		return err
	}
	if later, err := c.await(ctx); err == nil { // it is accepted, whatever a read says now
		m = later
	}
	status := http.StatusOK
	if m.Status == queued {
		status = http.StatusAccepted
	}
	plugin.WriteJSON(c, status, m.report)
	return nil
}

func (c *call) show(ctx context.Context) error {
	m, err := c.await(ctx)
	if err == nil {
		plugin.WriteJSON(c, http.StatusOK, m.report)
	}
	return err
}

func (c *call) listIDs(ctx context.Context) error {
	if c.sink.settings.IDColumn == "" {
		return problem.Invalid("sink %s has no id_column", c.sink.settings.Name)
	}
	m, err := c.await(ctx)
	if err != nil {
		return err
	} else if m.Status != done {
		return problem.Conflict("message_"+m.Status, "message %s is %s, so its rows have no IDs", m.ID, m.Status)
	}
	c.Header().Set("Content-Type", "application/jsonl")
	encoder, listed := json.NewEncoder(c), 0
	for part := range m.Parts {
		ids, _, err := c.sink.store.ids.Get(ctx, m.partKey(part))
		if err != nil {
			break
		}
		for _, id := range ids {
			if listed++; encoder.Encode(id) != nil {
				return nil // the reader has gone, as head does
			}
		}
	}
	if listed == 0 && m.Written > 0 {
		return problem.Unavailable("the IDs of message %s cannot be read now, or it was written before the sink had an id_column", m.ID)
	} else if listed < m.Written {
		panic(http.ErrAbortHandler) // a list that is cut short must not look whole
	}
	return nil
}

// await returns the message once it is finished, or as it stands when the caller's wait is over.
func (c *call) await(ctx context.Context) (message, error) {
	for began := time.Now(); ; {
		m, found, err := c.sink.store.messages.Get(ctx, c.sink.messageKey(c.id))
		if err == nil && !found {
			err = problem.NotFound("there is no message %s, or it is past its retention", c.id)
		}
		waited := time.Since(began)
		if err != nil || m.Status != queued || waited >= c.timeout {
			return m, err
		}
		if !wait.For(ctx, 5*time.Millisecond+waited/50) {
			return m, ctx.Err()
		}
	}
}
