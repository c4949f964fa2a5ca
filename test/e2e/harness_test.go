//go:build linux

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paygrid/paygrid/cmd"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugins/cardpay"
	"github.com/paygrid/paygrid/plugins/qrpay"
)

// TestMain makes this binary paygrid itself when it is given a command, which saves building one.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		useTestDNS()
		cmd.Main(append(testPlugins(), cardpay.New(), qrpay.New())...)
	}
	os.Exit(m.Run())
}

func startsProcesses(t *testing.T) {
	if testing.Short() {
		t.Skip("starts other processes")
	}
	t.Parallel()
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must.OK(t, err)
	return string(data)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

// A shell is the variables that the command line runs with.
type shell []string

func shellFor(url string) shell { return shell{"PAYGRID_SERVER=" + url} }

func (s shell) command(ctx context.Context, args []string) *exec.Cmd {
	command := exec.CommandContext(ctx, os.Args[0], args...)
	command.Env, command.SysProcAttr = append([]string{"GOCOVERDIR=" + os.Getenv("GOCOVERDIR")}, s...), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

// run runs paygrid, fails the test on another exit status, and returns all that it printed.
func (s shell) run(t *testing.T, status int, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	command := s.command(ctx, args)
	output, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != status {
		t.Fatalf("paygrid %s gave %v, not status %d:\n%s", strings.Join(args, " "), err, status, output)
	}
	return string(output)
}

// A caller makes HTTP requests of one node.
type caller struct {
	url, token string
	client     *http.Client
}

// try returns the status and the body, or 0 and the error. headers are names and values.
func (c caller) try(pattern, body string, headers ...string) (int, string) {
	method, path, _ := strings.Cut(pattern, " ")
	request, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := cmp.Or(c.client, http.DefaultClient).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(answer)
}

// want fails the test on another status, where 200 stands for any success.
func (c caller) want(t *testing.T, status int, pattern, body string, headers ...string) string {
	t.Helper()
	got, answer := c.try(pattern, body, headers...)
	if got != status && (status != http.StatusOK || got/100 != 2) {
		t.Fatalf("%s gave %d, not %d: %.300s", pattern, got, status, answer)
	}
	return answer
}

func (c caller) await(t *testing.T, pattern, part string) {
	t.Helper()
	gridtest.Eventually(t, part+" from "+pattern, func() bool {
		_, answer := c.try(pattern, "")
		return strings.Contains(answer, part)
	})
}

// status is empty if the node does not answer.
func (c caller) status() (status api.ClusterStatus) {
	_, answer := c.try("GET /v1/cluster", "")
	_ = json.Unmarshal([]byte(answer), &status)
	return status
}

// awaitCluster waits until the cluster has settled with so many live nodes and no others.
func (c caller) awaitCluster(t *testing.T, nodes int) (status api.ClusterStatus) {
	t.Helper()
	gridtest.Eventually(t, "the cluster to settle", func() bool {
		status = c.status()
		return !status.Moving && len(status.Nodes) == nodes &&
			!slices.ContainsFunc(status.Nodes, func(n api.NodeStatus) bool { return n.State != "alive" })
	})
	return status
}

// A server is "paygrid serve" on loopback, with a folder of its own.
type server struct {
	caller
	name, config, dataDir, logFile                 string
	clusterAddr, httpAddr, respAddr, hazelcastAddr string
	variables                                      shell

	process *exec.Cmd
	ended   chan struct{}
}

func newServer(t *testing.T, name, config string) *server {
	dir := t.TempDir()
	s := &server{name: name, config: config, dataDir: filepath.Join(dir, "data"), logFile: filepath.Join(dir, "log")}
	s.move(t)
	t.Cleanup(func() {
		if s.signal(syscall.SIGKILL); t.Failed() && s.process != nil {
			log := readFile(t, s.logFile)
			t.Logf("the end of %s's log:\n%s", name, log[max(0, len(log)-2000):])
		}
	})
	return s
}

// move gives the server other addresses for its next start.
func (s *server) move(t *testing.T) {
	addresses, err := localcluster.FreeAddresses(4)
	must.OK(t, err)
	s.clusterAddr, s.httpAddr, s.respAddr, s.hazelcastAddr = addresses[0], addresses[1], addresses[2], addresses[3]
}

func (s *server) start(t *testing.T, flags ...string) *server {
	t.Helper()
	if s.url = "http://" + s.httpAddr; s.client != nil {
		s.url = "https://" + s.httpAddr
	}
	log, err := os.Create(s.logFile)
	must.OK(t, err)
	defer log.Close()
	s.process = s.variables.command(context.Background(), append([]string{
		"serve", "--config", s.config, "--name", s.name, "--data-dir", s.dataDir,
		"--cluster-addr", s.clusterAddr, "--http-addr", s.httpAddr, "--resp-addr", s.respAddr, "--hazelcast-addr", s.hazelcastAddr,
	}, flags...))
	s.process.Stderr, s.ended = log, make(chan struct{})
	must.OK(t, s.process.Start())
	go func() {
		_ = s.process.Wait() // its state tells
		close(s.ended)
	}()
	return s
}

func (s *server) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func (s *server) awaitReady(t *testing.T) *server {
	t.Helper()
	gridtest.Eventually(t, s.name+" to be ready", func() bool {
		if s.hasEnded() {
			t.Fatalf("%s has ended", s.name)
		}
		status, _ := s.try("GET /readyz", "")
		return status == http.StatusOK
	})
	return s
}

func (s *server) awaitLog(t *testing.T, part string) {
	t.Helper()
	gridtest.Eventually(t, s.name+" to log "+part, func() bool { return strings.Contains(readFile(t, s.logFile), part) })
}

// awaitEnd waits for the server to end by itself with status 1, and checks its last words.
func (s *server) awaitEnd(t *testing.T, parts ...string) {
	t.Helper()
	gridtest.Eventually(t, s.name+" to end", s.hasEnded)
	_, last, _ := strings.Cut("\n"+readFile(t, s.logFile), "\npaygrid: ")
	if wantText(t, last, parts...); s.process.ProcessState.ExitCode() != 1 {
		t.Fatalf("%s ended with %s", s.name, s.process.ProcessState)
	}
}

// signal waits for the server to end, and returns its exit status.
func (s *server) signal(signal syscall.Signal) int {
	if s.process == nil {
		return 0
	}
	_ = s.process.Process.Signal(signal) // it may have ended
	<-s.ended
	return s.process.ProcessState.ExitCode()
}

// filesHolding returns the files under dir that have text in them.
func filesHolding(t *testing.T, dir, text string) (paths []string) {
	t.Helper()
	must.OK(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if bytes.Contains(data, []byte(text)) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
