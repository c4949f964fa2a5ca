package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/load"
)

var errNotInstalled = errors.New("not installed")

// A system is something to measure. The first is the one that the others are compared with.
type system struct {
	name     string
	survives string
	start    func(ctx context.Context, at *site) ([]load.Store, error)
}

var systems = []system{
	{"paygrid", "power loss, a node, partitions", startPaygrid("")},
	{"paygrid, 1 shard", "power loss, a node, partitions", startPaygrid("cluster: {shards: 1}\n")},
	{"etcd", "power loss, a node, partitions", startEtcd},
}

// A site is one start of a system: its folder, its processes, and what undoes them.
type site struct {
	settings
	dir   string
	pids  []int // of the servers
	undos []func()
}

func (at *site) onClose(undo func()) { at.undos = append(at.undos, undo) }

func (at *site) close() {
	for _, undo := range slices.Backward(at.undos) {
		undo()
	}
	_ = os.RemoveAll(at.dir)
}

// spawn starts a server, with its output in the site's folder.
func (at *site) spawn(name, binary string, args ...string) error {
	log, err := os.Create(filepath.Join(at.dir, name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	command := exec.Command(binary, args...)
	command.Dir, command.Stdout, command.Stderr = at.dir, log, log
	if err := command.Start(); err != nil {
		return err
	}
	at.pids = append(at.pids, command.Process.Pid)
	at.onClose(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	return nil
}

// await repeats a check until a server that is starting passes it.
func await(ctx context.Context, check func(context.Context) error) error {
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
