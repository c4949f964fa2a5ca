package cmd

import "github.com/spf13/cobra"

// commands returns the top-level commands, other than those of plugins.
func (c *cli) commands() []*cobra.Command {
	return []*cobra.Command{
		c.serveCommand(),
		c.demoCommand(),
		c.statusCommand(),
		c.doctorCommand(),
		c.mapCommand(),
		c.watchCommand(),
		c.listenerCommand(),
		c.queueCommand(),
		c.limitCommand(),
		c.configCommand(),
		c.nodeCommand(),
		c.initCommand(),
		c.backupCommand(),
		c.restoreCommand(),
		c.recoverCommand(),
		c.holdCommand(),
		c.benchCommand(),
		c.versionCommand(),
	}
}
