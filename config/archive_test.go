package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const s3Keys = "\n  access_key: id\n  secret_key: hush"

func TestAnArchiveGoesToAFolderOrABucket(t *testing.T) {
	const month = 30 * 24 * time.Hour
	for text, want := range map[string]Archive{
		"url: file:///var/a@b\n  keep: 2d":       {URL: "file:///var/a@b", Keep: 48 * time.Hour},
		"url: s3://pay/a/\n  region: r" + s3Keys: {URL: "s3://pay/a/", Keep: month, Region: "r", AccessKey: "id", SecretKey: "hush"},
		"endpoint: http://[::1]:9000/" + s3Keys:  {Keep: month, Endpoint: "http://[::1]:9000/", AccessKey: "id", SecretKey: "hush"},
	} {
		if got := parse(t, "archive:\n  "+text).Archive; got != want {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func TestTheArchivesCALiesBesideTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "grid.yaml")
	if err := os.WriteFile(path, []byte("archive:\n  endpoint: https://s3.example\n  ca: ca.pem"+s3Keys), 0o600); err != nil {
		t.Fatal(err)
	}
	if c, err := Load(path); err != nil || c.Archive.CA != filepath.Join(filepath.Dir(path), "ca.pem") {
		t.Errorf("got %q, %v", c.Archive.CA, err)
	}
}

func TestAFaultInTheArchiveHasItsLineAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"url: /var/backups":                     ":2: archive.url: expected file:///folder or s3://",
		"url: file://backups/a":                 ":2: archive.url: expected three slashes",
		"url: file:backups":                     ":2: archive.url: expected three slashes",
		"url: s3://id:hush@pay/a":               ":2: archive.url: must not hold credentials",
		"url: s3://id:hush/hush@pay/a":          ":2: archive.url: must not hold credentials",
		"url: s3://pay?secret_key=hush":         ":2: archive.url: must not have a ?",
		"url: s3://host:9000/pay":               ":2: archive.url: expected a bucket's name",
		"url: s3://pay/a/..":                    ":2: archive.url: its prefix",
		"url: file:///a" + s3Keys:               ":2: archive.url: names a folder",
		"url: file:///a\n  keep: 0":             ":3: archive.keep: must be above 0",
		"url: s3://pay\n  secret_key: hush":     "archive: S3 needs archive.access_key",
		"url: s3://pay" + s3Keys:                "archive: S3 needs archive.region",
		"endpoint: s3.example:9000":             ":2: archive.endpoint: expected the server's URL",
		"endpoint: https://s3.example/pay":      ":2: archive.endpoint: expected the server's URL",
		"endpoint: https://id:hush@s3.example":  ":2: archive.endpoint: must not hold credentials",
		"endpoint: http://s3.example\n  ca: ca": ":3: archive.ca: needs an https://",
		"region: a/b" + s3Keys:                  ":2: archive.region: expected a name",

		"region: r\n  session_token: \"hush\\n\"" + s3Keys: ":3: archive.session_token: has a line break",
	} {
		_, err := Parse("grid.yaml", []byte("archive:\n  "+text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
