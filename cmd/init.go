package cmd

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/ops/provision"
)

func (c *cli) initCommand() *cobra.Command {
	var options provision.Options
	var initialMembers, added []string
	var renew, newAuthority, dropAuthority bool
	command := leaf("init DIR", "Write the certificates, keys, tokens and configuration of a new cluster", func(_ context.Context, args []string) error {
		dir := args[0]
		switch {
		case renew:
			paths, err := provision.Renew(dir, options.Hosts)
			return c.reportWritten(paths, err, "Copy each cert.pem and key.pem to its node, then: paygrid config reload")
		case newAuthority:
			paths, err := provision.NewAuthority(dir)
			return c.reportWritten(paths, err, "Copy ca.pem to every node and every client, then: paygrid config reload\n"+
				"Once all of them trust both authorities: paygrid init "+dir+" --renew")
		case dropAuthority:
			paths, err := provision.DropAuthority(dir)
			return c.reportWritten(paths, err, "Copy ca.pem to every node and every client, then: paygrid config reload")
		}
		if len(added) > 0 {
			initialMembers = added
		}
		var err error
		if options.Nodes, err = provision.ParseNodes(initialMembers); err != nil {
			return usageError{err}
		} else if len(options.Nodes) == 0 {
			return wrongUsage("--nodes: name at least one node")
		}
		start := "Copy each node's folder to its host, and start it:\n  paygrid serve --config " + filepath.Join(dir, options.Nodes[0].Name, defaultConfig)
		if len(added) > 0 {
			paths, err := provision.Add(dir, options.Nodes, options.Hosts)
			return c.reportWritten(paths, err, start)
		}
		if len(options.Nodes) == 1 {
			start += " --expect 1\nGive --expect only the first time: it lets an empty node bootstrap the cluster."
		}
		paths, err := provision.Create(dir, options)
		return c.reportWritten(paths, err, start+"\nThen, for the command line:\n  . "+filepath.Join(dir, "admin.env")+" && paygrid status\n"+
			"Keep "+filepath.Join(dir, "ca-key.pem")+" off the nodes: whoever has it can make certificates for this cluster.")
	})
	command.Example = "  paygrid init prod --nodes n1=10.0.0.1,n2=10.0.0.2,n3=10.0.0.3 --from grid.yaml --encrypt\n" +
		"  paygrid init prod --add n4=10.0.0.4\n  paygrid init prod --renew\n  paygrid init prod --new-authority"
	flags := command.Flags()
	flags.StringSliceVar(&initialMembers, "nodes", []string{"n1=127.0.0.1", "n2=127.0.0.1", "n3=127.0.0.1"}, "the initial nodes, each as `NAME=HOST`")
	flags.StringSliceVar(&options.Hosts, "hosts", nil, "further `names` for every certificate, such as a load balancer's or *.paygrid.svc")
	flags.StringVar(&options.Base, "from", "", "a grid.yaml `file` whose maps, queues, plugins and other settings every node gets")
	flags.BoolVar(&options.Encrypt, "encrypt", false, "also make a key that encrypts logs, snapshots and backups")
	flags.StringSliceVar(&added, "add", nil, "write further nodes, each as `NAME=HOST`, for the cluster in DIR")
	flags.BoolVar(&renew, "renew", false, "give every node in DIR a new certificate and key")
	flags.BoolVar(&newAuthority, "new-authority", false, "begin a change of authority: add a new one to every ca.pem in DIR; --renew is next")
	flags.BoolVar(&dropAuthority, "drop-authority", false, "end a change of authority: take the old one out of every ca.pem in DIR")
	for _, bootstrap := range []string{"nodes", "from", "encrypt"} {
		command.MarkFlagsMutuallyExclusive(bootstrap, "add", "renew", "new-authority", "drop-authority")
	}
	command.MarkFlagsMutuallyExclusive("hosts", "new-authority", "drop-authority")
	return command
}

func (c *cli) reportWritten(paths []string, err error, next string) error {
	if err != nil {
		return err
	}
	var table [][]string
	for _, path := range paths {
		table = append(table, row("wrote "+path))
	}
	err = c.Print(map[string][]string{"written": paths}, table)
	c.sayLines(next)
	return err
}
