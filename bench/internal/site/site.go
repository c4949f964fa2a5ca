// Package site owns one start of a system under measurement: its folder, its processes, and what
// undoes them.
package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
)

// ErrNotInstalled means that a peer's program is missing, so it is left out of the comparison.
var ErrNotInstalled = errors.New("not installed")

// A Site is a temporary folder and the servers that run in it.
type Site struct {
	Dir   string
	PIDs  []int    // of the servers
	ends  []func() // of the servers
	undos []func()
	zones zones
}

// New returns a site without servers, once the disk is quiet.
func New() (*Site, error) {
	dir, err := os.MkdirTemp("", "paygrid-bench")
	if err != nil {
		return nil, err
	}
	if err := awaitQuietDisk(dir); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return &Site{Dir: dir}, nil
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
func (s *Site) Spawn(name string, command *exec.Cmd, stop syscall.Signal) error {
	if errors.Is(command.Err, exec.ErrNotFound) {
		return fmt.Errorf("%s is %w", command.Args[0], ErrNotInstalled)
	}
	log, err := os.OpenFile(filepath.Join(s.Dir, name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	command.Dir, command.Stdout, command.Stderr = s.Dir, log, log
	command.SysProcAttr = cmp.Or(command.SysProcAttr, &syscall.SysProcAttr{})
	command.SysProcAttr.Setpgid = true
	if err := command.Start(); err != nil {
		return err
	}
	s.PIDs = append(s.PIDs, command.Process.Pid)
	end := sync.OnceFunc(func() {
		_ = syscall.Kill(-command.Process.Pid, stop) // with its children, such as one that writes a snapshot
		_ = command.Wait()
	})
	s.ends = append(s.ends, end)
	s.OnClose(end)
	return nil
}

// Kill ends the servers that Spawn started, side by side, and leaves their files.
func (s *Site) Kill() {
	var ending sync.WaitGroup
	for _, end := range s.ends {
		ending.Go(end)
	}
	ending.Wait()
	s.PIDs, s.ends = nil, nil
}

// Await repeats a check until a server that is starting passes it, for a minute unless ctx has a deadline.
func Await(ctx context.Context, check func(context.Context) error) error {
	deadline, limited := ctx.Deadline()
	if !limited {
		deadline = time.Now().Add(time.Minute)
	}
	for ; ; time.Sleep(25 * time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		err := check(attempt)
		cancel()
		if err == nil || ctx.Err() != nil {
			return err
		} else if time.Now().After(deadline) {
			return fmt.Errorf("not ready in time: %w", err)
		}
	}
}
