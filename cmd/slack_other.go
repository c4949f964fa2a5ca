//go:build !linux

package cmd

// relaxTimers is tuning for Linux.
func relaxTimers() error { return nil }
