// Cachenode caches the files of a data lake on this machine's disks, alone or with other nodes.
package main

import (
	"context"
	"os"

	"github.com/lakecache/lakecache/internal/cli"
)

func main() {
	cli.Main("cachenode", func(ctx context.Context, args []string) error {
		process, err := origins().NewNode(ctx, args, os.Stdout, os.Stderr)
		if err != nil {
			return err
		}
		return process.Run(ctx)
	})
}
