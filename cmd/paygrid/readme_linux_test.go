package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// runScript runs a page's commands until one fails, and returns what they printed.
func runScript(t *testing.T, dir, script string, environ []string) []byte {
	// A loopback address of its own keeps the test from a cluster that has these ports.
	host := fmt.Sprintf("127.77.%d.%d", rand.N(250)+1, rand.N(250)+1)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-ec", strings.ReplaceAll(script, "127.0.0.1", host))
	shell.Dir, shell.Env = dir, append(environ, "PAYGRID_SERVER="+host+":7780")
	shell.SysProcAttr, shell.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	output, err := shell.CombinedOutput()
	if err != nil {
		if shell.Process != nil {
			_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // the nodes that it left
		}
		t.Fatalf("%v:\n%s", err, output)
	}
	return output
}

func TestTheQuickStartWorksAsWritten(t *testing.T) {
	if testing.Short() {
		t.Skip("starts other processes")
	}
	if _, err := exec.LookPath("curl"); err != nil && os.Getenv("CI") == "" {
		t.Skip("needs curl")
	}
	dir := t.TempDir()
	if _, err := localcluster.Build(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "grid.yaml"), []byte(read(t, "../../grid.yaml")), 0o600); err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(read(t, "../../README.md"), "## Quick start")
	section, _, _ = strings.Cut(section, "\n## ")
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		script.WriteString(block[1])
	}

	output := runScript(t, dir, script.String(), []string{"PATH=" + dir + ":" + os.Getenv("PATH")})
	if want := `(?s)n2 +alive.*"status":"authorized".*"status":"confirmed".*status +confirmed.*stored.*\n1\n`; !regexp.MustCompile(want).Match(output) {
		t.Fatalf("got:\n%s", output)
	}
	t.Logf("%s", output)
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	link, heading, punctuation := regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	for _, page := range append(pages, "../../README.md", "../../CONTRIBUTING.md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			found := err == nil && match[2] == ""
			if err == nil && !found {
				for _, h := range heading.FindAllStringSubmatch(read(t, target), -1) {
					found = found || match[2][1:] == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
				}
			}
			if !found {
				t.Errorf("%s links to %s%s", page, match[1], match[2])
			}
		}
	}
}

func TestTheManualsIndexHasEveryPage(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	index := read(t, "../../docs/README.md")
	for _, page := range pages {
		if name := filepath.Base(page); name != "README.md" && !strings.Contains(index, "]("+name+") |") {
			t.Errorf("docs/README.md has no line for %s", name)
		}
	}
}
