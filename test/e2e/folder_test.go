//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestOnlyProvenDamageGetsTheAdviceToEmptyAFolder(t *testing.T) {
	startsProcesses(t)
	s := newServer(t, "n1", writeFile(t, "grid.yaml", "")).start(t).awaitReady(t)
	s.want(t, 200, "PUT /v1/maps/m/entries/old", "1")
	s.signal(syscall.SIGTERM)

	limited := exec.CommandContext(t.Context(), "sh", append([]string{"-c", `ulimit -f 100 && exec "$@"`, "sh", s.process.Path}, s.process.Args[1:]...)...)
	limited.Env, limited.Dir = s.process.Env, s.process.Dir
	output, _ := limited.CombinedOutput() // it ends with status 1
	if wantText(t, string(output), "file too large", "ulimit -f"); strings.Contains(string(output), "damaged") {
		t.Fatalf("a healthy folder is called damaged: %s", output)
	}

	s.start(t).awaitReady(t).want(t, 200, "GET /v1/maps/m/entries/old", "")
	s.want(t, 200, "PUT /v1/maps/m/entries/new", "1")
	s.signal(syscall.SIGKILL)
	log := filepath.Join(s.dataDir, "raft", "log")
	newest, _ := filepath.Glob(filepath.Join(log, "*.seg"))
	must.OK(t, os.Remove(newest[len(newest)-1]))
	s.start(t).awaitEnd(t, "damaged", filepath.Base(newest[len(newest)-1]), "empty this node's data folder")
}
