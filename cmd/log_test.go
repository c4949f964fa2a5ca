package cmd

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestServeLogsJSONAndRefusesBadLogAndTraceSettings(t *testing.T) {
	t.Parallel()
	s := newShell(t, nil)
	serve := func(args ...string) *job {
		return s.background(append([]string{"serve", "--data-dir", t.TempDir(), "--cluster-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0"}, args...)...)
	}
	serve("--log-format", "xml").wait().gives(2, "log_format", `"json"`)
	serve("--trace-ratio", "1%").wait().gives(2, "--trace-ratio: expected a number")
	serve("--trace-ratio", "NaN").wait().gives(2, "between 0 and 1")
	serve("--trace-endpoint", "127.0.0.1:4318").wait().gives(2, "such as http://127.0.0.1:4318")
	serve("--trace-endpoint", "http://127.0.0.1:4318/v1/traces").wait().gives(2, "without /v1/traces")

	ran := serve("--log-format", "json", "--log-level", "debug").await(`"msg":"ready"`).stop().gives(0)
	for line := range strings.Lines(ran.messages.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}
