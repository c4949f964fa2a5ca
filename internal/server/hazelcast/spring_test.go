//go:build integration

package hazelcast_test

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestIntegrationSpring(t *testing.T) {
	need(t, "maven", "mvn", "--version")
	project := filepath.Join(t.TempDir(), "spring")
	must.OK(t, os.CopyFS(project, os.DirFS("../../../examples/hazelcast-spring")))
	t.Setenv("MAVEN_OPTS", "-Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1")
	run(t, project, "mvn", "--batch-mode", "--quiet", "compile")

	cluster, address := start(t, ""), must.Get(localcluster.FreeAddresses(1))[0]
	_, port, _ := strings.Cut(address, ":")
	log := must.Get(os.Create(project + "/log"))
	app := exec.Command("java", "-Xmx192m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", "target/classes:target/dependency/*",
		"-Dserver.port="+port, "-Dgrid="+cluster.Node(0).Addr("hazelcast"), "example.rates.Rates")
	app.Dir, app.Stdout, app.Stderr = project, log, log
	must.OK(t, app.Start())
	t.Cleanup(func() {
		_ = app.Process.Kill()
		_ = app.Wait()
		if _ = log.Close(); t.Failed() {
			t.Logf("%s", must.Get(os.ReadFile(log.Name())))
		}
	})
	ask := func(method, path string) string {
		request := must.Get(http.NewRequestWithContext(t.Context(), method, "http://"+address+path, nil))
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		must.OK(t, err)
		defer response.Body.Close()
		return string(must.Get(io.ReadAll(response.Body)))
	}
	for _, stage := range []string{"Tomcat initialized", "CLIENT_CONNECTED", "Started Rates"} {
		gridtest.Eventually(t, stage, func() bool { return strings.Contains(string(must.Get(os.ReadFile(log.Name()))), stage) })
	}

	for _, step := range []struct{ method, path, want string }{
		{"GET", "/actuator/health", `"hazelcast":{"status":"UP"`},
		{"GET", "/rates/EUR", "EUR from lookup 1"},
		{"GET", "/rates/JPY", "JPY from lookup 2"},
		{"GET", "/rates/EUR", "EUR from lookup 1"},
		{"GET", "/actuator/caches", `"rates":`},
		{"DELETE", "/rates/EUR", ""},
		{"GET", "/rates/EUR", "EUR from lookup 3"},
		{"GET", "/rates/JPY", "JPY from lookup 2"},
		{"DELETE", "/rates", ""},
		{"GET", "/rates/JPY", "JPY from lookup 4"},
	} {
		if got := ask(step.method, step.path); !strings.Contains(got, step.want) {
			t.Errorf("%s %s gave %q, want %q", step.method, step.path, got, step.want)
		}
	}
	if got, _, err := grid.NewMap[string, string](cluster.Grid(), "rates").Get(t.Context(), "JPY"); got != "JPY from lookup 4" {
		t.Errorf("the grid holds %q, %v", got, err)
	}
}
