package cmd

import (
	"path/filepath"
	"regexp"
	"testing"
)

func TestServe(t *testing.T) {
	t.Parallel()
	s, dir := newShell(t, nil), t.TempDir()
	file := s.file("grid.yaml", `
node: {name: file, zone: file, log_level: debug, cluster_addr: "127.0.0.1:0", http_addr: "127.0.0.1:0"}
cluster: {shards: 1}`)
	serve := func(folder string, args ...string) *job {
		return s.background(append([]string{"serve", "--config", file, "--data-dir", filepath.Join(dir, folder)}, args...)...)
	}
	address := func(j *job, port string) string {
		return regexp.MustCompile(`msg=ready .*\b` + port + `=(\S+)`).FindStringSubmatch(j.await("msg=ready").messages.String())[1]
	}

	s.env["PAYGRID_NAME"], s.env["PAYGRID_ZONE"] = "variable", "variable"
	first := serve("a", "--name", "flag")
	s.env = map[string]string{"PAYGRID_SERVER": address(first, "http")}
	s.run("status").gives(0, "flag alive variable")
	s.run("map", "put", "m", "k", "kept").gives(0)

	serve("b", "--http-addr", address(first, "http")).wait().gives(1, "in use", "--http-addr")
	serve("b", "--cluster-addr", address(first, "cluster")).wait().gives(1, "in use", "--cluster-addr")
	serve("a").wait().gives(1, "in use by another node", "--data-dir")
	serve("b").await("msg=ready").stop().gives(0)
	serve("b", "--join", address(first, "cluster")).wait().gives(1, "belongs to another cluster")
	serve("c", "--config", s.file("bad.yaml", "maps:\n  m:\n    tll: 5s")).wait().gives(1, "bad.yaml:3", `unknown key "tll"`)
	serve("c", "--config", filepath.Join(dir, "absent.yaml")).wait().gives(1, "absent.yaml")

	first.stop().gives(0)
	again := serve("a", "--name", "flag")
	s.run("map", "get", "m", "k", "--server", address(again, "http")).prints("kept")
	again.stop().gives(0)
}
