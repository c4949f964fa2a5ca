// Package site owns one start of a system under measurement: its folder, its processes, and what
// undoes them.
package site

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

// ErrNotInstalled means that a peer's program is missing, so it is left out of the comparison.
var ErrNotInstalled = errors.New("not installed")

// A Site is a temporary folder and the servers that run in it.
type Site struct {
	Dir   string
	PIDs  []int // of the servers
	undos []func()
}

// New returns an empty site.
func New() (*Site, error) {
	dir, err := os.MkdirTemp("", "paygrid-bench")
	return &Site{Dir: dir}, err
}

// OnClose adds a step to Close. The last added runs first.
func (s *Site) OnClose(undo func()) { s.undos = append(s.undos, undo) }

// Close ends the servers and removes the folder.
func (s *Site) Close() {
	for _, undo := range slices.Backward(s.undos) {
		undo()
	}
	_ = os.RemoveAll(s.Dir)
}

// Spawn starts a server, with its output in the site's folder. Close ends it with stop.
func (s *Site) Spawn(name string, command *exec.Cmd, stop os.Signal) error {
	if errors.Is(command.Err, exec.ErrNotFound) {
		return fmt.Errorf("%s is %w", command.Args[0], ErrNotInstalled)
	}
	log, err := os.Create(filepath.Join(s.Dir, name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	command.Dir, command.Stdout, command.Stderr = s.Dir, log, log
	if err := command.Start(); err != nil {
		return err
	}
	s.PIDs = append(s.PIDs, command.Process.Pid)
	s.OnClose(func() {
		_ = command.Process.Signal(stop)
		_ = command.Wait()
	})
	return nil
}

// Await repeats a check until a server that is starting passes it.
func Await(ctx context.Context, check func(context.Context) error) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		err := check(attempt)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		} else if time.Now().After(deadline) {
			return fmt.Errorf("not ready after a minute: %w", err)
		}
	}
}
