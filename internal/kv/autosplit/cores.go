package autosplit

import (
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// A coreMeter measures how many more cores this process could have had.
type coreMeter struct {
	at         time.Time
	used, idle float64 // seconds: of this process, and of the machine
}

// spare is what the process left of its own quota, and on Linux at most what all processes left of the machine.
func (m *coreMeter) spare() float64 {
	last := *m
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a wrong argument
	m.at, m.used = time.Now(), time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds()
	span := m.at.Sub(last.at).Seconds()
	spare := float64(runtime.GOMAXPROCS(0)) - (m.used-last.used)/span
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if stat, err := proc.Stat(); err == nil {
			m.idle = stat.CPUTotal.Idle + stat.CPUTotal.Iowait
			spare = min(spare, (m.idle-last.idle)/span)
		}
	}
	return spare
}
