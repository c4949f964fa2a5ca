package wal

import (
	"os"

	"golang.org/x/sys/unix"
)

// syncData leaves out the file's times, which would cost a second write to the disk.
func syncData(file *os.File) error { return unix.Fdatasync(int(file.Fd())) }
