package bucket

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/testutil/leaks"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestMain(m *testing.M) { leaks.Check(m) }

func openFolder(t *testing.T) (b Bucket, root string) {
	root = filepath.Join(t.TempDir(), "not", "yet")
	return must.Get(Open(config.Archive{URL: "file://" + root + "/", AccessKey: "for a restore from S3"})), root
}

func TestAFolderConforms(t *testing.T) {
	conform(t, func(t *testing.T) Bucket {
		b, _ := openFolder(t)
		return b
	})
}

func TestADirectorySortsAsItsObjectsDoAndIsNoObject(t *testing.T) {
	b, _ := openFolder(t)
	lists(t, b, []string{"a-1", "a.b/c", "a/2-x", "a/2/x", "a/20", "a0"}, "", "a", "a/2")
	_, err := b.Read(t.Context(), "a")
	is(t, err, ErrNotFound)
	says(t, b.Create(t.Context(), "a", unsized(nil)), "a directory has that name")
}

func TestAFolderIsPrivateAndKeepsNoLeftovers(t *testing.T) {
	earlier, root := openFolder(t)
	put(t, earlier, "a/b/c")
	crashed, writing := filepath.Join(root, partialDir, "crashed"), filepath.Join(root, partialDir, "writing")
	must.OK(t, os.WriteFile(crashed, nil, 0o600), os.WriteFile(writing, nil, 0o600),
		os.Chtimes(crashed, time.Time{}, time.Now().Add(-2*abandonedAfter)))

	b := newFolder(root)
	put(t, b, "a/d")
	must.OK(t, b.Delete(t.Context(), "a/b/c"))
	var got []string
	must.OK(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		got = append(got, path+" "+must.Get(entry.Info()).Mode().String())
		return err
	}))
	want := []string{". drwx------", ".partial drwx------", ".partial/writing -rw-------", "a drwx------", "a/d -rw-------"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAListingTouchesOnlyWhatCanMatch(t *testing.T) {
	b, root := openFolder(t)
	put(t, b, "log/1/a", "log/2/a", "log/2/b", "other/a")
	for _, trap := range []string{"log/1/loop", "log/2/0", "other/loop"} {
		must.OK(t, os.Symlink(filepath.Base(trap), filepath.Join(root, trap)))
	}
	if got, err := list(t.Context(), b, "log/", "log/2/a"); err != nil || !slices.Equal(got, []Object{{"log/2/b", 7}}) {
		t.Errorf("got %v, %v", got, err)
	}
	_, err := list(t.Context(), b, "log/", "")
	says(t, err, "log/1/loop")
}

func TestOpenRefusesWhatIsNoArchive(t *testing.T) {
	for url, want := range map[string]string{"": "give archive.url", "%": "expected file://", "backups": "expected file://", "s3://pay": "access_key"} {
		_, err := Open(config.Archive{URL: url})
		says(t, err, want)
	}
}
