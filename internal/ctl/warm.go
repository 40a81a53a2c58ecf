package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/cluster/warm"
	"github.com/lakecache/lakecache/lake"
)

const maxWarmParallel = 1024

type warmCommand struct {
	Path        string    `arg:"" optional:"" help:"File or folder, as mount/key or an origin URI."`
	Scope       string    `env:"-" placeholder:"SCOPE" help:"Only files in this database/schema/table/partition."`
	FootersOnly bool      `env:"-" xor:"part" help:"Only the footers and indexes of Parquet and ORC files."`
	Columns     []string  `env:"-" xor:"part" placeholder:"NAME" help:"Only these columns of Parquet and ORC files, and the footers."`
	Bandwidth   lake.Size `env:"-" placeholder:"SIZE" help:"Most bytes a second from the origin, over all nodes (default: no cap)."`
	Parallel    int       `env:"-" default:"16" help:"Most requests at once."`
}

func (warmCommand) Help() string {
	return "What is cached already is skipped, so after an interruption run it again.\n\nExamples:\n\n" +
		"\tcachectl warm lake/sales.db/orders --bandwidth 200MB\n" +
		"\tcachectl warm --scope lake/sales --footers-only\n" +
		"\tcachectl warm lake/sales.db/orders --columns id,price"
}

func (w *warmCommand) Run(ctx context.Context, g *Globals) error {
	scope, err := lake.ParseScope(w.Scope)
	switch {
	case err != nil:
		return cli.Usagef("--scope: %w", err)
	case w.Path == "" && scope == "":
		return cli.Usagef("give a path or --scope, as in: cachectl warm lake/sales.db/orders")
	case w.Parallel < 1 || w.Parallel > maxWarmParallel:
		return cli.Usagef("--parallel: %d is not from 1 to %d", w.Parallel, maxWarmParallel)
	}
	c, err := g.client(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	files, err := warm.List(ctx, c, w.Path, scope)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return errors.New("no file with any bytes is under that path or in that scope")
	}

	advance, stop := progressBar(g.stderr, files)
	report, err := warm.Run(ctx, c, files, warm.Options{
		FootersOnly: w.FootersOnly, Columns: w.Columns, BytesPerSecond: int64(w.Bandwidth), Parallel: w.Parallel, Progress: advance,
	})
	stop()
	if ctx.Err() != nil {
		err = errors.New("interrupted; run the same command again to finish")
	} else if err == nil && report.Files == 0 {
		err = errors.New("every file was skipped, so nothing was warmed")
	}
	return errors.Join(err, printWarmReport(g, report, len(files)))
}

// progressBar draws only on a terminal.
func progressBar(w io.Writer, files []warm.File) (advance func(int64), stop func()) {
	var total int64
	for _, f := range files {
		total += f.Length
	}
	bars := mpb.New(mpb.WithOutput(w))
	bar := bars.AddBar(total,
		mpb.PrependDecorators(decor.CountersKibiByte("% .1f of % .1f")),
		mpb.AppendDecorators(decor.Percentage(decor.WCSyncSpace), decor.AverageETA(decor.ET_STYLE_GO, decor.WCSyncSpace)))
	return bar.IncrInt64, func() {
		bar.Abort(false)
		bars.Wait()
	}
}

func printWarmReport(g *Globals, r warm.Report, files int) error {
	if g.JSON {
		return g.printJSON(r)
	}
	for _, note := range r.Notes {
		fmt.Fprintf(g.stderr, "cachectl: skipped: %s\n", shown(note))
	}
	if r.RefusedBytes > 0 {
		fmt.Fprintf(g.stderr, "cachectl: %v were not loaded: the policy doesn't admit them, or a disk is out of service\n", lake.Size(r.RefusedBytes))
	}
	_, err := fmt.Fprintf(g.stdout, "Warmed %d of %d files, with %d footers: %v fetched, %v cached already.\n",
		r.Files, files, r.Footers, lake.Size(r.FetchedBytes), lake.Size(r.CachedBytes))
	return err
}
