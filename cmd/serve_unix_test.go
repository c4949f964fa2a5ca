//go:build unix

package cmd

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestSIGHUPAndConfigReloadReadTheFileAgain(t *testing.T) {
	s := newShell(t, nil)
	path := s.file("grid.yaml", "cluster: {shards: 1}")
	j := s.background("serve", "--config", path, "--data-dir", filepath.Join(t.TempDir(), "data"),
		"--cluster-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0").await("msg=ready")
	server := "--server=" + regexp.MustCompile(`msg=ready .*\bhttp=(\S+)`).FindStringSubmatch(j.messages.String())[1]
	edit := func(node string) { must.OK(t, os.WriteFile(path, []byte("cluster: {shards: 1}\nnode: "+node), 0o600)) }

	edit("{loudness: warn}")
	must.OK(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	j.await("grid.yaml:2: node: unknown key")
	edit("{memory_budget: 1GiB}")
	must.OK(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	j.await("changed=node.memory_budget")

	edit("{log_level: warn, max_connections: 9}")
	s.run("config", "reload", server).gives(1, "restart it to apply node.max_connections")
	if log := j.messages.String(); strings.Contains(log, "node.log_level") {
		t.Errorf("the node still logs at the level info:\n%s", log)
	}
	edit("{}")
	s.run("config", "reload", server).gives(0, "node.log_level")
	must.OK(t, os.Remove(path))
	s.run("config", "reload", server).gives(1, "no node was changed", "no such file")
	j.stop().gives(0)
}
