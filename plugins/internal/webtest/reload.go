package webtest

import (
	"slices"
	"strings"
	"testing"
)

// A Cluster is what these checks need of a gridtest.Cluster.
type Cluster interface {
	Reload(config string) (needsRestart []string, err error)
}

// Reload ends the test unless a grid.yaml is taken, but for just these keys.
func Reload(t testing.TB, c Cluster, config string, needsRestart ...string) {
	t.Helper()
	if got, err := c.Reload(config); err != nil || !slices.Equal(got, needsRestart) {
		t.Fatalf("the reload left %q, with the error %v; want %q", got, err, needsRestart)
	}
}

// Refused ends the test unless a grid.yaml is refused for this reason, and returns all that was said.
func Refused(t testing.TB, c Cluster, config, reason string) string {
	t.Helper()
	_, err := c.Reload(config)
	if err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("the reload gave the error %v; want one with %q", err, reason)
	}
	return err.Error()
}
