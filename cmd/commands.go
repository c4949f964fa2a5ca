package cmd

import "github.com/spf13/cobra"

// commands returns the top-level commands, other than those of plugins.
func (c *cli) commands() []*cobra.Command {
	return []*cobra.Command{
		local(c.serveCommand(), "output"),
		local(c.demoCommand(), "output"),
		c.statusCommand(),
		c.doctorCommand(),
		c.mapCommand(),
		c.watchCommand(),
		c.listenerCommand(),
		c.queueCommand(),
		c.limitCommand(),
		c.configCommand(),
		c.auditCommand(),
		c.nodeCommand(),
		c.clusterCommand(),
		local(c.initCommand()),
		c.backupCommand(),
		c.restoreCommand(),
		c.archiveCommand(),
		local(c.recoverCommand()),
		c.holdCommand(),
		c.benchCommand(),
		local(c.versionCommand()),
	}
}
