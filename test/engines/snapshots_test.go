//go:build engines

package engines

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/engines/trino"
	"github.com/lakecache/lakecache/test/minio"
)

// A snapshotSite is three nodes, of which engines call the first, and a meter before their origin.
type snapshotSite struct {
	*cluster.Cluster
	origin string
	meter  *minio.Meter
	policy string
}

func newSnapshotSite(t *testing.T) *snapshotSite {
	store := minio.Start(t)
	s := &snapshotSite{origin: store.Endpoint, meter: store.NewMeter(t), policy: filepath.Join(t.TempDir(), "policy.yaml")}
	check(t, os.WriteFile(s.policy, []byte("rules: []"), 0o644))
	s.Cluster = cluster.New(t, "--mount", "lake="+store.MakeBucket(t, "lake").URI(s.meter.Endpoint), "--capacity", "2GiB", "--policy", s.policy)
	s.Env = minio.Env()
	s.Start("a", "b", "c")
	return s
}

func TestSnapshots(t *testing.T) {
	t.Run("python", func(t *testing.T) {
		t.Parallel()
		s := newSnapshotSite(t)
		cache := "http://" + s.Node("a").HTTP
		s.test(t, append(pythonTables(t, "iceberg", "pyiceberg", s.origin, cache, "v1", "v2"), pythonTables(t, "delta", "deltalake", s.origin, cache, "t")...)...)
	})
	t.Run("trino", func(t *testing.T) {
		t.Parallel()
		s, catalogs := newSnapshotSite(t), map[string]trino.Catalog{}
		for _, connector := range []string{"iceberg", "delta_lake"} {
			for prefix, address := range map[string]string{"": s.Node("a").HTTP, "direct_": strings.TrimPrefix(s.origin, "http://")} {
				catalogs[prefix+connector] = trino.Catalog{
					Connector: connector, Setup: engineconfig.Setup{S3: address, KeyID: minio.AccessKey, Secret: minio.SecretKey},
				}
			}
		}
		engine := trino.Start(t, trino.Options{Catalogs: catalogs})
		byRegion := [2]string{"region = 'a b/100%+'", "region = 'a b/100%+'"}
		const orc, mapped = "format = 'ORC'", "checkpoint_interval = 3, column_mapping_mode = "
		for _, table := range []trinoTable{
			{engine, "iceberg", "large_parquet", "format = 'PARQUET'"}, {engine, "iceberg", "large_orc", orc},
			{engine, "delta_lake", "large_names", mapped + "'name'"}, {engine, "delta_lake", "large_ids", mapped + "'id'"},
		} {
			t.Run(table.name, func(t *testing.T) {
				written := table.inOneFile()
				s.testFiles(t, written, written.build(t))
				s.testColumn(t, written)
			})
		}
		s.test(t,
			trinoTable{engine, "iceberg", "parquet", "format = 'PARQUET', partitioning = ARRAY['day(stamp)', 'truncate(region, 3)']"}.withHistory(
				byRegion, [2]string{"stamp >= 2024-02-01", "stamp >= TIMESTAMP '2024-02-01 00:00:00'"}),
			trinoTable{engine, "delta_lake", "names", mapped + "'name', partitioned_by = ARRAY['region']"}.withHistory(byRegion),
			trinoTable{engine, "iceberg", "orc", orc + ", partitioning = ARRAY['bucket(id, 2)', 'month(stamp)']"}.withHistory(
				[2]string{"id = 33", "id = 33"}, [2]string{"stamp < 2024-02-01", "stamp < TIMESTAMP '2024-02-01 00:00:00'"}),
			trinoTable{engine, "delta_lake", "ids", mapped + "'id', partitioned_by = ARRAY['region']"}.withHistory(byRegion),
		)
	})
}

func (s *snapshotSite) test(t *testing.T, tables ...writtenTable) {
	defer linger(t)
	var built []writtenTable
	for _, table := range tables {
		t.Run(path.Base(table.path), func(t *testing.T) {
			lists := table.build(t)
			built = append(built, table)
			t.Run("files", func(t *testing.T) { s.testFiles(t, table, lists) })
			t.Run("plan", func(t *testing.T) { s.testPlan(t, table) })
			t.Run("warm-column", func(t *testing.T) { s.testColumn(t, table) })
			t.Run("warm", func(t *testing.T) { s.testWarm(t, table, "*", 1.05) })
		})
	}
	t.Run("keep-warm", func(t *testing.T) { s.testKeepWarm(t, built) })
}

func (s *snapshotSite) cachectl(t *testing.T, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := s.Command("cachectl", append([]string{"--router", s.Router().GRPC}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("cachectl %q: %v: %s%s", args, err, out, &stderr)
	}
	return out
}

// liveFiles are a table's files, as the writers name them.
type liveFiles struct {
	data, deletes, metadata []string
	// bytes are those of the data and delete files.
	bytes int64
}

func (s *snapshotSite) live(t *testing.T, table string, list ownList) (live liveFiles) {
	t.Helper()
	args := []string{"warm", "--dry-run", "--json", "--table", table, "--snapshot=" + list.Snapshot}
	if list.Where != "" {
		args = append(args, "--where", list.Where)
	}
	var answer api.TableResponse
	check(t, protojson.Unmarshal(s.cachectl(t, args...), &answer))
	for _, f := range answer.GetFiles() {
		switch uri := "s3://" + f.GetPath(); f.GetRole() {
		case api.FileRole_FILE_ROLE_DATA:
			live.data, live.bytes = append(live.data, uri), live.bytes+f.GetLength()
		case api.FileRole_FILE_ROLE_DELETES:
			live.deletes, live.bytes = append(live.deletes, uri), live.bytes+f.GetLength()
		case api.FileRole_FILE_ROLE_METADATA:
			live.metadata = append(live.metadata, uri)
		}
	}
	return live
}

// hitRate returns the share of a query's bytes that were hits.
func (s *snapshotSite) hitRate(t *testing.T, table writtenTable, columns string) float64 {
	t.Helper()
	before := s.Node("a").Status()
	table.query(t, columns)
	after := s.Node("a").Status()
	hits := after.GetCacheBytes() + after.GetPeerBytes() - before.GetCacheBytes() - before.GetPeerBytes()
	return float64(hits) / float64(max(hits+after.GetOriginBytes()-before.GetOriginBytes(), 1))
}

func (s *snapshotSite) testFiles(t *testing.T, table writtenTable, lists []ownList) {
	all := s.live(t, table.path, ownList{}).data
	for _, list := range lists {
		live := s.live(t, table.path, list)
		got := live.data
		slices.Sort(list.Files)
		covers := len(got) < len(all) && !slices.ContainsFunc(list.Files, func(f string) bool { return !slices.Contains(got, f) })
		if len(list.Files) == 0 || !slices.Equal(got, list.Files) && (!list.least || !covers) {
			t.Errorf("snapshot %q, where %q: got %q, and the writer has %q", list.Snapshot, list.Where, got, list.Files)
		}
		if list.deletes > 0 && len(live.deletes) != list.deletes {
			t.Errorf("the delete files are %q, and the writer counts %d", live.deletes, list.deletes)
		}
		if list.checkpoint != "" && !slices.Contains(live.metadata, list.checkpoint) {
			t.Errorf("%s is not among %q", list.checkpoint, live.metadata)
		}
	}
}

func (s *snapshotSite) testPlan(t *testing.T, table writtenTable) {
	all := s.live(t, table.path, ownList{}).data
	var plan, pruned api.PlanResponse
	s.Router().Call("/v1/plan", &api.PlanRequest{Table: table.path}, &plan)
	var planned []string
	for _, split := range plan.GetSplits() {
		planned = append(planned, "s3://"+split.GetPath())
	}
	if !slices.Equal(slices.Compact(planned), all) || slices.ContainsFunc(plan.GetSplits(), (*api.PlannedSplit).GetHasDeletes) != table.hasDeletes {
		t.Errorf("the plan is %v, and the live files are %q", &plan, all)
	}
	s.Router().Call("/v1/plan", &api.PlanRequest{Table: table.path, Predicates: []*api.Predicate{{Column: "ID", Op: "<", Values: []string{"500"}}}}, &pruned)
	if pruned.GetPrunedGroups() == 0 || len(pruned.GetSplits()) == 0 {
		t.Errorf("a predicate gave %v", &pruned)
	}
}

// testColumn warms note, which has changed names with another column if the writer can rename them.
func (s *snapshotSite) testColumn(t *testing.T, table writtenTable) {
	s.testWarm(t, table, "note", 0.9, "--columns", "note")
}

// testWarm lets a warm fetch at most a multiple of the live bytes, and then queries the columns.
func (s *snapshotSite) testWarm(t *testing.T, table writtenTable, columns string, most float64, flags ...string) {
	live := s.live(t, table.path, ownList{})
	s.cachectl(t, "purge", table.path)
	before := s.meter.ObjectBytes()
	s.cachectl(t, append([]string{"warm", "--table", table.path}, flags...)...)
	fetched, hits := float64(s.meter.ObjectBytes()-before)/float64(live.bytes), s.hitRate(t, table, columns)
	t.Logf("fetched %.3f times the %d bytes of %d data and %d delete files, and then hit %.2f%%", fetched, live.bytes, len(live.data), len(live.deletes), 100*hits)
	if fetched > most || hits < 1 {
		t.Errorf("want at most %v times, and 100%%", most)
	}
}

func (s *snapshotSite) testKeepWarm(t *testing.T, tables []writtenTable) {
	rules := "rules:\n"
	for _, table := range tables {
		rules += fmt.Sprintf("  - {scope: %s, location: %[1]s, keep_warm: true}\n", table.path)
	}
	check(t, os.WriteFile(s.policy, []byte(rules), 0o644))
	for _, node := range s.Nodes {
		check(t, node.Signal(syscall.SIGHUP))
	}
	for n := 1; n <= 10; n++ {
		committed := make([]time.Time, len(tables))
		for i, table := range tables {
			table.commit(t, n)
			committed[i] = time.Now()
		}
		if n == 4 {
			led := func(m *cluster.Member) int { return strings.Count(m.Log(), "keeping a table warm") }
			victim := slices.MaxFunc(s.Nodes[1:], func(a, b *cluster.Member) int { return led(a) - led(b) })
			if led(victim) == 0 {
				t.Error("only the engines' node leads any table")
			}
			victim.Kill()
			for i := range committed {
				committed[i] = time.Now()
			}
		}
		least := 1.0
		for i, table := range tables {
			time.Sleep(time.Until(committed[i].Add(30 * time.Second)))
			hits := s.hitRate(t, table, "*")
			if least = min(least, hits); hits < 0.99 {
				t.Errorf("%s hit %.2f%% after commit %d", table.path, 100*hits, n)
			}
		}
		t.Logf("commit %d: the worst of %d tables hit %.2f%%", n, len(tables), 100*least)
	}
}
