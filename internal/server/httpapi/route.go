package httpapi

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/plugin"
)

// A route is one method on one path. The same value serves it, guards it and describes it.
type route struct {
	pattern string // as for http.ServeMux
	summary string // empty leaves it out of the OpenAPI document
	handle  func(*call) error

	// The caller needs role on the path's {map} or {queue}, on the route's plugin, or else on the
	// whole cluster.
	role     auth.Role
	plugin   string
	tenants  bool // a plugin's route that keeps tenants apart
	public   bool // needs no token
	anyScope bool // takes a token of any reach, and shows or touches only what that reaches

	// action names the route's records in the audit trail. An admin's change has one by default.
	action string
	clears string // if set, the action of a request with the parameter all

	lenient   bool // takes any input; other routes refuse a parameter, condition or body that they do not state
	actsAgain bool // a repeat is not harmless, so an Idempotency-Key would mislead

	params   []param
	streamed bool // the body has no limit as a whole
	body     any  // a value of the request's JSON type, or a media
	status   int  // of success; 0 means 200 with an answer and 204 without
	answer   any  // as body
}

// A param is a query parameter, or a header that the route reads.
type param struct {
	name, about    string
	header, repeat bool
}

// A media is a body that is not one JSON document. item, unless nil, is the JSON of each of its parts.
type media struct {
	contentType string
	item        any
}

// keyedName finds a route of the form /v1/maps/{map}/family/{key...}. These are matched by hand,
// because ServeMux would redirect the keys a//b and a/../b to other keys.
type keyedName struct{ method, family string }

const mapsPrefix = "/v1/maps/"

var methods = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions,
}

// Mount serves a plugin's route from now on.
func (s *Server) Mount(pluginName string, r plugin.Route) (err error) {
	method, path, _ := strings.Cut(r.Pattern, " ")
	if !slices.Contains(methods, method) || !strings.HasPrefix(path, "/") || r.Handler == nil {
		return fmt.Errorf("route %q: needs a handler, and a pattern such as \"GET /v1/%s/things\"", r.Pattern, pluginName)
	}
	if strings.HasPrefix(path, mapsPrefix) || r.Admin && r.Public {
		return fmt.Errorf("route %q: cannot lie under %s, nor be both Admin and Public", r.Pattern, mapsPrefix)
	}
	if r.Tenants && r.Public {
		return fmt.Errorf("route %q: a Public route has no Caller, so it cannot keep Tenants apart", r.Pattern)
	}
	if r.Action != "" && !validAction.MatchString(r.Action) {
		return fmt.Errorf("route %q: an Action is up to 64 small letters, digits and . _ -, such as %s.refund", r.Pattern, pluginName)
	}
	role := auth.Write
	if r.Admin {
		role = auth.Admin
	} else if onlyReads(method) {
		role = auth.Read
	}
	defer func() {
		if refusal := recover(); refusal != nil { // ServeMux has no other way to refuse a pattern
			err = fmt.Errorf("route %q: %v", r.Pattern, refusal)
		}
	}()
	mounted := &route{
		pattern: r.Pattern, summary: r.Summary, role: role, plugin: pluginName, tenants: r.Tenants, public: r.Public, streamed: r.Streamed, action: r.Action,
		handle: func(c *call) error {
			r.Handler(c, s.withCaller(c))
			return nil
		},
	}
	mounted.take(r.Input)
	s.add(mounted)
	return nil
}

// take makes a plugin's route state its input as the node's own do.
func (r *route) take(input *plugin.Input) {
	if r.lenient = input == nil; r.lenient {
		return
	}
	for _, name := range input.Params {
		r.params = append(r.params, param{name: name})
	}
	for _, name := range input.Headers {
		r.params = append(r.params, param{name: http.CanonicalHeaderKey(name), header: true})
	}
	if input.Body || r.streamed {
		r.body = media{contentType: "application/json"}
	}
}

func onlyReads(method string) bool { return method == http.MethodGet || method == http.MethodHead }

func (s *Server) addOwnRoutes() {
	for _, r := range s.ownRoutes() {
		s.add(&r)
		method, path, _ := strings.Cut(r.pattern, " ")
		if family, keyed := strings.CutSuffix(strings.TrimPrefix(path, mapsPrefix+"{map}/"), "/{key...}"); keyed {
			s.keyed[keyedName{method, family}] = &r
		}
	}
	unmatched := &route{pattern: "unmatched", anyScope: true, lenient: true, handle: s.unmatched}
	s.mux.HandleFunc("/", func(w http.ResponseWriter, request *http.Request) {
		// A plugin may mount the route at any moment until the node has started.
		if s.hasStarted(request.Context()) && s.matches(request, request.Method) {
			s.mux.ServeHTTP(w, request)
			return
		}
		s.serve(unmatched, w, request, "", "")
	})
}

func (s *Server) add(r *route) {
	r.nameAction()
	s.mux.HandleFunc(r.pattern, func(w http.ResponseWriter, request *http.Request) {
		s.serve(r, w, request, request.PathValue("map"), request.PathValue("key"))
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.routes = append(s.routes, r)
}

func (s *Server) dispatch(w http.ResponseWriter, request *http.Request) {
	if !s.enter() {
		panic(http.ErrAbortHandler)
	}
	defer s.running.Done()
	if rest, ok := strings.CutPrefix(request.URL.EscapedPath(), mapsPrefix); ok {
		mapName, rest, _ := strings.Cut(rest, "/")
		family, key, hasKey := strings.Cut(rest, "/")
		name := keyedName{request.Method, family}
		if name.method == http.MethodHead {
			name.method = http.MethodGet
		}
		if r := s.keyed[name]; r != nil && hasKey {
			mapName, _ = url.PathUnescape(mapName) // EscapedPath is valid
			key, _ = url.PathUnescape(key)
			s.serve(r, w, request, mapName, key)
			return
		}
	}
	s.mux.ServeHTTP(w, request)
}

func (s *Server) matches(request *http.Request, method string) bool {
	probe := *request
	probe.Method = method
	_, pattern := s.mux.Handler(&probe)
	return pattern != "/" && pattern != ""
}

var errMethod = &api.Error{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed"}

func (s *Server) unmatched(c *call) error {
	var allowed []string
	for _, method := range methods {
		if s.matches(c.request, method) {
			allowed = append(allowed, method)
		}
	}
	switch {
	case !s.started.Load() && !strings.HasPrefix(c.request.URL.Path, mapsPrefix), slices.Contains(allowed, c.request.Method):
		return api.ErrUnavailable.With("this node is starting, and does not serve this path yet; try again")
	case allowed != nil:
		c.Header().Set("Allow", strings.Join(allowed, ", "))
		return errMethod.With("method: this path takes %s", strings.Join(allowed, ", "))
	default:
		return api.ErrNotFound.With("path: no route is %.200q; /openapi.json lists them", c.request.URL.Path)
	}
}
