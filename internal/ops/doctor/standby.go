package doctor

import (
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// standbyLate matches the alert rule in deploy/.
const standbyLate = 30 * time.Second

func (e *exam) following() {
	switch s := e.status.Standby; {
	case s == nil:
	case s.Error != "":
		e.note(api.Problem, "check that every node can read "+s.From+", and paygrid archive status on the primary", "this standby does not keep up: %s", s.Error)
	case s.Loading:
		e.note(api.Warning, "paygrid status shows how far it is", "this standby is loading snapshots, and can neither serve reads nor be promoted until it has")
	case s.BehindSeconds != nil && seconds(*s.BehindSeconds) > standbyLate:
		e.note(api.Problem, "look at the way from "+s.Node+" to "+s.From+", and at the nodes' load", "this standby is %v behind its archive", seconds(*s.BehindSeconds))
	}
}
