package wal

import (
	"fmt"
	"strings"
	"syscall"
)

// Damaged tells an operator that the data at path cannot be trusted, and what to do. If the cause is
// that the system refused a call, nothing is known of the data, and emptying the folder could lose
// the only good copy: then it is no ErrDamaged.
func Damaged(path string, cause error) error {
	if advice := systemAdvice(path, cause); advice != "" {
		return fmt.Errorf("cannot use %s: %w; keep the folder, %s, then start the node again", path, cause, advice)
	}
	return fmt.Errorf("%w in %s (%w); check the disk, then empty this node's data folder and join it "+
		"to the cluster again, or restore a backup if it was the only node", ErrDamaged, path, cause)
}

// lastErrno is past the highest of Linux and macOS.
const lastErrno = 140

// systemAdvice goes by an error's text, as the reader of format 1 gets its errors flattened. It
// returns "" if there is no error of the system in it, but for a missing file, which is damage.
func systemAdvice(path string, cause error) string {
	text := strings.ReplaceAll(cause.Error(), path, "")
	for errno := syscall.Errno(1); errno < lastErrno; errno++ {
		if errno == syscall.ENOENT || !strings.Contains(text, errno.Error()) {
			continue
		}
		switch errno {
		case syscall.EACCES, syscall.EPERM:
			return "give this user the folder and all in it"
		case syscall.EFBIG:
			return "lift the limit on the size of a file (ulimit -f)"
		case syscall.EMFILE, syscall.ENFILE:
			return "raise the limit on open files (ulimit -n)"
		case syscall.ENOMEM:
			return "give the process more memory or address space (ulimit -v)"
		case syscall.ENOSPC, syscall.EDQUOT:
			return "make room or enlarge the volume"
		case syscall.EROFS:
			return "mount the disk for writing"
		default:
			return "check the disk and its mount"
		}
	}
	return ""
}
