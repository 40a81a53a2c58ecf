//go:build engines

package engines

import (
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
)

// A writtenTable is written around the cache, and queried through it. It has the columns id and note, and
// others as long as note.
type writtenTable struct {
	// path is its folder, and its scope.
	path string
	// build makes it, with updates, deletes and a compaction. It returns the writer's own lists of its files, of
	// which the first is of all that are live.
	build  func(t *testing.T) []ownList
	commit func(t *testing.T, n int)
	// query reads one column, or "*".
	query func(t *testing.T, columns string)
	// hasDeletes says that build leaves delete files.
	hasDeletes bool
}

type ownList struct {
	Snapshot, Where string
	Files           []string
	// least says that the list has only the files with a matching row, so ours may be longer.
	least bool
	// deletes is the number of delete files, and checkpoint the one to start from, if the writer says.
	deletes    int
	checkpoint string
}

// pythonTables runs a script that takes calls as lines of JSON, [VERB, TABLE, ARGUMENT...], and answers each with a line.
func pythonTables(t *testing.T, format, schema, origin, cache string, names ...string) (tables []writtenTable) {
	cmd := exec.CommandContext(t.Context(), cluster.Tool(t, format, "bin/python"), "testdata/"+format+"_writer.py", origin, cache)
	cmd.Env, cmd.Stderr = append(os.Environ(), minio.Env()...), os.Stderr
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it ends by being killed
	answers := json.NewDecoder(out)
	call := func(t *testing.T, arguments ...any) (lists []ownList) {
		t.Helper()
		check(t, json.NewEncoder(in).Encode(arguments))
		check(t, answers.Decode(&lists))
		return lists
	}
	for _, name := range names {
		tables = append(tables, writtenTable{
			path:   "lake/" + schema + "/" + name,
			build:  func(t *testing.T) []ownList { return call(t, "build", name) },
			commit: func(t *testing.T, n int) { call(t, "commit", name, n) },
			query:  func(t *testing.T, columns string) { call(t, "query", name, columns) },
		})
	}
	return tables
}
