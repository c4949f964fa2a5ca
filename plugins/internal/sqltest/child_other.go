//go:build !linux

package sqltest

import "syscall"

func childAttributes() *syscall.SysProcAttr { return nil }
