package cmd

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/calendar"
	"github.com/paygrid/paygrid/plugins/cardpay"
	"github.com/paygrid/paygrid/plugins/kafka"
	"github.com/paygrid/paygrid/plugins/push"
	"github.com/paygrid/paygrid/plugins/qrpay"
	"github.com/paygrid/paygrid/plugins/sqlsink"
)

var rewriteReference = flag.Bool("rewrite", false, "write docs/commands.md and docs/config-keys.md from the code")

const rewriteCommand = "go test ./cmd -run TestTheReferenceIsCurrent -rewrite"

func TestTheReferenceIsCurrent(t *testing.T) {
	plugins := []plugin.Plugin{cardpay.New(), push.New(), qrpay.New(), calendar.New(), sqlsink.New(), kafka.New()}
	if main, err := os.ReadFile("paygrid/main.go"); err != nil || strings.Count(string(main), "/plugins/") != len(plugins) {
		t.Fatalf("list here the plugins that paygrid/main.go bundles (%v)", err)
	}
	for path, page := range map[string]string{"../docs/commands.md": commandsPage(plugins), "../docs/config-keys.md": keysPage(t, plugins)} {
		page = "<!-- Generated from the code by: " + rewriteCommand + " -->\n\n" + page
		if *rewriteReference {
			if err := os.WriteFile(path, []byte(page), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if stored, err := os.ReadFile(path); err != nil || string(stored) != page {
			t.Errorf("%s is not what the code says; run: %s", path, rewriteCommand)
		}
	}
}

func commandsPage(plugins []plugin.Plugin) string {
	c := &cli{plugins: plugins}
	c.build()
	var page strings.Builder
	page.WriteString("# Commands\n\nEvery command of `paygrid`, as its `--help` describes it. [Command line](cli.md) has examples, exit statuses and file formats.\n\n")
	page.WriteString("| Command | Does |\n|---|---|\n")
	top := slices.DeleteFunc(slices.Clone(c.root.Commands()), func(command *cobra.Command) bool { return command.Hidden })
	for _, command := range top {
		fmt.Fprintf(&page, "| [`%s`](#paygrid-%[1]s) | %s |\n", command.Name(), markup.Replace(command.Short))
	}
	page.WriteString("\nA command that calls a node takes these flags:\n")
	writeFlags(&page, c.root.PersistentFlags(), nil)
	for _, command := range top {
		writeCommand(&page, command, "##")
	}
	return page.String()
}

func writeCommand(page *strings.Builder, command *cobra.Command, level string) {
	fmt.Fprintf(page, "\n%s %s\n\n", level, command.CommandPath())
	if command.Name() == "completion" { // the help of its shells is cobra's, and long
		page.WriteString("Print the [completion script](cli.md#completion) for `bash`, `zsh`, `fish` or `powershell`.\n")
		return
	}
	if _, arguments, _ := strings.Cut(command.Use, " "); arguments != "" && !command.HasSubCommands() {
		fmt.Fprintf(page, "`%s %s`\n\n", command.CommandPath(), arguments)
	}
	help := strings.TrimSpace(command.Long)
	if help == "" {
		help = command.Short + "."
	}
	for line := range strings.Lines(help + "\n") {
		if strings.HasPrefix(line, "  ") {
			page.WriteString("  " + line) // which makes it a block of code
		} else {
			page.WriteString(markup.Replace(line))
		}
	}
	if command.Example != "" {
		fmt.Fprintf(page, "\n```sh\n%s\n```\n", regexp.MustCompile(`(?m)^  `).ReplaceAllString(command.Example, ""))
	}
	said := pflag.NewFlagSet("", pflag.ContinueOnError)
	if command.Name() == "recover" { // its help says that it takes the flags of serve
		addNodeFlags(said)
	}
	writeFlags(page, command.LocalFlags(), said)
	for _, child := range command.Commands() {
		if !child.Hidden {
			writeCommand(page, child, "###")
		}
	}
}

func writeFlags(page *strings.Builder, flags, except *pflag.FlagSet) {
	header := "\n| Flag | Meaning |\n|---|---|\n"
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden || except != nil && except.Lookup(f.Name) != nil {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		name := strings.TrimSpace("--" + f.Name + " " + value)
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
			usage += " (default " + strings.Trim(f.DefValue, "[]") + ")"
		}
		fmt.Fprintf(page, "%s| `%s` | %s |\n", header, strings.ReplaceAll(name, "|", `\|`), markup.Replace(usage))
		header = ""
	})
}

// markup keeps plain text from being read as Markdown.
var markup = strings.NewReplacer("*", `\*`, "<", `\<`, "|", `\|`)
