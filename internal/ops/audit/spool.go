package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/paygrid/paygrid/internal/base/durable"
)

const (
	spoolFile = "audit-waiting.jsonl"
	// maxSpool is room for some 20,000 actions.
	maxSpool = 16 << 20
)

// A spool is the synced file of the rows that the cluster has yet to take. Each begins with a line
// break, so one that a crash has torn spoils none behind it. There is no file while none waits.
type spool struct {
	path string

	mu   sync.Mutex
	rows []row
	size int
}

// openSpool also returns how many lines it could not read. A torn one is not among those: its action never began.
func openSpool(dir string) (s *spool, damaged int, _ error) {
	s = &spool{path: filepath.Join(dir, spoolFile)}
	data, err := os.ReadFile(s.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, 0, fmt.Errorf("reading the audit records that wait for the cluster: %w", err)
	}
	s.size = len(data)
	for line := range bytes.Lines(data) {
		var r row
		if line = bytes.Trim(line, "\n\x00"); json.Unmarshal(line, &r) == nil && r.Key != "" && r.Keep > 0 {
			s.rows = append(s.rows, r)
		} else if bytes.HasSuffix(line, []byte("}")) {
			damaged++
		}
	}
	return s, damaged, nil
}

func encodeRows(rows []row) (data []byte) {
	for i := range rows {
		line, _ := json.Marshal(&rows[i]) // plain data always encodes
		data = append(append(data, '\n'), line...)
	}
	return data
}

// add returns once the rows are synced, unless the file would pass a size.
func (s *spool) add(rows []row, most int) error {
	data := encodeRows(rows)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.size+len(data) > most {
		return fmt.Errorf("%s is full", s.path)
	}
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil && s.size == 0 {
		err = durable.SyncPath(filepath.Dir(s.path))
	}
	if err == nil {
		s.rows, s.size = append(s.rows, rows...), s.size+len(data)
	}
	return err
}

// waiting returns the rows, oldest first.
func (s *spool) waiting() []row {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.rows)
}

// records counts the rows' records, each of which may have several.
func (s *spool) records() int {
	keys := map[string]bool{}
	for _, r := range s.waiting() {
		keys[r.Key] = true
	}
	return len(keys)
}

// replace puts left in the place of the first n rows. If that fails, all of them are shipped again.
func (s *spool) replace(n int, left []row) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows := slices.Concat(left, s.rows[n:])
	data := encodeRows(rows)
	if len(rows) > 0 {
		err = durable.ReplaceFile(s.path, data)
	} else if err = os.Remove(s.path); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err == nil {
		s.rows, s.size = rows, len(data)
	}
	return err
}
