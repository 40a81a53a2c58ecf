package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/internal/partition"
	"github.com/lakecache/lakecache/lake"
)

// noName stands for a schema or table that a path leaves out, so that a partition stays the fourth level.
const noName = "_"

// A Layout finds a file's scope in its path. It is immutable.
type Layout struct {
	pattern *regexp.Regexp // nil for the usual layouts
}

// NewLayout returns the usual layouts of Hive, Iceberg, Delta and Hudi if pattern is empty.
// Otherwise pattern describes the leading folders of a key, as in "teams/*/{schema}/{table}": it
// holds {table}, and may hold {database}, {schema}, {partition}, * and plain text.
func NewLayout(pattern string) (*Layout, error) {
	if pattern == "" {
		return &Layout{}, nil
	}
	expr := "(?is)^"
	tokens := regexp.MustCompile(`\{[^{}/]*\}|[{}*]|[^{}*]+`).FindAllString(strings.Trim(pattern, "/"), -1)
	for _, token := range tokens {
		switch name := strings.ToLower(token); {
		case name == "{database}" || name == "{schema}" || name == "{table}" || name == "{partition}":
			group := "(?P<" + strings.Trim(name, "{}") + ">[^/]+?)"
			if name != "{partition}" && strings.Contains(expr, group) {
				return nil, fmt.Errorf("scope pattern %q has %s twice", pattern, name)
			}
			expr += group
		case token == "*":
			expr += "[^/]*"
		case strings.ContainsAny(token, "{}"):
			return nil, fmt.Errorf("scope pattern %q: unknown %q (known: {database}, {schema}, {table}, {partition}, *)", pattern, token)
		default:
			expr += regexp.QuoteMeta(token)
		}
	}
	re, err := regexp.Compile(expr + "/")
	if err != nil {
		return nil, fmt.Errorf("scope pattern %q: %w", pattern, err)
	}
	if re.SubexpIndex("table") < 0 {
		return nil, fmt.Errorf("scope pattern %q has no {table}: write one such as warehouse/{schema}/{table}", pattern)
	}
	return &Layout{pattern: re}, nil
}

// Scope returns the scope of the file at p by the positions of its folders; [Policy.Scope] also finds
// tables at other depths. A key that doesn't fit the pattern is read in the usual way. Scope allocates, so
// keep its result for as long as the file is known.
func (l *Layout) Scope(p lake.Path) lake.Scope { return l.read(p).positional.scope() }

// A place is the levels of a scope as a path spells them.
type place struct {
	database, schema, table string
	partition               []string
	keepsUUID               bool // a rule names the table with its suffix
}

func (l *Layout) matchPattern(p lake.Path) (place, bool) {
	if l.pattern == nil {
		return place{}, false
	}
	match := l.pattern.FindStringSubmatch(p.Key())
	if match == nil {
		return place{}, false
	}
	at := place{database: p.Mount(), schema: "default"}
	for i, name := range l.pattern.SubexpNames() {
		switch name {
		case "database":
			at.database = match[i]
		case "schema":
			at.schema = match[i]
		case "table":
			at.table = match[i]
		case "partition":
			at.partition = append(at.partition, match[i])
		}
	}
	if at.partition == nil {
		at.partition = partitionFolders(foldersOf(p.Key()[len(match[0]):]))
	}
	return at, true
}

func matchUsual(p lake.Path) place {
	folders := foldersOf(p.Key())
	names := 0 // how many leading folders could name a schema or a table
	for names < len(folders) && !isTableInternal(folders[names]) &&
		!strings.Contains(folders[names], "=") && dateFolders(folders[names:]) == 0 {
		names++
	}
	// Hive marks a schema's folder, so what comes before it is only the warehouse's location.
	schema := max(0, slices.IndexFunc(folders[:names], isHiveSchema))
	at, rest := place{database: p.Mount()}, schema
	if rest < names {
		at.schema = folders[rest]
		rest++
	}
	if rest < names {
		at.table = folders[rest]
		rest++
	}
	at.partition = partitionFolders(folders[rest:])
	return at
}

func foldersOf(key string) []string {
	segments := strings.Split(key, "/")
	return segments[:len(segments)-1]
}

// partitionFolders picks the key=value folders and the dates from the folders below a table's.
func partitionFolders(folders []string) (picked []string) {
	for len(folders) > 0 && !isTableInternal(folders[0]) {
		n := dateFolders(folders)
		if n == 0 && strings.Contains(folders[0], "=") {
			n = 1
		}
		picked = append(picked, folders[:n]...)
		folders = folders[max(n, 1):]
	}
	return picked
}

// dateFolders counts the leading folders that spell a bare date, as "2024/01/05" or "2024-01-05" do.
func dateFolders(folders []string) int {
	if strings.Trim(folders[0], "0123456789-_.") != "" {
		return 0
	}
	n := 1
	for n < min(len(folders), 5) && len(folders[n]) <= 2 && strings.Trim(folders[n], "0123456789") == "" {
		n++
	}
	for ; n > 1 || n == 1 && len(folders[0]) > len("2024"); n-- {
		if partition.Parse(strings.Join(folders[:n], "/")).Dated() {
			return n
		}
	}
	return 0
}

func isTableInternal(folder string) bool {
	return folder == "_delta_log" || folder == ".hoodie"
}

func (at place) scope() lake.Scope {
	levels := []string{strings.ToLower(at.database), schemaName(at.schema), tableName(at.table)}
	if at.keepsUUID {
		levels[2] = strings.ToLower(at.table)
	}
	if strings.Contains(at.schema, nestedBy) {
		levels[1] = strings.ToLower(at.schema) // which shows what the folders are by position
	}
	for len(at.partition) == 0 && levels[len(levels)-1] == "" && len(levels) > 1 {
		levels = levels[:len(levels)-1]
	}
	for i, level := range levels {
		if level == "" {
			level = noName
		}
		levels[i] = strings.ToValidUTF8(level[:min(len(level), lake.MaxScopeBytes/4)], "")
	}
	scope := strings.Join(levels, "/")
	for _, folder := range at.partition {
		if len(scope)+1+len(folder) > lake.MaxScopeBytes {
			break
		}
		scope += "/" + folder
	}
	return lake.Scope(scope)
}

func schemaName(folder string) string {
	name := strings.ToLower(folder)
	if name == ".db" {
		return name
	}
	return strings.TrimSuffix(name, ".db")
}

// tableName drops the UUID, with or without dashes, that Iceberg and Delta catalogs add to a folder.
func tableName(folder string) string {
	name := strings.ToLower(folder)
	for _, width := range []int{32, 36} {
		if at := len(name) - width - 1; at > 0 && name[at] == '-' {
			if hex := strings.ReplaceAll(name[at:], "-", ""); len(hex) == 32 && strings.Trim(hex, "0123456789abcdef") == "" {
				return name[:at]
			}
		}
	}
	return name
}

// Mutable reports whether a table format rewrites or appends to the file at p, so that every read
// must ask the origin for its version, whatever the mount's setting. It doesn't allocate.
func Mutable(p lake.Path) bool {
	path := string(p)
	slash := strings.LastIndexByte(path, '/')
	folder, name := path[:slash+1], path[slash+1:]
	in := func(parent string) bool { return strings.HasSuffix(folder, parent) }
	switch name {
	case "version-hint.text", "_last_checkpoint", "_last_vacuum_info", "_metadata", "_common_metadata", "_SUCCESS":
		return true
	case "manifest":
		return strings.Contains(folder, "/_symlink_format_manifest/")
	case "LATEST", "EARLIEST": // Paimon's hints
		return in("/snapshot/") || in("/changelog/")
	}
	switch {
	case strings.HasPrefix(name, ".") && strings.Contains(name, ".log."), strings.HasSuffix(name, "_flush_length"):
		return true // a Hudi log file and a Hive ACID side file, which grow
	case strings.Contains(folder, "/_trino_meta/"), strings.Contains(folder, "/_starburst_meta/"):
		return true // statistics of a Delta table
	case in("/consumer/") && strings.HasPrefix(name, "consumer-"), in("/tag/") && strings.HasPrefix(name, "tag-"):
		return true // Paimon's
	}
	// Hudi's properties and timeline, but not the base files of its metadata table.
	return strings.Contains(folder, "/.hoodie/") && !strings.HasSuffix(name, ".hfile") && !strings.HasSuffix(name, ".parquet")
}
