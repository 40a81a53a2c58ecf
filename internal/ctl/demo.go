package ctl

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/internal/ctl/demo"
	"github.com/lakecache/lakecache/internal/daemon"
)

type demoCommand struct {
	Stay bool `help:"Keep the cluster up at the end, and print its addresses."`
}

func (demoCommand) Help() string {
	return "It needs no other program, works in a temporary folder, and listens only on loopback.\n\nExample:\n\n\tcachectl demo --stay"
}

func (c demoCommand) Run(ctx context.Context, g *Globals) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return demo.Run(ctx, demo.Config{Stay: c.Stay, Out: g.stdout, Command: func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(self, append([]string{"demo-daemon", program}, args...)...)
		// The user's settings are for a real cluster, which the demo must not join.
		cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "LAKECACHE_") })
		return cmd
	}})
}

// demoDaemonCommand is how the demo runs its daemons, so that cachectl alone is enough for it.
type demoDaemonCommand struct {
	Args []string `arg:"" passthrough:"" help:"The program's name, and its arguments."`
}

func (c demoDaemonCommand) Run(ctx context.Context, g *Globals) error {
	newProcess := daemon.NewNode
	if c.Args[0] == "affinity-router" {
		newProcess = daemon.NewRouter
	}
	process, err := newProcess(ctx, c.Args[1:], g.stdout, g.stderr)
	if err != nil {
		return err
	}
	return process.Run(ctx)
}
