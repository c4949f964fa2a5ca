package push

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugins/internal/webtest"
	"github.com/paygrid/paygrid/plugins/push/internal/fcm"
	"github.com/paygrid/paygrid/plugins/push/internal/simulator"
)

func TestAStandbySendsNothingUntilItIsPromoted(t *testing.T) {
	t.Parallel()
	s := start(t, 1, "", simulator.Options{}, nil)
	webtest.Call(t, "POST", s.Node(0).URL()+"/v1/cluster/hold", "")
	call[receipt](t, s, http.StatusAccepted, "/sale", messages("device-", 3))
	s.SetStandby(true)
	s.Node(0).Restart()

	account := must.Get(fcm.ParseAccount(must.Get(os.ReadFile(s.keyFile))))
	account.PrivateKeyID = "rotated"
	must.OK(t, os.WriteFile(s.keyFile, must.Get(json.Marshal(account)), 0o600))
	webtest.Reload(t, s, gridYAML(s.keyFile, s.url, "concurrency: 2"))
	for _, id := range []string{"/sale", "/new"} {
		if status, answer := webtest.Call(t, "POST", s.Node(0).URL()+campaignsPath+id, messages("device-", 3)); status != 503 || !strings.Contains(answer, `"standby"`) {
			t.Errorf("an upload of %s got %d %s", id, status, answer)
		}
	}
	if p := call[progress](t, s, http.StatusOK, "/sale", ""); p.Waiting != 3 || s.fcm.Stats() != (simulator.Stats{}) {
		t.Fatalf("the campaign is %+v, and FCM has seen %+v", p, s.fcm.Stats())
	}

	s.SetStandby(false)
	webtest.Call(t, "POST", s.Node(0).URL()+"/v1/cluster/resume", "")
	s.awaitEnd(t, "sale", progress{State: "done", Queued: 3, Sent: 3})
}
