package router

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/router/internal/table"
)

// ErrNoTable is the [lake.ErrUnsupported] of a folder that holds no table of any known format.
var ErrNoTable = table.ErrNone

// Storage is the lake as a caller may see it.
type Storage interface {
	// Resolve is a [Resolver].
	Resolve(pathOrURI string) (lake.Path, error)
	// List returns what is directly in a folder.
	List(ctx context.Context, folder string) ([]*api.FileInfo, error)
	// ReadFile returns a file of up to limit bytes: that version, if it has a tag.
	ReadFile(ctx context.Context, file *api.FileInfo, limit int64) ([]byte, error)
}

// ReadTable returns the live files of an Iceberg or Delta table. Metadata that is damaged, or of a
// kind that it doesn't know, gives [lake.ErrUnsupported].
func ReadTable(ctx context.Context, storage Storage, request *api.TableRequest) (*api.TableResponse, error) {
	return table.Read(ctx, storage, request)
}

// startTable queues the live data files of the request's table.
func (p *planning) startTable(ctx context.Context) error {
	if p.Storage == nil {
		return fmt.Errorf("%w: this planner can't read tables", lake.ErrUnsupported)
	}
	live, err := table.Read(ctx, p.Storage, &api.TableRequest{
		Table: p.request.GetTable(), Snapshot: p.request.GetSnapshot(), Predicates: p.request.GetPredicates(),
	})
	if err != nil {
		return err
	}
	p.response.Snapshot = live.GetSnapshot()
	p.warn(live.GetWarnings()...)
	p.pruning.Immutable, p.pruning.Predicates = true, nil
	for _, predicate := range live.GetPredicates() {
		if predicate.GetFieldId() != 0 {
			p.pruning.FieldPredicates = append(p.pruning.FieldPredicates, predicate)
		} else {
			p.pruning.Predicates = append(p.pruning.Predicates, predicate)
		}
	}
	var withDeletes int
	p.live = map[string]*api.TableFile{}
	for _, file := range live.GetFiles() {
		if file.GetRole() == api.FileRole_FILE_ROLE_DATA {
			p.live[file.GetPath()], p.files = file, append(p.files, &api.FileInfo{Path: file.GetPath()})
		}
		if file.GetHasDeletes() {
			withDeletes++
		}
	}
	if withDeletes > 0 {
		p.warn(fmt.Sprintf("this plan doesn't apply the table's deletes, which %d files may have: their splits are marked hasDeletes", withDeletes))
	}
	return nil
}

// checkLive holds a file against what its table says of it, if it has one.
func (p *planning) checkLive(name string, file *api.PrunedFile) error {
	if live := p.live[name]; live != nil && live.GetLength() != file.GetVersion().GetLength() {
		return fmt.Errorf("%w: the table is damaged: it says that %q has %d bytes, not %d",
			lake.ErrUnsupported, name, live.GetLength(), file.GetVersion().GetLength())
	}
	return nil
}

const takenAsFolder = `%q is %s table, so a plan of its folders takes replaced files too, and ignores deletes: name it as "table"`

func has(entries []*api.FileInfo, sign func(name string) bool) bool {
	return slices.ContainsFunc(entries, func(e *api.FileInfo) bool { return sign(path.Base(e.GetPath())) })
}

// checkFolder keeps a table's folder from passing for plain data in silence.
func (p *planning) checkFolder(folder string, entries []*api.FileInfo) error {
	switch {
	case has(entries, func(name string) bool { return name == "_delta_log" }):
		p.warn(fmt.Sprintf(takenAsFolder, folder, "a Delta"))
	case !has(entries, table.IsIcebergMetadata):
	case p.request.GetKeepUnreadable():
		p.warn(fmt.Sprintf(takenAsFolder, path.Dir(folder), "an Iceberg"))
	default:
		return fmt.Errorf("%w: "+takenAsFolder, lake.ErrUnsupported, path.Dir(folder), "an Iceberg")
	}
	return table.Refuse(folder, entries)
}

// checkAbove does the same for the first few tables of which the request names partitions. That costs a
// listing each, whose failure only means that there is nothing to tell.
func (p *planning) checkAbove(ctx context.Context, folders []string) {
	const maxTables = 4
	var roots []string
	for _, folder := range folders {
		root := folder
		for strings.Contains(path.Base(root), "=") {
			root = path.Dir(root)
		}
		if (root != folder || path.Base(root) == "data") && len(roots) < maxTables && !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	for _, root := range roots {
		format, sign, shows := "a Delta", root+"/_delta_log", func(name string) bool { return path.Ext(name) == ".json" }
		if path.Base(root) == "data" {
			root = path.Dir(root)
			format, sign, shows = "an Iceberg", root+"/metadata", table.IsIcebergMetadata
		}
		if entries, _ := p.Storage.List(ctx, sign); has(entries, shows) {
			p.warn(fmt.Sprintf(takenAsFolder, root, format))
		}
	}
}
