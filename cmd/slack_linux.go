package cmd

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timerSlack is how late the kernel may end a sleep. While a node syncs its log, Go's monitor thread
// wakes every 20 µs plus this, and at the kernel's 50 µs that takes a tenth of the node's CPU.
const timerSlack = 500 * time.Microsecond

// relaxTimers fails in a build with cgo, which only costs that time.
func relaxTimers() error {
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0); errno != 0 {
		return errno
	}
	return nil
}
