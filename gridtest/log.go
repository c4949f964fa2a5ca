package gridtest

import (
	"io"
	"strings"
	"sync"
)

const keptLines = 200

// log takes the lines of all nodes, and keeps the last of them.
type log struct {
	to    io.Writer // may be nil
	mu    sync.Mutex
	lines []string
}

func (l *log) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.to != nil {
		return l.to.Write(line)
	}
	l.lines = append(l.lines[max(0, len(l.lines)-keptLines):], string(line))
	return len(line), nil
}

func (l *log) tail() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "")
}
