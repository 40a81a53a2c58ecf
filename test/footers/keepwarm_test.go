package footers_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/table"
)

func TestKeepWarm(t *testing.T) {
	t.Parallel()
	dir, policy := t.TempDir(), filepath.Join(t.TempDir(), "policy.yaml")
	delta, shape := dir+"/s/delta", table.Shape{Files: 6, Groups: 1, Rows: 20, NoteBytes: 2000}
	first := addFiles(t, delta, "1", shape)
	table.Commit(t, delta, 0, append(table.NewDelta("long"), first...)...)
	oldDay, newDay := addFiles(t, dir+"/s/hive", "2024-01-01", shape), addFiles(t, dir+"/s/hive", "2024-01-02", shape)
	table.Write(t, dir+"/s/big", table.Shape{Files: 4, Groups: 1, Rows: 500, NoteBytes: 2000})
	table.Put(t, policy, []byte(`rules:
  - {scope: lake/s/delta, keep_warm: true, location: "file://`+delta+`"}
  - {scope: lake/s/hive, keep_warm: true, location: lake/s/hive, newest_partitions: 1}
  - {scope: lake/s/big, keep_warm: true, location: lake/s/big, quota: 512KiB}
  - {scope: lake/s/typo, keep_warm: true, location: lake/s/typo}`))
	c := start(t, dir, 3, "--policy", policy)

	// holders returns how many of the files are whole at their first choice, and how many are anywhere.
	holders := func(name string, files []table.Action) (whole, held int) {
		for _, f := range files {
			var at api.LocateResponse
			c.Router().Call("/v1/locate?path=lake/s/"+name+"/"+f.Add.Path, nil, &at)
			s := at.GetSections()[0]
			held += min(len(s.GetHolders()), 1)
			if slices.ContainsFunc(s.GetHolders(), func(h *api.Holder) bool { return h.GetId() == s.GetPreferred()[0] && h.GetBytes() == f.Add.Size }) {
				whole++
			}
		}
		return whole, held
	}
	await := func(name string, files []table.Action) {
		t.Helper()
		cluster.Eventually(t, files[0].Add.Path+" and the rest are warm", func() bool { whole, _ := holders(name, files); return whole == len(files) })
	}
	await("delta", first)
	await("hive", newDay)
	if _, held := holders("hive", oldDay); held > 0 {
		t.Errorf("%d files of an old partition were loaded", held)
	}
	cluster.Eventually(t, "doctor tells of the two tables that aren't warm", func() bool {
		out, _ := cachectl(c, "doctor").CombinedOutput()
		return strings.Contains(string(out), "can't keep lake/s/typo warm") && strings.Contains(string(out), "can't keep lake/s/big warm: the nodes have")
	})

	// The next leader never saw the first files live, and must still let them go.
	leader := slices.IndexFunc(c.Nodes, func(m *cluster.Member) bool {
		return slices.ContainsFunc(strings.Split(m.Log(), "\n"), func(line string) bool {
			return strings.Contains(line, "keeping a table") && strings.Contains(line, delta)
		})
	})
	for _, node := range c.Nodes {
		c.Do("GET", c.URL(node.HTTP, "/lake/s/delta/"+first[0].Add.Path), nil, "X-Cache-Here", "true")
	}
	c.Nodes[leader].Kill()
	second := addFiles(t, delta, "2", shape)
	table.Commit(t, delta, 1, append(removals(first), second...)...)
	if _, held := holders("delta", first); held == 0 {
		t.Error("the replaced files are gone before the queries that read them")
	}
	await("hive", addFiles(t, dir+"/s/hive", "2024-01-03", shape))
	await("delta", second)
	cluster.Eventually(t, "the replaced files have gone", func() bool { _, held := holders("delta", first); return held == 0 })
}
