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
		s.test(t,
			trinoTable(engine, "iceberg", "parquet", "partitioning = ARRAY['day(stamp)', 'truncate(region, 3)']",
				byRegion, [2]string{"stamp >= 2024-02-01", "stamp >= TIMESTAMP '2024-02-01 00:00:00'"}),
			trinoTable(engine, "delta_lake", "names", "partitioned_by = ARRAY['region'], checkpoint_interval = 3, column_mapping_mode = 'name'", byRegion),
			trinoTable(engine, "iceberg", "orc", "format = 'ORC', partitioning = ARRAY['bucket(id, 2)', 'month(stamp)']",
				[2]string{"id = 33", "id = 33"}, [2]string{"stamp < 2024-02-01", "stamp < TIMESTAMP '2024-02-01 00:00:00'"}),
			trinoTable(engine, "delta_lake", "ids", "partitioned_by = ARRAY['region'], checkpoint_interval = 4, column_mapping_mode = 'id'", byRegion),
		)
	})
}

func (s *snapshotSite) test(t *testing.T, tables ...writtenTable) {
	var built []writtenTable
	for _, table := range tables {
		t.Run(path.Base(table.path), func(t *testing.T) {
			s.testTable(t, table)
			built = append(built, table)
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

// live returns the data files of a table as the writers name them, and the bytes of those and its delete files.
func (s *snapshotSite) live(t *testing.T, table string, list ownList) (uris []string, bytes int64) {
	t.Helper()
	args := []string{"warm", "--dry-run", "--json", "--table", table, "--snapshot=" + list.Snapshot}
	if list.Where != "" {
		args = append(args, "--where", list.Where)
	}
	var answer api.TableResponse
	check(t, protojson.Unmarshal(s.cachectl(t, args...), &answer))
	for _, f := range answer.GetFiles() {
		if f.GetRole() == api.FileRole_FILE_ROLE_DATA {
			uris = append(uris, "s3://"+f.GetPath())
		}
		if f.GetRole() != api.FileRole_FILE_ROLE_METADATA {
			bytes += f.GetLength()
		}
	}
	return uris, bytes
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

func (s *snapshotSite) testTable(t *testing.T, table writtenTable) {
	lists := table.build(t)
	all, liveBytes := s.live(t, table.path, ownList{})
	for _, list := range lists {
		got, _ := s.live(t, table.path, list)
		slices.Sort(list.Files)
		covers := len(got) < len(all) && !slices.ContainsFunc(list.Files, func(f string) bool { return !slices.Contains(got, f) })
		if len(list.Files) == 0 || !slices.Equal(got, list.Files) && (!list.least || !covers) {
			t.Errorf("snapshot %q, where %q: got %q, and the writer has %q", list.Snapshot, list.Where, got, list.Files)
		}
	}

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

	// Where the writer can rename columns, note has changed names with another column.
	for _, c := range []struct {
		columns string
		flags   []string
		most    float64
	}{{"note", []string{"--columns", "note"}, 0.9}, {"*", nil, 1.05}} {
		s.cachectl(t, "purge", table.path)
		before := s.meter.ObjectBytes()
		s.cachectl(t, append([]string{"warm", "--table", table.path}, c.flags...)...)
		fetched, hits := float64(s.meter.ObjectBytes()-before)/float64(liveBytes), s.hitRate(t, table, c.columns)
		if t.Logf("%s: fetched %.3f times the %d bytes of %d live files, and then hit %.2f%%", c.columns, fetched, liveBytes, len(all), 100*hits); fetched > c.most || hits < 1 {
			t.Fail()
		}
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
				t.Fatal("only the engines' node leads any table")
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
