// Package footers_test runs footers, plans and warming through the real programs.
package footers_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/table"
)

// start runs a cluster with dir as the mount "lake".
func start(t testing.TB, dir string, nodes int, flags ...string) *cluster.Cluster {
	c := cluster.New(t, append([]string{"--mount", "lake=" + dir, "--capacity", "2GiB"}, flags...)...)
	c.Start([]string{"a", "b", "c"}[:nodes]...)
	table.Settle()
	return c
}

func dial(t testing.TB, c *cluster.Cluster, token string) *client.Client {
	cl, err := client.Dial(t.Context(), client.Config{Routers: []string{c.Router().GRPC}, Token: token})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cl.Close() })
	return cl
}

func idsBetween(lo, hi int) []*api.Predicate {
	return []*api.Predicate{{Column: "id", Op: ">=", Values: []string{fmt.Sprint(lo)}}, {Column: "id", Op: "<", Values: []string{fmt.Sprint(hi)}}}
}

func TestFooterAndPlan(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	orders := filepath.Join(dir, "sales/orders/day=1")
	table.Write(t, orders, table.Shape{Files: 12, Groups: 4, Rows: 100, NoteBytes: 1000})
	table.Put(t, filepath.Join(dir, "sales/orders/_SUCCESS"), []byte("ok"))
	table.Put(t, filepath.Join(dir, "sales/notes/a.csv"), []byte("a,b\n"))
	c := start(t, dir, 3)
	cl := dial(t, c, "")
	request := &api.PlanRequest{Paths: []string{"file://" + dir + "/sales/orders"}, Predicates: idsBetween(250, 750), TargetBytes: 250_000}
	summary := func(plan *api.PlanResponse) (s string) {
		for _, split := range plan.GetSplits() {
			s += fmt.Sprint(filepath.Base(split.GetPath()), split.GetGroups(), " ")
		}
		return s + fmt.Sprint(plan.GetFiles(), plan.GetGroups(), plan.GetPrunedGroups())
	}
	const want = "part-00000[2 3] part-00001[0 1] part-00001[2 3] 12 48 42"

	t.Run("plan", func(t *testing.T) {
		var cold, warm api.PlanResponse
		c.Router().Call("/v1/plan", request, &cold)
		c.Router().Call("/v1/plan", request, &warm)
		fetched := c.Totals().GetOriginFetchedBytes()
		if summary(&cold) != want || summary(&warm) != want || cold.GetOriginFetchedBytes() != fetched || fetched != 12*(64<<10+4) {
			t.Errorf("got %q and then %q, counted as %d of %d bytes fetched", summary(&cold), summary(&warm), cold.GetOriginFetchedBytes(), fetched)
		}
	})

	t.Run("footer, at any node", func(t *testing.T) {
		before := c.Totals().GetOriginFetchedBytes()
		for _, node := range c.Nodes {
			var got struct {
				Format, Rows string
				Groups       []struct {
					Offset, Length, Rows string
					Chunks               []struct{ Min, Max string }
				}
			}
			status, body := node.Route("/v1/footer?path=lake/sales/orders/day%3D1/part-00001", nil)
			if err := json.Unmarshal(body, &got); err != nil || got.Format != "parquet" || got.Rows != "400" || len(got.Groups) != 4 ||
				got.Groups[0].Offset != "4" || got.Groups[0].Rows != "100" || got.Groups[3].Chunks[0].Max != "799" {
				t.Errorf("%s: status %d: %.500s", node.ID, status, body)
			}
		}
		if fetched := c.Totals().GetOriginFetchedBytes() - before; fetched != 0 {
			t.Errorf("fetched %d bytes", fetched)
		}
	})

	t.Run("refusals", func(t *testing.T) {
		for path, want := range map[string]int{"lake/sales/notes/a.csv": 422, "lake/sales/none": 404, "lake/sales": 400, "": 400} {
			if status, body := c.Nodes[0].Route("/v1/footer?path="+path, nil); status != want {
				t.Errorf("%q: status %d, want %d: %s", path, status, want, body)
			}
		}
		notes := &api.PlanRequest{Paths: []string{"lake/sales/notes"}}
		if _, err := cl.Plan(t.Context(), notes); !errors.Is(err, lake.ErrUnsupported) || !strings.Contains(err.Error(), "a.csv") {
			t.Errorf("a CSV file gave %v", err)
		}
		notes.KeepUnreadable = true
		if plan, err := cl.Plan(t.Context(), notes); err != nil || len(plan.GetWarnings()) != 1 || len(plan.GetSplits()) != 1 || plan.GetSplits()[0].GetLength() != 4 {
			t.Errorf("with keepUnreadable it gave %v and %v", plan, err)
		}
	})

	t.Run("a split names its version", func(t *testing.T) {
		plan, err := cl.Plan(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		table.Write(t, orders, table.Shape{Files: 1, Groups: 4, Rows: 100, NoteBytes: 1001})
		split := plan.GetSplits()[0]
		file, err := cl.OpenSplit(t.Context(), split, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		if _, err := file.ReadAt(make([]byte, 10), split.GetOffset()); !errors.Is(err, lake.ErrChanged) {
			t.Errorf("the old split gave %v", err)
		}
		if plan, err = cl.Plan(t.Context(), request); err != nil || plan.GetSplits()[0].GetOffset() == split.GetOffset() {
			t.Errorf("the next plan gave %v and %v", plan, err)
		}
	})

	t.Run("a node dies", func(t *testing.T) {
		c.Node("b").Kill()
		if plan, err := cl.Plan(t.Context(), request); err != nil || summary(plan) != want || plan.GetOriginFetchedBytes() == 0 {
			t.Errorf("got %q and %v, with %d bytes fetched", summary(plan), err, plan.GetOriginFetchedBytes())
		}
	})
}

func TestKeysBoundFootersAndPlans(t *testing.T) {
	t.Parallel()
	dir, files := t.TempDir(), t.TempDir()
	for _, name := range []string{"sales/orders", "sales_pii/people"} {
		table.Write(t, filepath.Join(dir, name), table.Shape{Files: 1, Groups: 1, Rows: 1})
	}
	if err := errors.Join(
		os.Symlink("../sales_pii/people", filepath.Join(dir, "sales/folder-link")),
		os.Symlink("../sales_pii/people/part-00000", filepath.Join(dir, "sales/file-link")),
	); err != nil {
		t.Fatal(err)
	}
	const secret, key = "0123456789abcdef0123456789abcdef", "analyst:fedcba9876543210fedcba9876543210"
	table.Put(t, filepath.Join(files, "secret"), []byte(secret))
	table.Put(t, filepath.Join(files, "keys"), []byte("keys: [{id: analyst, secret: "+key[len("analyst:"):]+", read: [lake/sales]}]"))
	c := cluster.New(t, "--mount", "lake="+dir)
	c.Flags, c.Token = []string{"--secret-file", filepath.Join(files, "secret"), "--keys", filepath.Join(files, "keys")}, secret
	cl := dial(t, c.Start("a"), key)

	for path, want := range map[string]error{
		"lake/sales/orders/part-00000":      nil,
		"lake/sales_pii/people/part-00000":  lake.ErrDenied,
		"lake/sales_pii/none":               lake.ErrDenied,
		"lake":                              lake.ErrDenied,
		"lake/sales/file-link":              lake.ErrDenied,
		"lake/sales/folder-link/part-00000": lake.ErrDenied,
		"lake/sales/folder-link/none":       lake.ErrDenied,
		"lake/sales/folder-link/none/none":  lake.ErrDenied,
		"lake/sales/orders/none":            lake.ErrNotFound,
	} {
		_, planErr := cl.Plan(t.Context(), &api.PlanRequest{Paths: []string{path}})
		if _, err := cl.Footer(t.Context(), &api.FooterRequest{Path: path}); !errors.Is(err, want) || !errors.Is(planErr, want) {
			t.Errorf("%s: the footer gave %v and the plan %v, want %v", path, err, planErr, want)
		}
	}
	if _, err := cl.Plan(t.Context(), &api.PlanRequest{Paths: []string{"lake/sales/folder-link"}}); !errors.Is(err, lake.ErrDenied) || strings.Contains(err.Error(), "part-") {
		t.Errorf("a link to a folder gave %v", err)
	}
	c.Token = ""
	if status, _ := c.Router().Route("/v1/plan", []byte(`{"paths": ["lake/sales/orders"]}`)); status != http.StatusUnauthorized {
		t.Errorf("with no key, status %d", status)
	}
}

// BenchmarkPlan plans 10,000 warm files of four groups each, in 100 partitions on three nodes. It
// fails if that takes a second, or reads a byte from the origin.
func BenchmarkPlan(b *testing.B) {
	dir := b.TempDir()
	for day := range 100 {
		table.Write(b, filepath.Join(dir, fmt.Sprint("sales/orders/day=", day)), table.Shape{Files: 100, Groups: 4, Rows: 10, NoteBytes: 10})
	}
	c := start(b, dir, 3)
	cl := dial(b, c, "")
	plan := func() {
		plan, err := cl.Plan(b.Context(), &api.PlanRequest{Paths: []string{"lake/sales/orders"}, Predicates: idsBetween(0, 3000)})
		if err != nil || plan.GetFiles() != 10_000 || len(plan.GetSplits()) != 7500 {
			b.Fatalf("%d splits of %d files: %v", len(plan.GetSplits()), plan.GetFiles(), err)
		}
	}
	plan()
	before := c.Totals().GetOriginFetchedBytes()
	for b.Loop() {
		plan()
	}
	fetched, took := c.Totals().GetOriginFetchedBytes()-before, b.Elapsed()/time.Duration(b.N)
	if b.ReportMetric(float64(fetched), "origin-bytes"); fetched != 0 || took > time.Second {
		b.Errorf("a plan took %v, and %d bytes were fetched", took, fetched)
	}
}
