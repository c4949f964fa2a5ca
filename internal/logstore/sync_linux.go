package logstore

import (
	"os"
	"syscall"
)

// syncData leaves out the file's times, which would cost a second write to the disk.
func syncData(file *os.File) error { return syscall.Fdatasync(int(file.Fd())) }
