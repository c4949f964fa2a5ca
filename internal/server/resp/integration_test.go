//go:build integration

package resp_test

import (
	"os"
	"strings"
	"testing"
)

// TestIntegrationLibraries runs the same checks of each library against Redis and against three nodes.
func TestIntegrationLibraries(t *testing.T) {
	reference, c := startRedis(t), startGrid(t, "")
	var nodes []string
	for _, node := range c.Nodes() {
		nodes = append(nodes, node.Addr("resp"))
	}
	servers := " " + reference + " " + strings.Join(nodes, ",")
	for name, commands := range map[string][]string{
		"redis-py and limits":               {"python3 -m pip install --quiet --no-compile --target . --requirement requirements.txt", "python3 check.py" + servers},
		"rate-limiter-flexible and redlock": {"npm install --silent --ignore-scripts --no-audit --no-fund --no-package-lock", "node check.js" + servers},
		"redsync":                           {"go run -C redsync ." + servers},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			ok(t, os.CopyFS(dir, os.DirFS("testdata/libraries")))
			for _, line := range commands {
				words := strings.Fields(line)
				command := program(t, words[0], words[1:]...)
				command.Dir = dir
				if output, err := command.CombinedOutput(); err != nil {
					t.Fatalf("%s: %v\n%s", line, err, output)
				}
			}
		})
	}
}
