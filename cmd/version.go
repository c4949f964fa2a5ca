package cmd

import (
	"cmp"
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

const module = "github.com/paygrid/paygrid"

// version returns this module's version, also in a binary whose main module is another.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module {
				return cmp.Or(m.Version, "(devel)")
			}
		}
	}
	return "(devel)"
}

func (c *cli) versionCommand() *cobra.Command {
	return leaf("version", "Print the version, and the plugins that are built in", func(context.Context, []string) error {
		names := []string{}
		for _, p := range c.plugins {
			names = append(names, p.Name())
		}
		return c.report(map[string]any{"version": version(), "go": runtime.Version(), "plugins": names},
			"paygrid %s, %s, plugins: %s", version(), runtime.Version(), joined(names))
	})
}
