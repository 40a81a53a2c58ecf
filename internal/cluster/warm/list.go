package warm

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
)

// A File is one version of a path.
type File struct {
	Path string
	// Version has no tag if it is yet to be looked up.
	lake.Version
	ModTime time.Time
	// Whole has all of the file loaded, whatever columns are asked for.
	Whole bool
	// Live says that a table needs the file, at this length if that isn't zero. It is never skipped.
	Live bool
}

// FilesOf returns a table's files.
func FilesOf(table *api.TableResponse) []File {
	files := make([]File, len(table.GetFiles()))
	for i, f := range table.GetFiles() {
		files[i] = File{
			Path: f.GetPath(), Version: lake.Version{Length: f.GetLength()},
			Whole: f.GetRole() != api.FileRole_FILE_ROLE_DATA, Live: f.GetRole() != api.FileRole_FILE_ROLE_METADATA,
		}
	}
	return files
}

// List returns the files that are at or under a path or URI and within a scope, either of which may
// be empty. It leaves out empty files.
func List(ctx context.Context, c *client.Client, pathOrURI string, scope lake.Scope) ([]File, error) {
	mounts, err := mountsOf(c.Cluster())
	if err != nil {
		return nil, err
	}
	roots, err := rootsOf(mounts, pathOrURI, scope)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, root := range roots {
		m, _ := mounts.Get(root.Mount())
		found, err := walk(c.FS(ctx, client.Options{Strict: true}), root, m.ScopePattern, scope)
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	return files, nil
}

// rootsOf returns the path, or without one the roots of the mounts that may have files of the scope.
func rootsOf(mounts lake.Mounts, pathOrURI string, scope lake.Scope) (roots []lake.Path, err error) {
	if pathOrURI != "" {
		root, err := mounts.Resolve(pathOrURI)
		return []lake.Path{root}, err
	}
	database, _, _ := strings.Cut(string(scope), "/")
	for m := range mounts.All() {
		anyDatabase := strings.Contains(strings.ToLower(m.ScopePattern), "{database}")
		switch {
		case m.IsWildcard() && anyDatabase:
			return nil, fmt.Errorf("%w: any bucket of the mount %s may have files of that scope; give a path too", lake.ErrInvalid, m.Name)
		case !m.IsWildcard() && (anyDatabase || strings.EqualFold(m.Name, database)):
			roots = append(roots, m.Path(""))
		}
	}
	if m, err := mounts.Get(database); err == nil && m.Wildcard != "" {
		roots = append(roots, m.Path(""))
	}
	return roots, nil
}

func mountsOf(cluster *api.ClusterResponse) (lake.Mounts, error) {
	var mounts []lake.Mount
	for _, m := range cluster.GetMounts() {
		mounts = append(mounts, lake.Mount{Name: m.GetName(), URI: m.GetUri(), ScopePattern: m.GetScopePattern()})
	}
	if len(mounts) == 0 {
		return lake.Mounts{}, fmt.Errorf("%w: the router has told of no mount; is a cache node live, and may this key read anything?", client.ErrUnavailable)
	}
	return lake.NewMounts(mounts...)
}

func walk(cluster fs.FS, root lake.Path, pattern string, scope lake.Scope) (files []File, err error) {
	layout, err := policy.NewLayout(pattern)
	if err != nil {
		return nil, err
	}
	err = fs.WalkDir(cluster, string(root), func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			if pattern == "" && isOutside(layout, lake.Path(name), scope) {
				return fs.SkipDir
			}
			return nil
		}
		info, err := entry.Info()
		if err == nil && info.Size() > 0 && layout.Within(lake.Path(name), scope) {
			files = append(files, File{Path: name, Version: info.Sys().(lake.Version), ModTime: info.ModTime()})
		}
		return err
	})
	return files, err
}

// isOutside reports whether nothing under a folder can be within the scope. Only below a Hive schema's
// folder is it sure that deeper ones don't name another table.
func isOutside(layout *policy.Layout, folder lake.Path, scope lake.Scope) bool {
	names := strings.Split(strings.ToLower(string(folder)), "/")
	at := slices.IndexFunc(names[1:], func(s string) bool { return path.Ext(s) == ".db" })
	if at < 0 {
		return false
	}
	schema, file := strings.TrimSuffix(names[at+1], ".db"), folder+"/file"
	table, usual := layout.Scope(file).Table(), lake.Scope(names[0]+"/"+schema)
	if strings.Contains(string(scope), schema) && (!table.Within(usual) || !scope.Within(usual)) {
		return false // position doesn't find the schema, or the scope spells out the folders above it
	}
	return !table.Within(scope) && !scope.Within(table) && !layout.Within(file, scope.Table())
}
