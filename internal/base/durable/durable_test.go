package durable

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestAReplacedFileIsPrivateAndAloneInItsFolder(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "record")
	must.OK(t, os.WriteFile(path, []byte("the old contents"), 0o644))
	must.OK(t, ReplaceFile(path, []byte("new")))
	checkAlone(t, path)
	data, err := os.ReadFile(path)
	must.OK(t, err)
	info, err := os.Stat(path)
	must.OK(t, err)
	if string(data) != "new" || info.Mode().Perm() != 0o600 {
		t.Errorf("it holds %q, with the mode %v", data, info.Mode())
	}
}

func TestAFailedReplacementLeavesNothingBehind(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "record")
	must.OK(t, os.Mkdir(path, 0o700))
	if ReplaceFile(path, []byte("new")) == nil {
		t.Error("a file took the place of a folder")
	}
	checkAlone(t, path)
}

func checkAlone(t *testing.T, path string) {
	t.Helper()
	if all := must.Get(os.ReadDir(filepath.Dir(path))); len(all) != 1 || all[0].Name() != filepath.Base(path) {
		t.Errorf("the folder holds %v", all)
	}
}
