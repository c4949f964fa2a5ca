package httpapi

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

type noAdmin struct{ api.Admin }

// Users' searches rely on these names, so a route that moves keeps its own with an action.
func TestEveryAdminChangeHasAStableAction(t *testing.T) {
	s := New(Options{Admin: noAdmin{}})
	defer s.Close()
	var actions []string
	for _, r := range s.routes {
		method, _, _ := strings.Cut(r.pattern, " ")
		if r.role == auth.Admin && method != http.MethodGet && r.action != noAction && !validAction.MatchString(r.action) {
			t.Errorf("%s has the action %q", r.pattern, r.action)
		}
		actions = append(actions, r.action)
	}
	for want := range strings.FieldsSeq(`cluster.hold cluster.resume cluster.resize cluster.backup cluster.restore config.apply
		node.drain node.undrain node.remove limit.set limit.remove map.remove listener.remove listener.pause listener.resume
		listener.retry listener.drop queue.pause queue.resume queue.retry queue.drop queue.groups.retry queue.groups.drop`) {
		if !slices.Contains(actions, want) {
			t.Errorf("no route has the action %s", want)
		}
	}
}
