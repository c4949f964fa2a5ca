package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/testutil/must"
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

// commands returns the blocks of commands that stand after a heading of a page, up to the next heading.
func commands(t *testing.T, page, heading string) (blocks []string) {
	_, section, _ := strings.Cut(read(t, page), heading)
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, block[1])
	}
	return blocks
}

func TestTheQuickStartWorksAsWritten(t *testing.T) {
	if testing.Short() {
		t.Skip("starts other processes")
	}
	dir := t.TempDir()
	must.Get(localcluster.Build(t.Context(), dir))
	must.OK(t, os.WriteFile(filepath.Join(dir, "grid.yaml"), []byte(read(t, "../../grid.yaml")), 0o600))
	blocks := commands(t, "../../README.md", "## Quick start")
	blocks[0] = strings.TrimPrefix(blocks[0], "go build ./cmd/paygrid\n")

	// run gives the commands no other program than those that it is told.
	run := func(t *testing.T, blocks []string, want string, programs ...string) {
		path := t.TempDir()
		for _, program := range programs {
			must.OK(t, os.Symlink(must.Get(exec.LookPath(program)), filepath.Join(path, program)))
		}
		must.OK(t, os.RemoveAll(filepath.Join(dir, "data")))
		output := runScript(t, dir, strings.Join(blocks, ""), []string{"PATH=" + path})
		if !regexp.MustCompile(want).Match(output) {
			t.Fatalf("got:\n%s", output)
		}
		t.Logf("%s", output)
	}
	run(t, blocks, `(?s)n2 +alive.*stored.*\n1\n`, "sleep")
	t.Run("with a card payment", func(t *testing.T) {
		if _, err := exec.LookPath("curl"); err != nil && os.Getenv("CI") == "" {
			t.Skip("needs curl")
		}
		payment := commands(t, "../../docs/card-payments.md", "# Card payments")
		run(t, slices.Insert(blocks, len(blocks)-1, payment...), `(?s)"status":"authorized".*"status":"confirmed".*status +confirmed`, "sleep", "curl")
	})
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
