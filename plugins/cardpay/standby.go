package cardpay

import (
	"net/http"
	"strings"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/plugin"
)

// A standby has the primary's payments, and the primary is still dealing with them. So its nodes keep
// every connection closed, and refuse a request before it can reach an acquirer, the check or an old
// system's table, none of which the grid's own refusal of writes would protect.

func (s *service) followRole() {
	s.host.Notify(func(event plugin.Event) {
		if event.Type == plugin.BecameStandby || event.Type == plugin.Promoted {
			s.changing.Lock()
			defer s.changing.Unlock()
			s.takeRole()
		}
	})
}

// takeRole reads again what the node keeps of the grid, and has each connection open or close. It needs s.changing.
func (s *service) takeRole() {
	if s.background.Err() != nil {
		return
	}
	standby := s.host.Standby()
	for _, r := range s.setup().routes {
		wait.Signal(r.changed)
	}
	s.screen.client.CloseIdleConnections()
	s.keys.Refresh(s.background)
	s.renewFingerprints(s.background)
	s.wasStandby.Store(standby)
}

// unlessStandby makes each route that is no read refuse on a standby.
func (s *service) unlessStandby(routes []plugin.Route) []plugin.Route {
	for i, route := range routes {
		if strings.HasPrefix(route.Pattern, http.MethodGet) {
			continue
		}
		routes[i].Handler = func(w http.ResponseWriter, r *http.Request) {
			if s.host.Standby() {
				plugin.WriteError(w, grid.ErrStandby)
				return
			}
			if s.wasStandby.Load() { // the request is ahead of the event
				s.catchUp()
			}
			route.Handler(w, r)
		}
	}
	return routes
}

func (s *service) catchUp() {
	s.changing.Lock()
	defer s.changing.Unlock()
	if s.wasStandby.Load() {
		s.takeRole()
	}
}
