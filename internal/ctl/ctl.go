// Package ctl is the cachectl program. Each command is a struct in a file of its own, with a method
// Run(context.Context, *Globals) error.
package ctl

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
)

type grammar struct {
	Globals

	Status statusCommand `cmd:"" group:"Look" help:"Show each node's health, share and fill, and the hit rate."`
	Doctor doctorCommand `cmd:"" group:"Look" help:"Check origins, gossip, settings and disks, and say what to do."`
	Tables tablesCommand `cmd:"" group:"Look" help:"Show each table's usage against its quota, and its hit rate."`
	Top    topCommand    `cmd:"" group:"Look" help:"Show the busiest tables or clients and why they miss, or the slow reads."`
	Query  queryCommand  `cmd:"" group:"Look" help:"Show where a query's bytes and time went, or list recent queries."`
	Report reportCommand `cmd:"" group:"Look" help:"Show what the cache has saved, by table and by key, and what another size would hit."`
	Advise adviseCommand `cmd:"" group:"Look" help:"Print a policy file that suits what the cluster has been reading."`

	Ls     lsCommand     `cmd:"" group:"Files" help:"List a folder, or the mounts."`
	Cat    catCommand    `cmd:"" group:"Files" help:"Read a file through the cache."`
	Locate locateCommand `cmd:"" group:"Files" help:"Show which nodes prefer each section of a file, and which have it."`
	Footer footerCommand `cmd:"" group:"Files" help:"Show the schema, groups and statistics of a Parquet or ORC file."`

	Warm  warmCommand  `cmd:"" group:"Steer" help:"Load a table, folder or scope onto the nodes that prefer it."`
	Purge purgeCommand `cmd:"" group:"Steer" help:"Remove a file, folder or scope from every node."`
	Drain drainCommand `cmd:"" group:"Steer" help:"Hand a node's pages over and take it off the ring."`

	Dismiss dismissCommand `cmd:"" group:"Steer" help:"Forget a node that is gone for good."`

	Policy       policyCommand       `cmd:"" group:"Set up" help:"Work with policy files."`
	EngineConfig engineConfigCommand `cmd:"" group:"Set up" help:"Print the settings that make a query engine read through this cluster."`
	Completion   completionCommand   `cmd:"" group:"Set up" help:"Print the script that completes commands in a shell."`
	Demo         demoCommand         `cmd:"" group:"Set up" help:"Run a small cluster on this machine, kill a node, add one, and print what that cost."`

	Complete   completeCommand   `cmd:"" hidden:""`
	DemoDaemon demoDaemonCommand `cmd:"" hidden:""`
}

const description = `Shows and steers a lakecache cluster.

It exits with 0 on success, 1 on failure, 2 for a mistake in the arguments, and 3 if the answer leaves out nodes.

Examples:

	cachectl status
	cachectl --router router:7081 --secret-file /etc/lakecache/secret doctor
	cachectl top --by client --json`

// Run runs one command.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = append(slices.Clone(args[1:]), "--help")
	}
	g := &grammar{Globals: Globals{stdout: stdout, stderr: stderr}}
	parsed, err := cli.Parse(g, "cachectl", args, stdout,
		kong.Description(description), kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true}),
		kong.Vars{"engines": strings.Join(engineconfig.Engines(), ",")}, kong.BindTo(ctx, (*context.Context)(nil)))
	if err != nil {
		return err
	}
	return g.withRemedy(parsed.Run(&g.Globals))
}

// examples returns the end of a command's help.
func examples(lines ...string) string {
	return "\n\nExamples:\n\n\tcachectl " + strings.Join(lines, "\n\tcachectl ")
}
