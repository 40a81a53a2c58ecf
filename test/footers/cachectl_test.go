package footers_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/cluster/warm"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/table"
)

func cachectl(c *cluster.Cluster, args ...string) *exec.Cmd {
	return c.Command("cachectl", append([]string{"--router", c.Router().GRPC}, args...)...)
}

// runWarm also checks the report's fetched bytes against the nodes' own counters.
func runWarm(t *testing.T, c *cluster.Cluster, args ...string) (report warm.Report) {
	t.Helper()
	before := c.Totals().GetOriginFetchedBytes()
	out, err := cachectl(c, append([]string{"warm", "--json"}, args...)...).CombinedOutput()
	if err != nil || json.Unmarshal(out, &report) != nil {
		t.Fatalf("warm %q: %v: %s", args, err, out)
	}
	if fetched := c.Totals().GetOriginFetchedBytes() - before; fetched != report.FetchedBytes {
		t.Errorf("warm %q: the nodes fetched %d bytes, but the report is %+v", args, fetched, report)
	}
	return report
}

// failWarm returns the report and the message of a run that must fail.
func failWarm(t *testing.T, c *cluster.Cluster, args ...string) (report warm.Report, message string) {
	t.Helper()
	var stderr bytes.Buffer
	cmd := cachectl(c, append([]string{"warm", "--json"}, args...)...)
	cmd.Stderr = &stderr
	if out, _ := cmd.Output(); cmd.ProcessState.ExitCode() != 1 || json.Unmarshal(out, &report) != nil {
		t.Fatalf("warm %q: exit code %d: %s%s", args, cmd.ProcessState.ExitCode(), out, &stderr)
	}
	return report, stderr.String()
}

func wantOutput(t *testing.T, cmd *exec.Cmd, code int, pattern string) {
	t.Helper()
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != code || !regexp.MustCompile(pattern).Match(out) {
		t.Errorf("%q: exit code %d, want %d and %q in:\n%s", cmd.Args[3:], cmd.ProcessState.ExitCode(), code, pattern, out)
	}
}

func TestWarm(t *testing.T) {
	t.Parallel()
	dir, policy := t.TempDir(), filepath.Join(t.TempDir(), "policy.yaml")
	shape := table.Shape{Files: 4, Groups: 2, Rows: 100, NoteBytes: 5000}
	size := table.Write(t, filepath.Join(dir, "wh/sales.db/orders/day=1"), shape)
	for _, name := range []string{"wh/sales.db/orders/day=2", "wh/sales.db/returns", "wh/logs.db/clicks"} {
		table.Write(t, filepath.Join(dir, name), shape)
	}
	table.Put(t, filepath.Join(dir, "wh/sales.db/returns/notes.txt"), []byte("text"))
	table.Put(t, policy, []byte("rules: [{scope: lake/logs/*, admit: false}]"))
	c := start(t, dir, 2, "--page-size", "16KiB", "--policy", policy)
	const footers = 4 * (64<<10 + 4)

	t.Run("footers, then a column, then the rest", func(t *testing.T) {
		const day = "--scope=Lake/sales/orders/day=1"
		first, second := runWarm(t, c, day, "--footers-only"), runWarm(t, c, day, "--columns", "ID")
		if first.Files != 4 || first.Footers != 4 || first.FetchedBytes != footers || second.FetchedBytes == 0 || second.FetchedBytes > 4*3*16<<10 {
			t.Errorf("got %+v and then %+v", first, second)
		}
		if third := runWarm(t, c, day); second.FetchedBytes+third.FetchedBytes != size {
			t.Errorf("the rest of %d bytes gave %+v", size, third)
		}
		if again := runWarm(t, c, "lake/wh/sales.db/orders/day=1"); again.FetchedBytes != 0 || again.CachedBytes != size {
			t.Errorf("a second run gave %+v", again)
		}
		// Each file is at its preferred node, and only there.
		before := c.Totals()
		for f := range shape.Files {
			for _, node := range c.Nodes {
				c.Do("GET", c.URL(node.HTTP, fmt.Sprintf("/lake/wh/sales.db/orders/day=1/part-%05d", f)), nil)
			}
		}
		if after := c.Totals(); after.GetCacheBytes() != size || after.GetPeerBytes() != size || after.GetOriginFetchedBytes() != before.GetOriginFetchedBytes() {
			t.Errorf("reading %d bytes through each node counted %v", size, after)
		}
	})

	t.Run("a filtered table keeps only its footers", func(t *testing.T) {
		r, message := failWarm(t, c, "lake/wh/logs.db")
		if r.Footers != 4 || r.FetchedBytes != footers || r.RefusedBytes != size || r.KeptBytes != 0 || !strings.Contains(message, "the policy doesn't admit") {
			t.Errorf("got %+v and %q", r, message)
		}
		runWarm(t, c, "lake/wh/logs.db", "--footers-only")
	})

	t.Run("under a cap, interrupted and run again", func(t *testing.T) {
		const day = "lake/wh/sales.db/orders/day=2"
		fetched := func() int64 { return c.Totals().GetOriginFetchedBytes() }
		before, cmd := fetched(), cachectl(c, "warm", day, "--bandwidth", "10KB")
		var out bytes.Buffer
		cmd.Stdout, cmd.Stderr = &out, &out
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		cluster.Eventually(t, "the first file is fetched", func() bool { return fetched() > before })
		if err := cmd.Process.Signal(os.Interrupt); err != nil || cmd.Wait() == nil || !strings.Contains(out.String(), "again") {
			t.Errorf("an interruption gave %v: %s", err, &out)
		}
		done, began := fetched()-before, time.Now()
		rest := runWarm(t, c, day, "--bandwidth", "4MB")
		if least := time.Duration(rest.FetchedBytes-400_000) * time.Second / 4e6; done > size/3 || done+rest.FetchedBytes != size || time.Since(began) < least {
			t.Errorf("fetched %d of %d bytes, and then %+v in %v", done, size, rest, time.Since(began))
		}
	})

	t.Run("messages", func(t *testing.T) {
		const file = "lake/wh/sales.db/returns/part-00001"
		wantOutput(t, cachectl(c, "warm", "lake/wh/sales.db/returns", "--footers-only"), 0, `(?s)skipped: .*notes.txt.*not a Parquet or ORC file.*Warmed 4 of 5 files`)
		wantOutput(t, cachectl(c, "warm", "lake/wh/sales.db/returns/notes.txt", "--footers-only"), 1, `nothing was warmed`)
		wantOutput(t, cachectl(c, "warm", file, "--json"), 0, `"refusedBytes": "0"`)
		wantOutput(t, cachectl(c, "warm", file, "--columns", "idd"), 1, `no file has a column "idd"`)
		wantOutput(t, cachectl(c, "warm", "--scope", "lake/none"), 1, `no file`)
		wantOutput(t, cachectl(c, "warm"), 2, `give a path or --scope`)
		wantOutput(t, cachectl(c, "footer", file), 0, `(?s)parquet, .* 200 rows in 2 groups.*\nid +int64 .*\n0 +4 +\d+ +100\n`)
		wantOutput(t, cachectl(c, "footer", file, "--columns", "ID"), 0, `\nid +1 .* 100 +0 +300 +399\n`)
		wantOutput(t, cachectl(c, "footer", file, "--json"), 0, `"max": +"399"`)
		wantOutput(t, cachectl(c, "footer", "lake/wh/sales.db/returns/notes.txt"), 1, `not a Parquet or ORC file`)
	})
}

// Reads of the head and the tail go to different nodes, and neither may need the origin.
func TestWarmFootersOfFilesWithManySections(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	table.Write(t, dir, table.Shape{Files: 1, Groups: 1, Rows: 10})
	small, err := os.ReadFile(filepath.Join(dir, "part-00000"))
	if err != nil {
		t.Fatal(err)
	}
	const files, length = 6, 2*lake.SectionBytes + 100 // so the tail lies in two sections
	for i := range files {
		name := filepath.Join(dir, fmt.Sprint("big/", i))
		table.Put(t, name, small)
		f, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err == nil {
			_, err = f.WriteAt(small, length-int64(len(small))) // with a hole before it
		}
		if f.Close(); err != nil {
			t.Fatal(err)
		}
	}
	c := start(t, dir, 3)
	report := runWarm(t, c, "lake/big", "--footers-only")
	for i := range files {
		for _, node := range c.Nodes {
			for _, bytes := range []string{"0-3", "-65536"} {
				if status, _ := c.Do("GET", c.URL(node.HTTP, fmt.Sprint("/lake/big/", i)), nil, "Range", "bytes="+bytes); status != 206 {
					t.Fatalf("status %d", status)
				}
			}
		}
	}
	if totals := c.Totals(); totals.GetOriginFetchedBytes() != report.FetchedBytes || report.FetchedBytes > files*300_000 || totals.GetFiles() <= files {
		t.Errorf("after %+v the nodes count %v", report, totals)
	}
}
