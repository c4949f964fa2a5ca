package httpapi

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

const (
	// noAction marks an admin's POST that changes nothing.
	noAction = "-"
	// otherRequest is the action of a refused request whose route has none.
	otherRequest = "request"
	// peekedBody is the longest body in which an amount is looked for.
	peekedBody = 4 << 10
)

var (
	validAction = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,63}$`)
	verbs       = map[string]string{http.MethodPut: "set", http.MethodPatch: "change", http.MethodDelete: "remove"}
)

// nameAction gives an admin's change an action unless it has one, so that no route is left out of the
// audit trail: "POST /v1/nodes/{node}/drain" is node.drain, and "PUT /v1/limits/{map}/{limit}" limit.set.
func (r *route) nameAction() {
	method, path, _ := strings.Cut(r.pattern, " ")
	if r.action != "" || r.role != auth.Admin || onlyReads(method) {
		return
	}
	var words []string
	for segment := range strings.SplitSeq(strings.TrimPrefix(path, "/v1/"), "/") {
		if isWildcard := strings.HasPrefix(segment, "{"); isWildcard && words != nil {
			words[len(words)-1] = strings.TrimSuffix(words[len(words)-1], "s")
		} else if !isWildcard && segment != "" {
			words = append(words, segment)
		}
	}
	if verb := verbs[method]; verb != "" {
		words = append(words, verb)
	}
	r.action = cmp.Or(strings.Join(words, "."), r.plugin)
}

// attempt returns the record of a request, as far as its path tells it. The target is the path's
// wildcards, but for an entry's key and a token, which may be secrets.
func (c *call) attempt(r *route) api.AuditRecord {
	var names []string
	for segment := range strings.SplitSeq(r.pattern, "/") {
		switch name := strings.Trim(segment, "{.$}"); {
		case !strings.HasPrefix(segment, "{"), name == "", name == "key", name == "token":
		case name == "map":
			names = append(names, c.mapName)
		default:
			names = append(names, c.request.PathValue(name))
		}
	}
	record := api.AuditRecord{Address: c.request.RemoteAddr, Action: r.action, Target: cmp.Or(strings.Join(names, "/"), r.plugin, "cluster")}
	if c.caller != nil {
		record.Token = c.caller.Name
	}
	if r.action == "" || r.action == noAction {
		record.Action, record.Details = otherRequest, map[string]string{"route": r.pattern}
	} else if r.clears != "" && c.request.URL.Query().Has("all") { // a refused request has no c.query
		record.Action = r.clears
	}
	return record
}

// beginAction stores the record of a request before its handler runs, if its route has an action.
func (s *Server) beginAction(r *route, c *call) (err error) {
	if r.action == "" || r.action == noAction {
		return nil
	}
	record := c.attempt(r)
	record.Details = map[string]string{}
	for name, values := range c.query {
		record.Details[name] = strings.Join(values, ", ")
	}
	if r.plugin != "" && !r.streamed {
		if record.Amount, err = c.peekAmount(); err != nil {
			return err
		}
	}
	var ctx context.Context
	ctx, c.endAction = s.options.Audit.Begin(c.ctx, record)
	c.ctx, c.request = ctx, c.request.WithContext(ctx)
	return nil
}

// peekAmount lets the first version of a record have the amount, which saves a refund a commit.
func (c *call) peekAmount() (int64, error) {
	if c.request.Body == http.NoBody {
		return 0, nil
	}
	buffered := bufio.NewReaderSize(c.request.Body, peekedBody)
	data, err := buffered.Peek(peekedBody)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, bodyError(err)
	}
	c.request.Body = io.NopCloser(buffered)
	var body struct{ Amount int64 }
	_ = json.Unmarshal(api.TrimBOM(data), &body) // it is the handler that refuses a bad body
	return body.Amount, nil
}

// finishAction completes the request's record, or records that it was refused.
func (s *Server) finishAction(r *route, c *call, err error) {
	refused := c.status == http.StatusUnauthorized || c.status == http.StatusForbidden
	if c.endAction == nil && !refused {
		return
	}
	if err == nil && c.status >= http.StatusBadRequest { // a plugin has answered by itself
		err = &api.Error{Status: c.status, Code: c.code}
	}
	if c.endAction == nil {
		s.options.Audit.Refused(c.attempt(r), err)
		return
	}
	details := map[string]string{}
	for pair := range slices.Chunk(c.change, 2) {
		details[fmt.Sprint(pair[0])] = fmt.Sprint(pair[1])
	}
	api.NoteAudit(c.ctx, api.AuditNote{Details: details})
	c.endAction(err)
}

// noteCode keeps the code of a refusal, which a plugin tells only to its caller.
func (c *call) noteCode(body []byte) {
	if c.code == "" && (c.endAction != nil || c.status == http.StatusUnauthorized || c.status == http.StatusForbidden) {
		var problem struct{ Code string }
		_ = json.Unmarshal(body, &problem) // any other body has none
		c.code = problem.Code
	}
}
