package footers_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/table"
)

// BenchmarkTablePlan streams plans of tables of 25,000 and 100,000 files, each from a router of its own, and
// then asks for the larger as JSON. It fails if a router passes 512 MiB, or takes twice the CPU time for each file of the larger table.
func BenchmarkTablePlan(b *testing.B) {
	const perFolder, small, large = 1000, 25_000, 100_000
	dir := b.TempDir()
	var size int64
	name := func(i int) string {
		return fmt.Sprintf("p=%d/part-%05d-3935a07c-416b-4344-ad97-%012x.parquet", i/perFolder, i%perFolder, i)
	}
	for i := range large {
		folder := filepath.Join(dir, "data", filepath.Dir(name(i)))
		if i%perFolder == 0 {
			size = table.Write(b, folder, table.Shape{Files: 1, Groups: 1, Rows: 1})
		}
		if err := os.Link(folder+"/part-00000", filepath.Join(dir, "data", name(i))); err != nil {
			b.Fatal(err)
		}
	}
	for _, files := range []int{small, large} {
		iceberg, delta := fmt.Sprint(dir, "/iceberg", files), fmt.Sprint(dir, "/delta", files)
		actions := table.NewDelta("long")
		var manifests []table.Manifest
		var entries []table.Entry
		for i := range files {
			uri := "file://" + dir + "/data/" + name(i)
			e := table.Entry{Status: 1, File: table.File{Path: uri, Length: size, Bounds: make([]table.Bound, 50)}}
			e.File.Partition.Value = int64(i / perFolder)
			actions = append(actions, table.Action{Add: &table.DeltaFile{
				Path: uri, Size: size, Partition: map[string]string{"p": fmt.Sprint(i / perFolder)}, Stats: strings.Repeat(name(i), 4),
			}})
			if entries = append(entries, e); len(entries) == perFolder {
				m := table.Manifest{Path: fmt.Sprintf("%s/metadata/%d.avro", iceberg, i), Added: perFolder}
				table.Put(b, m.Path, table.EncodeEntries(b, "snappy", entries...))
				manifests, entries = append(manifests, m), nil
			}
		}
		table.Put(b, iceberg+"/metadata/list.avro", table.EncodeManifests(b, manifests...))
		table.Put(b, iceberg+"/metadata/v1.metadata.json", table.IcebergMetadata(iceberg, "long", "identity"))
		table.Put(b, fmt.Sprintf("%s/_delta_log/%020d.checkpoint.parquet", delta, 9), table.EncodeCheckpoint(b, actions...))
	}

	c := start(b, dir, 1, "--capacity", "8GiB", "--footer-space", "2GiB")
	for _, format := range []string{"iceberg", "delta"} {
		microsPerFile := map[int]float64{}
		for _, files := range []int{small, large} {
			c.Router().Kill()
			c.Router().Restart()
			c.Settle()
			before := cpuMicros(b, c.Router())
			if _, splits := streamPlan(b, stockConn(b, c), &api.PlanRequest{Table: fmt.Sprint("lake/", format, files)}); splits != files {
				b.Fatalf("%d splits of %d files", splits, files)
			}
			microsPerFile[files] = (cpuMicros(b, c.Router()) - before) / float64(files)
			b.ReportMetric(microsPerFile[files], fmt.Sprint(format, "-", files, "-cpu-µs/file"))
		}
		if status, body := c.Router().Route("/v1/plan", fmt.Appendf(nil, `{"table": "lake/%s%d"}`, format, large)); status != http.StatusOK {
			b.Fatalf("as JSON, status %d: %.300s", status, body)
		}
		peak := peakMiB(b, c.Router())
		if b.ReportMetric(peak, format+"-peak-MiB"); peak > 512 || microsPerFile[large] > 2*microsPerFile[small] {
			b.Errorf("%s: %.0f MiB, and µs for each file: %v", format, peak, microsPerFile)
		}
	}
	b.ReportMetric(peakMiB(b, c.Nodes[0]), "node-peak-MiB")
}

// procNumbers returns the sum of the numbers that a pattern captures in one of a member's files in /proc.
func procNumbers(b *testing.B, m *cluster.Member, file, pattern string) (sum float64) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", m.PID(), file))
	match := regexp.MustCompile(pattern).FindStringSubmatch(string(text))
	if match == nil {
		b.Fatalf("%s: %v: %s", file, err, text)
	}
	for _, digits := range match[1:] {
		n, _ := strconv.ParseFloat(digits, 64)
		sum += n
	}
	return sum
}

func peakMiB(b *testing.B, m *cluster.Member) float64 {
	return procNumbers(b, m, "status", `VmHWM:\s+(\d+) kB`) / 1024
}

func cpuMicros(b *testing.B, m *cluster.Member) float64 {
	const microsPerTick = 10_000
	return procNumbers(b, m, "stat", `\) (?:\S+ ){11}(\d+) (\d+)`) * microsPerTick
}
