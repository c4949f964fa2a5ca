// Package deploy_test holds the alert rules, the dashboard and the manual to what a node reports.
package deploy_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/ops/provision"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay"
)

// scrape returns the metrics of a node with TLS that has taken a payment and run a task.
func scrape(t *testing.T) string {
	dir := t.TempDir()
	paths := must.Get(provision.Create(dir, provision.Options{Nodes: []provision.Node{{Name: "n1", Host: "127.0.0.1"}}}))
	cluster := gridtest.Start(t, gridtest.Options{
		Nodes:  1,
		Config: `plugins: {cardpay: {limits: {merchant: {max: 5}}, acquirers: [{name: main, protocol: simulated}]}}`,
		Configure: func(c *config.Config) {
			c.Security.TLS, c.Archive.URL = must.Get(config.Load(paths[0])).Security.TLS, "file://"+filepath.Join(dir, "archive")
		},
		Plugins: func() []plugin.Plugin { return []plugin.Plugin{cardpay.New()} },
	})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must.Get(os.ReadFile(filepath.Join(dir, "ca.pem"))))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	call := func(method, path, body string) string {
		response, err := client.Do(must.Get(http.NewRequest(method, cluster.Node(0).URL()+path, strings.NewReader(body))))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		answer := string(must.Get(io.ReadAll(response.Body)))
		if response.StatusCode/100 != 2 {
			t.Fatalf("%s: %s %s", path, response.Status, answer)
		}
		return answer
	}
	err := grid.NewQueue[int](cluster.Grid(), "mail").Handle(func(ctx context.Context, _ grid.Job[int]) error {
		grid.Stage(ctx, "send")()
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	call(http.MethodPost, "/v1/queues/mail/tasks", `{"value":1}`)
	call(http.MethodPost, "/v1/card/payments", `{"id":"p1","system":"pos","merchant":"M1","amount":1200,"currency":"JPY","card":{"number":"4111111111111111","expiry":"4912"}}`)
	gridtest.Eventually(t, "the task", func() bool { return strings.Contains(call(http.MethodGet, "/metrics", ""), `stage="send"`) })
	return call(http.MethodGet, "/metrics", "")
}

func dashboardQueries() (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must.Get(0, json.Unmarshal(must.Get(os.ReadFile("dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries
}

func alertQueries() (queries []string) {
	var file struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	must.Get(0, yaml.Unmarshal(must.Get(os.ReadFile("alerts.yaml")), &file))
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Expr)
		}
	}
	return queries
}

var (
	metricName = regexp.MustCompile(`\b(?:paygrid|process)_\w+`)
	labelNames = regexp.MustCompile(`by \(([^)]*)\)|(\w+)(?:=~?|!=|!~)"`)
	word       = regexp.MustCompile(`\w+`)
)

func TestMetrics(t *testing.T) {
	metrics := scrape(t)

	t.Run("queries use only metrics and labels that exist", func(t *testing.T) {
		queries := slices.Concat(dashboardQueries(), alertQueries())
		if len(queries) < 40 {
			t.Fatalf("found only %d queries", len(queries))
		}
		for _, query := range queries {
			labels := ""
			for _, match := range labelNames.FindAllStringSubmatch(query, -1) {
				labels += " " + match[1] + " " + match[2]
			}
			for _, name := range metricName.FindAllString(query, -1) {
				series := regexp.MustCompile(`(?m)^` + name + `[{ ].*`).FindString(metrics)
				for _, label := range word.FindAllString(labels, -1) {
					if label != "job" && label != "instance" && !strings.Contains(series, label+`="`) {
						t.Errorf("%s has no label %s, which is used in %s", name, label, query)
					}
				}
				if series == "" {
					t.Errorf("a node does not report %s, which is used in %s", name, query)
				}
			}
		}
	})

	t.Run("the manual has each", func(t *testing.T) {
		manual := string(must.Get(os.ReadFile("../docs/observability.md")))
		for _, match := range regexp.MustCompile(`# TYPE paygrid_(\w+)`).FindAllStringSubmatch(metrics, -1) {
			if !regexp.MustCompile("`" + match[1] + "[`{]").MatchString(manual) {
				t.Errorf("docs/observability.md lacks %s", match[1])
			}
		}
	})

	t.Run("promtool finds no fault in them", func(t *testing.T) { promtool(t, metrics, "check", "metrics") })
}

func TestAlertRules(t *testing.T) {
	promtool(t, "", "check", "rules", "alerts.yaml")
	promtool(t, "", "test", "rules", "testdata/alerts_test.yaml")
}

func TestDashboardQueriesParse(t *testing.T) {
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries() {
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "1m"))
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	must.Get(0, os.WriteFile(path, []byte(rules), 0o600))
	promtool(t, "", "check", "rules", path)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs promtool, from the Debian package prometheus")
	} else if testing.Short() {
		t.Skip("starts promtool")
	}
	command := exec.CommandContext(t.Context(), "promtool", args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, output)
	}
}
