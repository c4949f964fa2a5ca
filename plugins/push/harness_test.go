package push

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/leaks"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/webtest"
	"github.com/paygrid/paygrid/plugins/push/internal/simulator"
)

func TestMain(m *testing.M) { leaks.Check(m) }

// A site is a cluster and the simulator that it sends to.
type site struct {
	*gridtest.Cluster
	fcm          *simulator.Service
	keyFile, url string
}

// An answer is given in place of the simulator's.
type answer struct {
	status int
	body   string
}

// start passes each request to the simulator through intercept, if there is one.
//
// A test that counts FCM's requests needs a lone node. Among several, a busy machine causes elections,
// and a new leader rightly sends again what was in flight, and knows of no hold. For the same machine's
// sake no request times out.
func start(t *testing.T, nodes int, settings string, options simulator.Options, intercept func(*http.Request) *answer) *site {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	t.Cleanup(server.Close)
	file := filepath.Join(t.TempDir(), "key.json")
	account, err := simulatedAccount(file, server.Listener.Addr().String())
	must.OK(t, err)
	service, err := simulator.New(account, options)
	must.OK(t, err)
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept != nil {
			body, _ := io.ReadAll(r.Body) // only then does the server notice a caller that goes
			r.Body = io.NopCloser(bytes.NewReader(body))
			if a := intercept(r); a != nil {
				w.WriteHeader(a.status)
				_, _ = io.WriteString(w, a.body)
				return
			}
		}
		service.ServeHTTP(w, r)
	})
	server.Start()
	return &site{fcm: service, keyFile: file, url: server.URL, Cluster: gridtest.Start(t, gridtest.Options{
		Nodes:   nodes,
		Config:  gridYAML(file, server.URL, settings),
		Plugins: func() []plugin.Plugin { return []plugin.Plugin{New()} },
	})}
}

func gridYAML(keyFile, endpoint, settings string) string {
	return fmt.Sprintf("cluster: {shards: 3}\nplugins: {push: {credentials_file: %q, endpoint: %q, timeout: 1h, %s}}", keyFile, endpoint, settings)
}

func write(t *testing.T, content string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file")
	must.OK(t, os.WriteFile(file, []byte(content), 0o600))
	return file
}

// messages returns lines for the targets prefix0, prefix1 and so on.
func messages(prefix string, n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, `{"token":"%s%d","notification":{"title":"Sale"}}`+"\n", prefix, i)
	}
	return lines.String()
}

// call posts body to a path under the campaigns, or gets the path if there is none. It asks again
// through an election, as the answers tell a caller to.
func call[A any](t *testing.T, s *site, status int, path, body string) (answer A) {
	t.Helper()
	method, nodes := http.MethodPost, s.Nodes()
	if body == "" {
		method = http.MethodGet
	}
	var got int
	var data string
	gridtest.Eventually(t, "an answer to "+path, func() bool {
		got, data = webtest.Call(t, method, nodes[slices.IndexFunc(nodes, (*gridtest.Node).Running)].URL()+campaignsPath+path, body)
		return got != http.StatusServiceUnavailable && got != http.StatusGatewayTimeout
	})
	if got != status {
		t.Fatalf("%s %s: got %d %s, want %d", method, path, got, data, status)
	}
	must.OK(t, json.Unmarshal([]byte(data), &answer))
	return answer
}

// countDown waits until nothing is left. It gives up on work that stands still, and not on work that
// a busy machine makes slow.
func countDown(t *testing.T, what string, left func() int) {
	t.Helper()
	for now := left(); now > 0; {
		before := now
		gridtest.Eventually(t, fmt.Sprintf("%s, with %d to go", what, before), func() bool { now = left(); return now < before })
	}
}

// awaitEnd waits until nothing of a campaign waits, and compares its counts.
func (s *site) awaitEnd(t *testing.T, id string, want progress) {
	t.Helper()
	var got progress
	countDown(t, "the end of "+id, func() int {
		got = call[progress](t, s, http.StatusOK, "/"+id, "")
		return got.Waiting
	})
	if want.ID, want.Created = id, got.Created; got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

// awaitRest waits until the queue has no task running or ready, and so many that are not yet due.
func (s *site) awaitRest(t *testing.T, pending int) {
	t.Helper()
	gridtest.Eventually(t, "the queue to rest", func() bool {
		_, body := webtest.Call(t, "GET", s.Node(0).URL()+"/v1/queues/push", "")
		var stats struct {
			Pending, Running int
			Ready            struct{ Normal int }
		}
		must.OK(t, json.Unmarshal([]byte(body), &stats))
		return stats.Pending == pending && stats.Running+stats.Ready.Normal == 0
	})
}
