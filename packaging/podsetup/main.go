// Command podsetup does the chores of the Kubernetes manifests, for which the image has no shell.
package main

import (
	"os"

	"github.com/alecthomas/kong"
)

// imageUser is the user and the group that the image runs as.
const imageUser = 65532

func main() {
	var commands struct {
		Chown   chownCommand   `cmd:"" help:"Give folders to the image's user."`
		Secrets secretsCommand `cmd:"" help:"Make the Secrets that don't exist yet, from random bytes."`
		Sweep   sweepCommand   `cmd:"" help:"Keep dead machines from stopping a rollout of the nodes."`
		Probe   probeCommand   `cmd:"" help:"Call a health route under mutual TLS, which the kubelet can't."`
	}
	parsed := kong.Parse(&commands)
	parsed.FatalIfErrorf(parsed.Run())
}

type chownCommand struct {
	Dirs []string `arg:"" help:"The folders. What is in them stays as it is."`
}

func (c chownCommand) Run() error {
	for _, dir := range c.Dirs {
		if err := os.Lchown(dir, imageUser, imageUser); err != nil {
			return err
		}
	}
	return nil
}
