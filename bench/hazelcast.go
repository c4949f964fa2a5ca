package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/paygrid/paygrid/bench/internal/site"
	"github.com/paygrid/paygrid/internal/dev/loadgen"
	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

const hazelcastVersion = "5.7.0"

// hazelcastJava returns the command that runs one of the classes in the folder hazelcast.
func hazelcastJava(ctx context.Context, s settings) (func(class string, args ...string) *exec.Cmd, error) {
	classes, jar := filepath.Join(s.binaries, "hazelcast"), filepath.Join(s.binaries, "hazelcast-"+hazelcastVersion+".jar")
	steps := [][]string{{"javac", "-cp", jar, "-d", classes, "hazelcast/Member.java", "hazelcast/Driver.java"}}
	if _, err := os.Stat(jar); err != nil {
		steps = [][]string{{"mvn", "-q", "dependency:copy", "-Dartifact=com.hazelcast:hazelcast:" + hazelcastVersion, "-DoutputDirectory=" + s.binaries}, steps[0]}
	}
	for _, step := range steps {
		command := exec.CommandContext(ctx, step[0], step[1:]...)
		if command.Err != nil {
			return nil, fmt.Errorf("%s is %w", step[0], site.ErrNotInstalled)
		}
		if output, err := command.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%s: %w: %s", step[0], err, output)
		}
	}
	return func(class string, args ...string) *exec.Cmd {
		// The opened packages are those that Hazelcast asks for, to run at full speed.
		flags := []string{"-Xmx3g", "-XX:+UseParallelGC", "--add-modules=java.se", "--add-exports=java.base/jdk.internal.ref=ALL-UNNAMED"}
		for _, opened := range []string{"java.base/java.lang", "java.base/sun.nio.ch", "java.management/sun.management", "jdk.management/com.sun.management.internal"} {
			flags = append(flags, "--add-opens="+opened+"=ALL-UNNAMED")
		}
		flags = append(flags, "-Dhazelcast.logging.type=none", "-Dhazelcast.phone.home.enabled=false", "-cp", jar+string(os.PathListSeparator)+classes, class)
		return exec.Command("java", append(flags, args...)...)
	}, nil
}

// A driver is Hazelcast's own Java client in a process that makes the load. Driver.java has its commands.
type driver struct {
	commands io.Writer
	answers  chan string
	heard    atomic.Pointer[func(key string)]
}

func startHazelcast(ctx context.Context, s settings, at *site.Site) (*subject, error) {
	java, err := hazelcastJava(ctx, s)
	if err != nil {
		return nil, err
	}
	addresses, err := localcluster.FreeAddresses(3)
	if err != nil {
		return nil, err
	}
	for i, address := range addresses {
		if err := at.Spawn(fmt.Sprint("member", i), java("Member", append([]string{address}, addresses...)...), syscall.SIGKILL); err != nil {
			return nil, err
		}
	}
	d, command := &driver{answers: make(chan string, 1)}, java("Driver", addresses...)
	command.Stderr = os.Stderr
	if d.commands, err = command.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	at.OnClose(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	go d.read(bufio.NewReader(output))
	return &subject{
		copies: 2, warmUp: 15 * time.Second, run: d.run, schedule: d.schedule,
		fill:  func(ctx context.Context, from, to int64) error { return d.tell(ctx, "fill", from, to) },
		index: func(ctx context.Context) error { return d.tell(ctx, "index") },
	}, d.tell(ctx, "ready")
}

func (d *driver) read(output *bufio.Reader) {
	defer close(d.answers)
	for line, err := output.ReadString('\n'); err == nil; line, err = output.ReadString('\n') {
		if key, expired := strings.CutPrefix(line, "expired "); expired {
			(*d.heard.Load())(strings.TrimSpace(key))
		} else {
			d.answers <- line
		}
	}
}

func (d *driver) send(ctx context.Context, words ...any) ([]string, error) {
	if _, err := fmt.Fprintln(d.commands, words...); err != nil {
		return nil, err
	}
	select {
	case answer, open := <-d.answers:
		if !open {
			return nil, fmt.Errorf("the Java client ended during %s", words[0])
		}
		return strings.Fields(answer), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (d *driver) tell(ctx context.Context, words ...any) error {
	_, err := d.send(ctx, words...)
	return err
}

func (d *driver) run(ctx context.Context, w work, options loadgen.Options, stored int64) (loadgen.Result, error) {
	answer, err := d.send(ctx, "run", w, options.Clients, int64(options.Duration), int64(options.Rate), options.First, stored)
	if err != nil {
		return loadgen.Result{}, err
	}
	times := make([]time.Duration, len(answer))
	for i, word := range answer {
		nanoseconds, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return loadgen.Result{}, err
		}
		times[i] = time.Duration(nanoseconds)
	}
	return loadgen.Summarize(times[0], times[1:]), nil
}

func (d *driver) schedule(ctx context.Context, deadlines []time.Time, heard func(string)) error {
	d.heard.Store(&heard)
	words := []any{"schedule"}
	for _, deadline := range deadlines {
		words = append(words, deadline.UnixMilli())
	}
	return d.tell(ctx, words...)
}
