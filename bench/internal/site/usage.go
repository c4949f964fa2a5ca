package site

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/paygrid/paygrid/internal/base/wait"
)

// Usage is what a site's servers and their children have used together. Only Linux tells.
type Usage struct {
	CPU       float64 // seconds
	Resident  int     // bytes
	Anonymous int     // those of them that no file backs, which the kernel cannot take back
	Sent      uint64  // bytes on the loopback interface, by anybody
}

// Usage returns the use so far.
func (s *Site) Usage() (total Usage, err error) {
	processes, err := procfs.AllProcs()
	if err != nil {
		return total, err
	}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil && (slices.Contains(s.PIDs, stat.PID) || slices.Contains(s.PIDs, stat.PPID)) {
			total.CPU, total.Resident = total.CPU+stat.CPUTime(), total.Resident+stat.ResidentMemory()
			status, _ := process.NewStatus() // a child may have ended since
			total.Anonymous += int(status.RssAnon)
		}
	}
	interfaces, err := processes[0].NetDev()
	total.Sent = interfaces["lo"].TxBytes
	return total, err
}

// Watch waits for a span. It returns the cores that were in use meanwhile, and the use at its end.
func (s *Site) Watch(ctx context.Context, span time.Duration) (cores float64, after Usage, err error) {
	before, err := s.Usage()
	if err != nil {
		return 0, after, err
	}
	if !wait.For(ctx, span) {
		return 0, after, ctx.Err()
	}
	after, err = s.Usage()
	return (after.CPU - before.CPU) / span.Seconds(), after, err
}
