package daemon

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/cluster/health"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

func parseMounts(specs []string) (lake.Mounts, error) {
	if len(specs) == 0 {
		return lake.Mounts{}, cli.Usagef("nothing to cache: give --mount NAME=URI, such as --mount lake=hdfs://namenode:8020/warehouse")
	}
	mounts := make([]lake.Mount, len(specs))
	for i, spec := range specs {
		var err error
		if mounts[i], err = lake.ParseMount(spec); err != nil {
			return lake.Mounts{}, cli.Usagef("--mount: %w", err)
		}
	}
	set, err := lake.NewMounts(mounts...)
	if err != nil {
		return lake.Mounts{}, cli.Usagef("--mount: %w", err)
	}
	return set, nil
}

// followConfig has the node take its mounts from the config file again whenever that changes.
func (c *cacheNode) followConfig(ctx context.Context) error {
	// A pipe, as in --config <(...), can be read only once.
	if info, err := os.Stat(c.flags.Config); err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // there is no file to follow
	}
	c.report(c.restartFindings)
	return c.watch("config", []string{c.flags.Config}, func([][]byte) error { return c.reloadMounts(ctx) })
}

// reloadMounts reads the arguments again, so that flags and variables still outrank the file.
func (c *cacheNode) reloadMounts(ctx context.Context) error {
	flags, values, err := parseNodeFlags(c.args, io.Discard)
	if err != nil {
		return err
	}
	mounts, err := parseMounts(flags.Mount)
	if err != nil {
		return err
	}
	for _, name := range c.flags.WebHDFSMount {
		if _, err := mounts.Get(name); err != nil && c.flags.WebHDFS != "" && slices.Contains(flags.WebHDFSMount, name) {
			return fmt.Errorf("--webhdfs-mount: %w", err)
		}
	}
	if !reflect.DeepEqual(mounts, c.node.Mounts()) {
		if err := c.setMounts(ctx, mounts); err != nil {
			return err
		}
	}

	maps.DeleteFunc(values, func(name string, value any) bool { return name == "mount" || reflect.DeepEqual(value, c.values[name]) })
	changed := slices.Sorted(maps.Keys(values))
	if c.unapplied.Store(&changed); len(changed) > 0 {
		c.log.Warn("only mounts change while the node runs; restart it for the rest", "changed", changed)
	}
	return nil
}

func (c *cacheNode) restartFindings() []*api.Finding {
	changed := strings.Join(*c.unapplied.Load(), ", ")
	if changed == "" {
		return nil
	}
	return []*api.Finding{{
		Check: "files", Severity: health.Warning, Kind: "restart_needed", Subject: changed,
		Text:   fmt.Sprintf("%s has changes that aren't in force: %s", c.flags.Config, changed),
		Remedy: "Restart the node. Only mounts change while it runs.",
	}}
}

func (c *cacheNode) setMounts(ctx context.Context, mounts lake.Mounts) error {
	return c.origins.change(ctx, mounts, func(origins map[string]origin.Origin) error {
		writes := c.writer.AddRoots(writableRoots(mounts)) // before any write can use them
		err := c.node.SetMounts(mounts, origins)
		if err == nil {
			c.settings.setMounts(mounts)
			c.warnOfOpenMounts()
		}
		c.gossip.SetSettings(c.settings.hash(), writes)
		return err
	})
}

// warnOfOpenMounts names the mounts whose origin's permissions a caller can get round.
func (c *cacheNode) warnOfOpenMounts() {
	for m := range c.node.Mounts().All() {
		if m.AuthorizeAtOrigin && (c.flags.Keys == "" || c.flags.SecretFile == "") {
			c.log.Warn("authorize=origin guards only the S3 API; without --keys and --secret-file, anyone can read the mount in other ways", "mount", m.Name)
		}
	}
}
