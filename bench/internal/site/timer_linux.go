package site

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A timer sleeps for less than a millisecond, which is the least that an idle Go program waits for
// its own timers on Linux.
type timer struct {
	fd   int
	file *os.File
}

func newTimer() (timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	return timer{fd, os.NewFile(uintptr(fd), "timer")}, err
}

func (t timer) sleep(d time.Duration) error {
	if d <= 0 {
		return nil
	}
	if err := unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err := t.file.Read(expirations[:])
	return err
}

func (t timer) close() { _ = t.file.Close() }
