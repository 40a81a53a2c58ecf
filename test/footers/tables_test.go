package footers_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/minio"
	"github.com/lakecache/lakecache/test/table"
)

// addFiles writes files in a partition of a Delta table's folder, and returns the actions that add them.
func addFiles(t *testing.T, dir, partition string, shape table.Shape) (actions []table.Action) {
	table.Write(t, filepath.Join(dir, "p="+partition), shape)
	for i := range shape.Files {
		name := fmt.Sprintf("p=%s/part-%05d", partition, i)
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		actions = append(actions, table.Action{Add: &table.DeltaFile{Path: name, Size: info.Size(), Partition: map[string]string{"p": partition}}})
	}
	return actions
}

func removals(added []table.Action) (actions []table.Action) {
	for _, a := range added {
		actions = append(actions, table.Action{Remove: a.Add})
	}
	return actions
}

// stockConn has gRPC's default limits.
func stockConn(t testing.TB, c *cluster.Cluster) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+c.Router().GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func streamPlan(t testing.TB, conn *grpc.ClientConn, request *api.PlanRequest) (first *api.PlanResponse, splits int) {
	t.Helper()
	stream, err := api.NewTablesClient(conn).StreamPlan(t.Context(), request)
	for err == nil {
		var part *api.PlanResponse
		if part, err = stream.Recv(); first == nil {
			first = part
		}
		splits += len(part.GetSplits())
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return first, splits
}

func TestTables(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	delta, shape := filepath.Join(dir, "s/delta"), table.Shape{Files: 2, Groups: 2, Rows: 50, NoteBytes: 2000}
	old, one, two := addFiles(t, delta, "0", shape), addFiles(t, delta, "1", shape), addFiles(t, delta, "2", shape)
	two[0].Add.Vector = &table.Vector{Storage: "p", Where: "file://" + delta + "/vector"}
	table.Put(t, delta+"/vector", []byte("rows"))
	table.Commit(t, delta, 0, append(table.NewDelta("long"), old...)...)
	table.Commit(t, delta, 1, slices.Concat(removals(old), one, two)...)
	table.Write(t, filepath.Join(dir, "s/acid/day=1/delta_0000001_0000001_0000"), shape)
	table.Put(t, filepath.Join(dir, "s/hudi/day=1/.hoodie_partition_metadata"), []byte("x"))
	table.Put(t, filepath.Join(dir, "s/iceberg/metadata/v1.metadata.json"), []byte("{"))
	table.Write(t, filepath.Join(dir, "s/iceberg/data/p=1"), shape)
	long := "s/" + strings.Repeat(strings.Repeat("x", 250)+"/", 12)
	table.Write(t, filepath.Join(dir, long), table.Shape{Files: 1, Groups: 1500, Rows: 1})
	c := start(t, dir, 2)
	cl := dial(t, c, "")

	t.Run("warm", func(t *testing.T) {
		wantOutput(t, cachectl(c, "warm", "--table", "lake/s/delta", "--snapshot", "0", "--dry-run"), 0, `^data .*p=0/part-00000\ndata .*\nmetadata .*0.json\n$`)
		before := c.Totals().GetOriginFetchedBytes()
		r := runWarm(t, c, "--table", "lake/s/delta", "--where", "p > 1")
		if data := two[0].Add.Size + two[1].Add.Size; r.Files != 5 || r.KeptBytes < data || c.Totals().GetOriginFetchedBytes()-before > data+2000 {
			t.Errorf("got %+v for %d bytes", r, data)
		}
		wantOutput(t, cachectl(c, "warm", "--table", "lake/s/delta", "--where", "id = 1", "--dry-run"), 0, `no file is partitioned by id`)
		wantOutput(t, cachectl(c, "warm", "--table", "lake/s/delta", "--columns", "idd"), 1, `no column "idd"`)
		wantOutput(t, cachectl(c, "warm", "--table", "lake/s/iceberg"), 1, `v1.metadata.json" is damaged`)
		wantOutput(t, cachectl(c, "warm", "lake/s/delta", "--dry-run"), 0, `--table takes only the live ones`)
		wantOutput(t, cachectl(c, "warm", "lake/s/delta", "--where", "p = 1"), 2, `need --table`)
	})

	t.Run("plan", func(t *testing.T) {
		plan, err := cl.Plan(t.Context(), &api.PlanRequest{Table: "lake/s/delta", Predicates: append(idsBetween(50, 150), &api.Predicate{Column: "p", Op: "=", Values: []string{"2"}})})
		var got string
		for _, s := range plan.GetSplits() {
			got += fmt.Sprintln(s.GetPath(), s.GetGroups(), s.GetHasDeletes())
		}
		want := "lake/s/delta/p=2/part-00000 [1] true\nlake/s/delta/p=2/part-00001 [0] false\n"
		if got != want || plan.GetSnapshot() != "1" || len(plan.GetWarnings()) != 1 || !strings.Contains(plan.GetWarnings()[0], "deletes") {
			t.Errorf("got %v and %v", plan, err)
		}
		for path, want := range map[string]string{"lake/s/delta": "is a Delta", "lake/s/delta/p=1": "is a Delta", "lake/s/iceberg/data/p=1": "is an Iceberg"} {
			plan, err = cl.Plan(t.Context(), &api.PlanRequest{Paths: []string{path}, KeepUnreadable: true})
			if !strings.Contains(fmt.Sprint(plan.GetWarnings()), want) {
				t.Errorf("%s gave %v and %v", path, plan.GetWarnings(), err)
			}
		}
		for path, want := range map[string]string{"lake/s/acid": "Hive ACID", "lake/s/hudi": "Hudi", "lake/s/iceberg": "an Iceberg table"} {
			if _, err := cl.Plan(t.Context(), &api.PlanRequest{Paths: []string{path}}); !errors.Is(err, lake.ErrUnsupported) || !strings.Contains(err.Error(), want) {
				t.Errorf("%s gave %v", path, err)
			}
		}
	})

	t.Run("a stream passes a stock client's limit", func(t *testing.T) {
		conn, request := stockConn(t, c), &api.PlanRequest{Paths: []string{"lake/" + long}, TargetBytes: 1}
		if _, err := api.NewPlannerClient(conn).Plan(t.Context(), request); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("one message gave %v", err)
		}
		if first, splits := streamPlan(t, conn, request); splits != 1500 || len(first.GetNodes()) != 2 || first.GetGroups() != 1500 {
			t.Errorf("got %d splits of %d groups", splits, first.GetGroups())
		}
	})

	t.Run("a live file is wrong", func(t *testing.T) {
		one[0].Add.Size++
		table.Commit(t, delta, 2, one[0])
		wantOutput(t, cachectl(c, "warm", "--table", "lake/s/delta"), 1, `a file of the table has gone or changed`)
		if _, err := cl.Plan(t.Context(), &api.PlanRequest{Table: "lake/s/delta"}); !strings.Contains(fmt.Sprint(err), "the table is damaged") {
			t.Errorf("the plan gave %v", err)
		}
	})
}

func TestKeysBoundTables(t *testing.T) {
	t.Parallel()
	dir, files := t.TempDir(), t.TempDir()
	table.Commit(t, dir+"/hr/pay", 0, table.NewDelta("long")...)
	table.Commit(t, dir+"/sales/own", 0, table.NewDelta("long")...)
	table.Commit(t, dir+"/sales/clone", 0, append(table.NewDelta("long"), table.Action{Add: &table.DeltaFile{Path: "file://" + dir + "/hr/pay/f", Size: 1}})...)
	if err := errors.Join(os.Symlink("../hr/pay", dir+"/sales/link"),
		os.Mkdir(dir+"/sales/shell", 0o755), os.Symlink("../../hr/pay/_delta_log", dir+"/sales/shell/_delta_log")); err != nil {
		t.Fatal(err)
	}
	const secret = "0123456789abcdef0123456789abcdef"
	table.Put(t, files+"/secret", []byte(secret))
	table.Put(t, files+"/keys", []byte("keys: [{id: analyst, secret: s, read: [lake/sales], warm: true}]"))
	c := cluster.New(t, "--mount", "lake="+dir)
	c.Flags, c.Token = []string{"--secret-file", files + "/secret", "--keys", files + "/keys"}, secret
	cl := dial(t, c.Start("a"), "analyst:s")
	for name, want := range map[string]error{"sales/own": nil, "hr/pay": lake.ErrDenied, "sales/clone": lake.ErrDenied, "sales/link": lake.ErrDenied} {
		if _, err := cl.Plan(t.Context(), &api.PlanRequest{Table: "lake/" + name}); !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", name, err, want)
		}
	}
	// Whatever is behind a symlink, and whatever else is wrong with the request, the refusal is the same.
	for _, name := range []string{"", "/_delta_log", "/_delta_log/00000000000000000000.json", "/none", "/none/none"} {
		path := "lake/sales/link" + name
		for _, request := range []*api.PlanRequest{{Table: path}, {Paths: []string{path, "lake/sales/link/gone/f", "lake/sales/own/gone"}}} {
			want := fmt.Sprintf("%q passes through a symlink", path)
			if _, err := cl.Plan(t.Context(), request); !errors.Is(err, lake.ErrDenied) || !strings.Contains(err.Error(), want) {
				t.Errorf("%v gave %v, want %s", request, err, want)
			}
		}
	}
	for _, snapshot := range []string{"", "999"} {
		const want = `"lake/sales/shell/_delta_log" passes through a symlink`
		if _, err := cl.Plan(t.Context(), &api.PlanRequest{Table: "lake/sales/shell", Snapshot: snapshot}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("version %q of a table with another's log gave %v", snapshot, err)
		}
	}
	wantOutput(t, cachectl(c, "--token", "analyst:s", "warm", "--table", "lake/sales/own"), 0, `Warmed 1 of 1`)
}

// The store is a fake, since MinIO refuses such keys.
func TestAKeyThatNoPathCanSpellIsNamed(t *testing.T) {
	t.Parallel()
	keys := map[string]int{"t/dt=1/a": 9, "t//dt=2/b": 9, "u/": 0, "u//": 0, "u/a": 9, "v/a": 0, "v/a/b": 9}
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("list-type") {
			http.NotFound(w, r)
			return
		}
		prefix, entries := r.URL.Query().Get("prefix"), map[string]bool{}
		for key, size := range keys {
			rest, ok := strings.CutPrefix(key, prefix)
			if first, _, deeper := strings.Cut(rest, "/"); ok && deeper && r.URL.Query().Get("delimiter") == "/" {
				entries["<CommonPrefixes><Prefix>"+prefix+first+"/</Prefix></CommonPrefixes>"] = true
			} else if ok {
				entries[fmt.Sprintf(`<Contents><Key>%s</Key><Size>%d</Size><ETag>"e"</ETag></Contents>`, key, size)] = true
			}
		}
		fmt.Fprint(w, "<ListBucketResult>")
		for entry := range entries {
			fmt.Fprint(w, entry)
		}
		fmt.Fprint(w, "</ListBucketResult>")
	}))
	t.Cleanup(store.Close)
	c := cluster.New(t, "--mount", "lake=s3://lake?endpoint="+store.URL)
	c.Env = minio.Env()
	c.Start("a")
	wantOutput(t, cachectl(c, "warm", "lake/t"), 1, `"lake/t//dt=2/b" can't be reached`)
	wantOutput(t, cachectl(c, "warm", "lake/v"), 1, `"lake/v/a/b" can't be reached`)
	wantOutput(t, cachectl(c, "warm", "lake/u", "--dry-run"), 0, `^data +9 +lake/u/a\n$`)
	if _, err := dial(t, c, "").Plan(t.Context(), &api.PlanRequest{Paths: []string{"lake/t"}}); !strings.Contains(fmt.Sprint(err), `"lake/t//dt=2/b"`) {
		t.Errorf("the plan gave %v", err)
	}
}
