package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/cluster/warm"
	"github.com/lakecache/lakecache/lake"
)

const maxWarmParallel = 1024

type warmCommand struct {
	Path        string    `arg:"" optional:"" help:"File or folder, as mount/key or an origin URI."`
	Scope       string    `env:"-" placeholder:"SCOPE" help:"Only files in this database/schema/table/partition."`
	Table       string    `env:"-" placeholder:"PATH" help:"The live files of the Iceberg or Delta table in this folder, or of this Iceberg metadata file."`
	Snapshot    string    `env:"-" placeholder:"NAME" help:"With --table: an Iceberg snapshot's ID, branch or tag, or a Delta version (default: the current one)."`
	Where       []string  `env:"-" sep:"none" placeholder:"FILTER" help:"With --table: only partitions that may match, as in 'day >= 2024-01-31'. May be repeated."`
	FootersOnly bool      `env:"-" xor:"part" help:"Only the footers and indexes of Parquet and ORC files."`
	Columns     []string  `env:"-" xor:"part" placeholder:"NAME" help:"Only these columns of Parquet and ORC files, and the footers."`
	Bandwidth   lake.Size `env:"-" placeholder:"SIZE" help:"Most bytes a second from the origin, over all nodes (default: no cap)."`
	Parallel    int       `env:"-" default:"16" help:"Most requests at once."`
	DryRun      bool      `env:"-" help:"List the files, and load nothing."`
}

func (warmCommand) Help() string {
	return "What is cached already is skipped, so after an interruption run it again. It fails unless the nodes keep all of it." + examples(
		"warm lake/sales.db/orders --bandwidth 200MB",
		"warm --scope lake/sales --footers-only",
		"warm --table lake/sales.db/events --where 'day >= 2024-01-31' --columns id,price")
}

func (w *warmCommand) Run(ctx context.Context, g *Globals) error {
	scope, err := lake.ParseScope(w.Scope)
	switch {
	case err != nil:
		return cli.Usagef("--scope: %w", err)
	case w.Table == "" && w.Path == "" && scope == "":
		return cli.Usagef("give a path or --scope, or else --table, as in: cachectl warm lake/sales.db/orders")
	case w.Table != "" && (w.Path != "" || scope != ""):
		return cli.Usagef("--table goes with no path and no --scope; --where picks its partitions")
	case w.Table == "" && (w.Snapshot != "" || len(w.Where) > 0):
		return cli.Usagef("--snapshot and --where need --table")
	case w.Parallel < 1 || w.Parallel > maxWarmParallel:
		return cli.Usagef("--parallel: %d is not from 1 to %d", w.Parallel, maxWarmParallel)
	}
	predicates, err := parseFilters(w.Where)
	if err != nil {
		return err
	}
	c, err := dialWarmer(ctx, g)
	if err != nil {
		return err
	}
	defer c.close()

	options := warm.Options{FootersOnly: w.FootersOnly, Columns: w.Columns, BytesPerSecond: int64(w.Bandwidth), Parallel: w.Parallel}
	var files []warm.File
	var table *api.TableResponse
	if w.Table != "" {
		table, err = c.table(ctx, g, &api.TableRequest{Table: w.Table, Snapshot: w.Snapshot, Predicates: predicates, Columns: w.Columns, Guess: true})
		files, options.Columns, options.FieldIDs = warm.FilesOf(table), table.GetColumnNames(), table.GetFieldIds()
	} else {
		files, err = warm.List(ctx, c.Client, w.Path, scope)
		noteTables(g, files)
	}
	switch {
	case err != nil:
		return err
	case len(files) == 0:
		return errors.New("no file with any bytes is under that path or in that scope")
	case w.DryRun:
		return printFiles(g, table, files)
	}

	advance, stop := progressBar(g.stderr, files)
	options.Progress = advance
	report, err := warm.Run(ctx, c, files, options)
	report.FetchedBytes += table.GetOriginFetchedBytes()
	stop()
	if ctx.Err() != nil {
		err = errors.New("interrupted; run the same command again to finish")
	} else if err == nil && report.Files == 0 {
		err = errors.New("every file was skipped, so nothing was warmed")
	}
	return errors.Join(err, printWarmReport(g, report, len(files)))
}

// noteTables tells of --table, if some of the files show a table.
func noteTables(g *Globals, files []warm.File) {
	if slices.ContainsFunc(files, func(f warm.File) bool {
		return strings.Contains(f.Path, "/_delta_log/") || strings.HasSuffix(f.Path, ".metadata.json")
	}) {
		g.notef("these include an Iceberg or Delta table's replaced files; --table takes only the live ones")
	}
}

func printFiles(g *Globals, table *api.TableResponse, files []warm.File) error {
	if table == nil {
		table = new(api.TableResponse)
		for _, f := range files {
			table.Files = append(table.Files, &api.TableFile{Path: f.Path, Length: f.Length})
		}
	}
	return g.show(table, nil, func(p page) {
		for _, f := range table.GetFiles() {
			p.row(strings.ToLower(strings.TrimPrefix(f.GetRole().String(), "FILE_ROLE_")), f.GetLength(), f.GetPath())
		}
	})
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
	_, err := fmt.Fprintf(g.stdout, "Warmed %d of %d files, with %d footers: %v fetched, %v cached already, %v kept.\n",
		r.Files, files, r.Footers, lake.Size(r.FetchedBytes), lake.Size(r.CachedBytes), lake.Size(r.KeptBytes))
	return err
}
