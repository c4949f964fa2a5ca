package cmd

import (
	"path/filepath"
	"testing"
)

func TestConfigImportWritesAFileThatServeTakes(t *testing.T) {
	s, out := newShell(t, nil), filepath.Join(t.TempDir(), "grid.yaml")
	const member = "../examples/hazelcast-gateway/hazelcast.xml"
	s.run("config", "import", member, out).gives(0, "network.interfaces not carried over", "wrote "+out)
	s.run("config", "check", out).gives(0, "valid (maps: 2")
	s.run("config", "import", member, out).gives(1, "exists", "--force")
	s.run("config", "import", s.file("bad.yaml", "hazelcast: ["), out, "--force").gives(1, "bad.yaml", "line 1")
	s.run("config", "check", out).gives(0, "valid (maps: 2")

	small := s.file("hazelcast.yaml", "hazelcast: {jet: {enabled: true}}")
	s.run("config", "import", small, "-").prints("node:\n  hazelcast_addr: 127.0.0.1:5701\n")
	var report struct{ Notes []struct{ Setting string } }
	if s.run("config", "import", small, out, "--force", "--output", "json").into(&report); len(report.Notes) != 1 || report.Notes[0].Setting != "jet" {
		t.Errorf("got %+v", report)
	}
	s.run("config", "check", out).gives(0, "valid (maps: 0")
}
