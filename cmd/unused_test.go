package cmd

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestAFlagOrArgumentThatWouldBeIgnoredIsRefused(t *testing.T) {
	s := newShell(t, nil)
	for line, cause := range map[string]string{
		"serve --server 127.0.0.1:1":              "--server: paygrid serve has no use",
		"--token t version":                       "--token: paygrid version has no use",
		"config check --ca ca.pem":                "--ca: paygrid config check has no use",
		"serve -o json":                           "--output",
		"completion bash -o json":                 "--output",
		"serve --trace-ratio 0.5":                 "needs --trace-endpoint",
		"map rm m --where a=1 --where b=2":        "--where is given twice",
		"map put m k v --ttl 1s --ttl=1h":         "--ttl is given twice",
		"map query m --limit 010":                 "octal",
		"map put m k v --idempotency-key=":        "--idempotency-key is empty",
		"backup out --key-file=":                  "--key-file is empty",
		"backup - -o json":                        "--output",
		"restore in --check --force":              "none of the others",
		"restore in --check --key-file k":         "needs no key",
		"restore in --follow":                     "give it with --from",
		"restore in --from file:///a":             "either",
		"restore --from file:///a --config c":     "only for --check",
		"restore --from file:///a --to noon":      "RFC 3339",
		"status --server http://127.0.0.1:1/?a=b": "without ?",
	} {
		s.run(strings.Fields(line)...).gives(2, cause)
	}
	s.run("config", "apply", "").gives(2, "FILE is empty")
	s.run("version", "-o", "table", "-o", "JSON").gives(0, `"version"`)
}

func TestAVariableThatIsNotReadIsRefusedOrNamed(t *testing.T) {
	s := newShell(t, nil)
	file := s.file("grid.yaml", "# card_key: ${PAYGRID_CARD_KEY}\ncluster: {shards: 1}")
	serve := []string{"serve", "--config", file, "--data-dir", filepath.Join(t.TempDir(), "data"), "--cluster-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0"}
	for name, cause := range map[string]string{"PAYGRID_DATADIR": "the variable is PAYGRID_DATA_DIR", "PAYGRID_ENCRYPTION_KEY": "write ${PAYGRID_ENCRYPTION_KEY}"} {
		s.env = map[string]string{name: "hush"}
		s.run(serve...).gives(2, cause)
	}
	s.env = map[string]string{"PAYGRID_CARD_KEY": "hush", "PAYGRID_SERVICE_HOST": "paygrid", "PAYGRID_TOKEN": "t"}
	if j := s.background(serve...).await("msg=ready").stop().gives(0, "variables=PAYGRID_CARD_KEY\n"); j.printed("hush") {
		t.Errorf("the log has the value: %s", &j.messages)
	}
}
