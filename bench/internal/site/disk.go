package site

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const (
	slowSync    = 20 * time.Millisecond
	quietFor    = 3 * time.Second
	longestWait = 30 * time.Second
)

// awaitQuietDisk keeps one trial from paying for another. For some seconds after the last one's folder
// is removed, a disk that discards the freed blocks holds up every sync.
func awaitQuietDisk(dir string) (err error) {
	probe, err := os.Create(filepath.Join(dir, "probe"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, probe.Close()) }()
	start := time.Now()
	for quietSince := start; time.Since(quietSince) < quietFor; time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > longestWait {
			fmt.Fprintf(os.Stderr, "  syncs still take over %v at times\n", slowSync)
			break
		}
		began := time.Now()
		if _, err := probe.WriteString("."); err != nil {
			return err
		}
		if err := probe.Sync(); err != nil {
			return err
		}
		if time.Since(began) > slowSync {
			quietSince = time.Now()
		}
	}
	return nil
}
