package cmd

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// showProgress shows what describe says until the returned function is called: in place on a
// terminal, and otherwise as a line now and then. Work that ends quickly shows nothing.
func (c *cli) showProgress(describe func() string) (stop func()) {
	interval, format, last := 3*time.Second, "%s\n", ""
	if isTerminal(c.messages) {
		const clearLine = "\r\x1b[K"
		interval, format, last = 250*time.Millisecond, clearLine+"%s", clearLine
	}
	done := make(chan struct{})
	var group sync.WaitGroup
	group.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				_, _ = fmt.Fprintf(c.messages, format, printable(describe()))
			case <-done:
				_, _ = io.WriteString(c.messages, last)
				return
			}
		}
	})
	return func() {
		close(done)
		group.Wait()
	}
}

// showWaiting is showProgress for work that the node does in one call.
func (c *cli) showWaiting(what string) (stop func()) {
	start := time.Now()
	return c.showProgress(func() string { return fmt.Sprintf("%s: %v", what, time.Since(start).Round(time.Second)) })
}

// A meter counts what is read through it.
type meter struct {
	io.Reader
	bytes, lines atomic.Int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.bytes.Add(int64(n))
	m.lines.Add(int64(bytes.Count(p[:n], []byte{'\n'})))
	return n, err
}

func (m *meter) String() string {
	return fmt.Sprintf("%d lines, %s", m.lines.Load(), size(m.bytes.Load()))
}
