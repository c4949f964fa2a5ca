package provision

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestAnAuthorityChangesOnlyInOrderAndWithoutItsKey(t *testing.T) {
	dir := t.TempDir()
	c := must.Get(config.Load(must.Get(Create(dir, Options{Nodes: []Node{{"a", "10.0.0.1"}}}))[0]))
	refused := func(step func(string) ([]string, error), reason string) {
		t.Helper()
		if _, err := step(dir); err == nil || !strings.Contains(err.Error(), reason) {
			t.Fatalf("got %v, want a refusal that says %q", err, reason)
		}
	}
	for _, lost := range []bool{false, true} {
		old := certificateOf(t, c, "10.0.0.1")
		refused(DropAuthority, "only one authority")
		if lost {
			must.OK(t, os.Remove(filepath.Join(dir, authorityKeyFile)))
		}
		// A folder in a file's place interrupts the step: before any ca.pem is written, or after all are.
		obstacle := filepath.Join(dir, oldAuthorityKeyFile)
		if lost {
			obstacle = filepath.Join(dir, "a", authorityFile)
			must.OK(t, os.Remove(obstacle))
		}
		must.OK(t, os.Mkdir(obstacle, 0o700))
		refused(NewAuthority, filepath.Base(obstacle))
		must.OK(t, os.Remove(obstacle))
		refused(DropAuthority, "--new-authority again")
		must.Get(NewAuthority(dir))
		if _, trusted, err := readCertificates(filepath.Join(dir, "a", authorityFile)); len(trusted) != 2 {
			t.Errorf("the node trusts %d authorities: %v", len(trusted), err)
		}
		refused(NewAuthority, "under way")
		refused(DropAuthority, "first run --renew")
		certificateOf(t, c, "10.0.0.1")
		must.OK(t, os.WriteFile(filepath.Join(dir, "a", keyFile), nil, 0o600)) // it does not fit after an interrupted renewal
		must.Get(Renew(dir, nil))
		must.Get(DropAuthority(dir))
		_, trusted, err := readCertificates(filepath.Join(dir, "a", authorityFile))
		if certificateOf(t, c, "10.0.0.1"); err != nil || len(trusted) != 1 || old.CheckSignatureFrom(trusted[0]) == nil {
			t.Errorf("the node trusts %d authorities, or the old one: %v", len(trusted), err)
		}
		if left := must.Get(filepath.Glob(filepath.Join(dir, "*ca*"))); len(left) != 2 {
			t.Errorf("the folder has %v", left)
		}
	}
}
