package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// tutorialSteps finds what a reader acts on: a file to save, commands with their output, and a page to open.
var tutorialSteps = regexp.MustCompile("(?s)Save this as `([^`]+)`:\n\n```go\n(.*?)```" +
	"|```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?" +
	`|Open <http://([\d.]+):(\d+)/>`)

// openPage fetches a page with bash alone, since the tutorial promises to need no curl.
const openPage = `exec 3<>/dev/tcp/%[1]s/%[2]s; printf 'GET / HTTP/1.0\r\nHost: %[1]s:%[2]s\r\n\r\n' >&3; grep -i '<title' <&3; exec 3<&-` + "\n"

func TestTheTutorialWorksAsWritten(t *testing.T) {
	if testing.Short() {
		t.Skip("starts other processes")
	}
	page := read(t, "../../docs/tutorial.md")
	var script, shown strings.Builder
	for _, step := range tutorialSteps.FindAllStringSubmatch(page, -1) {
		file, code, commands, output, host, port := step[1], step[2], step[3], step[4], step[5], step[6]
		switch {
		case file != "":
			fmt.Fprintf(&script, "cat >%s <<'EOF'\n%sEOF\n", file, code)
		case host != "":
			fmt.Fprintf(&script, openPage, host, port)
		case strings.HasPrefix(output, "paygrid: "): // the last command is meant to fail
			fmt.Fprintf(&script, "%s && exit 1\n", strings.TrimSpace(commands))
		default:
			script.WriteString(commands)
		}
		shown.WriteString(output)
	}
	if strings.Contains(tutorialSteps.ReplaceAllString(page, ""), "```") {
		t.Fatal("the page has a block that this test does not run")
	}

	// The Go settings are inherited, so the build shares this one's cache.
	environ := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "PAYGRID_") })
	output := runScript(t, "../..", script.String(), append(environ, "TMPDIR="+t.TempDir()))
	rest := output
	for line := range strings.Lines(shown.String()) {
		pattern := strings.Join(strings.Fields(regexp.QuoteMeta(line)), " +")
		found := regexp.MustCompile("(?m)^" + strings.ReplaceAll(pattern, "…", ".*") + "$").FindIndex(rest)
		if found == nil {
			t.Fatalf("the page shows %q, but got:\n%s", line, output)
		}
		rest = rest[found[1]:]
	}
	if regexp.MustCompile(`reverse order-[123]`).Match(output) {
		t.Fatalf("a payment that was confirmed or in time is reversed:\n%s", output)
	}
	t.Logf("%s", output)
}
