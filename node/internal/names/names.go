// Package names tells from a file's name how table formats and engines treat it, and from a listing
// whether a commit may rest on it. Where a name leaves doubt, the answer is the cautious one.
package names

import (
	"path"
	"regexp"
	"strings"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
)

// A Kind says how the file under a name may change.
type Kind uint8

const (
	// Plain is a name that shows nothing.
	Plain Kind = iota
	// Unique is a name that is made up for one write, and never used again.
	Unique
	// Log is a numbered entry of a table's history. It is written once, but its name comes back when
	// the table is dropped and made again.
	Log
	// Pointer is a file that is rewritten in place, or grows.
	Pointer
)

const uuid = `[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`^(` + strings.Join(patterns, "|") + `)$`)
}

// A UUID alone is not enough, since applications keep a record that they update as UUID.json.
var uniqueName = anyOf(
	// Data, delete, manifest and statistics files of Iceberg, Delta, Hudi and Paimon.
	`.*`+uuid+`.*\.(parquet|orc|avro|hfile|puffin|stats)`,
	`\d+-`+uuid+`(\.gz)?\.metadata\.json(\.gz)?`,
	`deletion_vector[_-]`+uuid+`\.bin`,
	`\d{20}(\.checkpoint)?\.`+uuid+`\.json`,
	// Paimon's other files.
	`(manifest|manifest-list|index|index-manifest|stat)-`+uuid+`-\d+`,
	// What Spark and Flink write in any format, such as part-00000-UUID-c000.csv.gz.
	`part-(.*-)?`+uuid+`(-\d+){0,2}(_\d+)?([-.]c\d+)?(\.[a-z0-9]+){0,2}`,
	// What Trino and Presto write to Hive tables: a query ID and a UUID, in either order.
	`(\d{8}_\d{6}_\d{5}_[a-z0-9]{5}[_-]`+uuid+`|\d+_\d+_`+uuid+`_\d{8}_\d{6}_\d{5}_[a-z0-9]{5})(\.[a-z0-9]+)?`,
)

var (
	logName = anyOf(
		`v\d+(\.gz)?\.metadata\.json(\.gz)?`, // Iceberg with no catalog
		`(snapshot|schema|changelog)-\d+`,    // Paimon
	)
	acidFolder = anyOf(`(base|delta|delete_delta)_\d+(_\d+){0,2}(_v\d+)?`)
	hudiFile   = anyOf(`\.hoodie_partition_metadata.*`, `.+_\d+-\d+-\d+_\d{14,17}\.(parquet|orc|hfile)`)
)

// KindOf returns the kind of the file at an origin URI. A path won't do, as a mount's root may lie
// inside a table.
func KindOf(uri string) Kind {
	folder, name := path.Split(uri)
	switch {
	case policy.Mutable(lake.Path(uri)):
		return Pointer
	case strings.Count(name, "-") >= 4 && !unfinished(folder, name) && uniqueName.MatchString(name):
		return Unique
	case strings.Contains(folder, "/_delta_log/"), strings.Contains(folder, "/_spark_metadata/"), logName.MatchString(name):
		return Log
	}
	return Plain
}

// unfinished reports whether a writer may still be at work on a file, which it will then rename.
func unfinished(folder, name string) bool {
	return hidden(name) || strings.HasSuffix(name, ".tmp") || strings.HasSuffix(name, ".inprogress") || strings.Contains(folder, "/_temporary/")
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") }

// PlainFolder reports whether a listing of a folder may be kept, as far as its name shows. The root
// is the mount's URI, and the key is empty or ends in a slash.
func PlainFolder(root, key string) bool {
	for segment := range strings.SplitSeq(key, "/") {
		// Engines skip such folders in search of data, so that is where logs and staged files are.
		if hidden(segment) {
			return false
		}
	}
	folder := strings.TrimSuffix(root+"/"+key, "/")
	for segment := range strings.SplitSeq(folder, "/") {
		if segment == "_delta_log" || segment == ".hoodie" || strings.Count(segment, "_") > 0 && acidFolder.MatchString(segment) {
			return false
		}
	}
	switch path.Base(folder) {
	case "metadata", "snapshot", "schema", "changelog", "tag", "branch", "consumer":
		return false
	}
	return true
}

// PlainListing reports whether entries show plain data and nothing else. An empty listing doesn't:
// it is how S3 says "not found".
func PlainListing(root string, entries []lake.Entry) bool {
	found, passed := false, "/" // which is no folder's key
	for i := range entries {
		key := entries[i].Key
		if entries[i].Mode.IsDir() {
			key = strings.TrimSuffix(key, "/") + "/"
		}
		folder, name := path.Split(key)
		if folder != passed && !PlainFolder(root, folder) || !plainFile(root+"/"+key, name) {
			return false
		}
		// A folder's marker alone is an empty folder.
		found, passed = found || name != "" || entries[i].Mode.IsDir(), folder
	}
	return found
}

func plainFile(uri, name string) bool {
	switch name {
	case "", "_SUCCESS", "_metadata", "_common_metadata":
		return true
	}
	// Hudi's readers find a commit's files by listing the partition.
	kind := KindOf(uri)
	return kind != Pointer && kind != Log && !strings.Contains(name, ".metadata.json") && !hudiFile.MatchString(name)
}
