package backup

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/internal/kv/api"
)

func fileOf(t *testing.T, content, key []byte) []byte {
	t.Helper()
	var file bytes.Buffer
	w, err := newFileWriter(&file, header{BackupInfo: api.BackupInfo{ID: "b1", Shards: 2, Encrypted: key != nil}}, key)
	if err != nil {
		t.Fatal(err)
	}
	_, err = w.Write(content)
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func contentOf(file, key []byte) ([]byte, error) {
	r, err := newFileReader(bytes.NewReader(file))
	if err == nil {
		err = r.unlock(key)
	}
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func TestAFileGivesBackItsContentOnlyWithItsKey(t *testing.T) {
	content := make([]byte, 3*maxFrame/2+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	key := bytes.Repeat([]byte{7}, 32)
	for _, key := range [][]byte{nil, key} {
		file := fileOf(t, content, key)
		if got, err := contentOf(file, key); err != nil || !bytes.Equal(got, content) {
			t.Errorf("read %d of %d bytes: %v", len(got), len(content), err)
		}
		if inClear := bytes.Contains(file, content[:32]); inClear != (key == nil) {
			t.Errorf("with a key of %d bytes, the content is in clear: %v", len(key), inClear)
		}
		if info, err := Check(bytes.NewReader(file)); err != nil || info.ID != "b1" {
			t.Errorf("Check gave %+v, %v", info, err)
		}
	}
	for wanted, other := range map[string][]byte{"another key": bytes.Repeat([]byte{8}, 32), "is encrypted": nil} {
		if _, err := contentOf(fileOf(t, content, key), other); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("got %v, and wanted %q", err, wanted)
		}
	}
}

func TestEveryChangedByteAndEveryCutIsRefused(t *testing.T) {
	file := fileOf(t, []byte("a short backup"), nil)
	for i := range file {
		changed := bytes.Clone(file)
		changed[i] ^= 1
		for what, bad := range map[string][]byte{"changed": changed, "cut": file[:i]} {
			if _, err := Check(bytes.NewReader(bad)); !errors.Is(err, api.ErrInvalid) {
				t.Errorf("%s at byte %d: %v", what, i, err)
			}
		}
	}
}

func TestARefusalNamesItsCause(t *testing.T) {
	file := string(fileOf(t, []byte("a short backup"), nil))
	for wanted, bad := range map[string]string{
		"not a paygrid backup": strings.Replace(file, "\n", "\r\n", 1),
		"has format 2":         magic + "\x02" + file[len(magic)+1:],
		"cut short":            file[:len(file)-36],
		"damaged":              strings.Replace(file, "short", "shirt", 1),
		"something follows":    file + "\n",
	} {
		if _, err := Check(strings.NewReader(bad)); err == nil || !strings.Contains(err.Error(), wanted) {
			t.Errorf("got %v, and wanted %q", err, wanted)
		}
	}
}
