package push

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugins/internal/webtest"
	"github.com/paygrid/paygrid/plugins/push/internal/fcm"
	"github.com/paygrid/paygrid/plugins/push/internal/simulator"
)

func TestReloadTakesANewKeyAndEndpointInTheMiddleOfACampaign(t *testing.T) {
	t.Parallel()
	arrived, released := make(chan struct{}, 10), make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	s := start(t, 1, "concurrency: 1", simulator.Options{}, func(r *http.Request) *answer {
		if strings.HasSuffix(r.URL.Path, ":send") {
			arrived <- struct{}{}
			<-released
		}
		return nil
	})
	call[receipt](t, s, http.StatusAccepted, "/sale", messages("device-", 10))
	<-arrived

	account := *must.Get(fcm.ParseAccount(must.Get(os.ReadFile(s.keyFile))))
	save := func(a fcm.Account) { must.OK(t, os.WriteFile(s.keyFile, must.Get(json.Marshal(a)), 0o600)) }
	unchanged, edited := gridYAML(s.keyFile, s.url, "concurrency: 1"), account
	edited.ProjectID = "another"
	save(edited)
	webtest.Refused(t, s, unchanged, "10 notifications wait")
	edited.ProjectID, edited.ClientEmail = account.ProjectID, "stranger@example.com"
	save(edited)
	webtest.Refused(t, s, unchanged, "gets no access token")
	must.OK(t, os.WriteFile(s.keyFile, []byte("{"), 0o600))
	webtest.Refused(t, s, unchanged, "credentials_file: expected a service account's key")
	webtest.Reload(t, s, "cluster: {shards: 3}", "plugins.push")

	server := httptest.NewUnstartedServer(nil)
	t.Cleanup(server.Close)
	account.TokenURI = simulator.TokenURI(server.Listener.Addr().String())
	second := must.Get(simulator.New(&account, simulator.Options{}))
	server.Config.Handler = second
	server.Start()
	save(account)
	webtest.Reload(t, s, gridYAML(s.keyFile, server.URL, "concurrency: 1"))
	moved := gridYAML(s.keyFile, server.URL, "concurrency: 4, max_pending: 300")
	webtest.Reload(t, s, moved)
	gridtest.Eventually(t, "the others to pass the one in flight", func() bool { return second.Stats().Delivered == 9 })
	release()
	s.awaitEnd(t, "sale", progress{State: "done", Queued: 10, Sent: 10})
	if old, now := s.fcm.Stats(), second.Stats(); old.Requests != 1 || now.Requests != 9 {
		t.Errorf("the old endpoint got %+v, and the new one %+v", old, now)
	}

	tokens := second.Stats().Tokens
	webtest.Reload(t, s, strings.Replace(moved, "max_pending: 300", "retention: 1d", 1))
	call[receipt](t, s, http.StatusAccepted, "/next", messages("next-", 1))
	if s.awaitEnd(t, "next", progress{State: "done", Queued: 1, Sent: 1}); second.Stats().Tokens != tokens {
		t.Error("a client that was unchanged was made anew")
	}
}
