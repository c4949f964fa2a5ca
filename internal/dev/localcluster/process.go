package localcluster

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Process is one child that can be killed and started again. It is safe for concurrent use.
type Process struct {
	Name    string
	URL     string // of its HTTP server
	LogFile string // its output, over all its runs

	binary    string
	args      []string
	env       []string
	readyPath string
	tls       *tls.Config

	mu     sync.Mutex
	child  *os.Process
	exited chan struct{}
}

// Start starts the process, with extra arguments for this run. It does not wait for it.
func (p *Process) Start(extra ...string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.child != nil && !isClosed(p.exited) {
		return fmt.Errorf("%s is running already", p.Name)
	}
	log, err := os.OpenFile(p.LogFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.Command(p.binary, p.args...)
	command.Args = append(command.Args, extra...)
	command.Env, command.Stdout, command.Stderr, command.SysProcAttr = p.env, log, log, childAttributes()
	if err := command.Start(); err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	exited := make(chan struct{})
	p.child, p.exited = command.Process, exited
	go func() {
		_ = command.Wait() // a kill is the usual end
		close(exited)
	}()
	return nil
}

// Use makes the next runs start another binary.
func (p *Process) Use(binary string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.binary = binary
}

// Binary returns what the next run starts.
func (p *Process) Binary() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.binary
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (p *Process) current() (*os.Process, chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.child, p.exited
}

// Running reports whether the process has been started and has not ended.
func (p *Process) Running() bool {
	child, exited := p.current()
	return child != nil && !isClosed(exited)
}

// PID returns the process ID of the latest run, or 0 before the first.
func (p *Process) PID() int {
	if child, _ := p.current(); child != nil {
		return child.Pid
	}
	return 0
}

// Signal sends a signal, such as SIGSTOP to freeze the process.
func (p *Process) Signal(signal os.Signal) error {
	child, _ := p.current()
	if child == nil {
		return fmt.Errorf("%s was never started", p.Name)
	}
	return child.Signal(signal)
}

// Kill ends the process with SIGKILL, and returns when it has gone.
func (p *Process) Kill() {
	if child, exited := p.current(); child != nil {
		_ = child.Kill() // fails only if it has ended
		<-exited
	}
}

// Stop asks the process to end with SIGTERM, and kills it if ctx ends first.
func (p *Process) Stop(ctx context.Context) error {
	if err := p.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	_, exited := p.current()
	select {
	case <-exited:
		return nil
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("%s did not stop and was killed; its log ends:\n%s", p.Name, p.LogTail())
	}
}

// WaitReady returns when the process says that it can serve.
func (p *Process) WaitReady(ctx context.Context) error {
	_, exited := p.current()
	for {
		if p.Get(ctx, p.readyPath, nil) == nil {
			return nil
		}
		select {
		case <-time.After(25 * time.Millisecond):
		case <-exited:
			return fmt.Errorf("%s ended before it was ready; its log ends:\n%s", p.Name, p.LogTail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w; its log ends:\n%s", p.Name, ctx.Err(), p.LogTail())
		}
	}
}

// LogTail returns the last lines of the process's output.
func (p *Process) LogTail() string {
	log, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-20):], "\n")
}

// Get decodes the JSON at path into answer, unless that is nil.
func (p *Process) Get(ctx context.Context, path string, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL+path, nil)
	if err != nil {
		return err
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: p.tls, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s to GET %s", p.Name, response.Status, path)
	}
	if answer == nil {
		return nil
	}
	return json.NewDecoder(response.Body).Decode(answer)
}
