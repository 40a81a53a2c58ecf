package main

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/workload"
)

// The reference string of the textbooks: with three frames, LRU faults 12 times and the optimum 9,
// or 8 if it may decline to store a page.
func TestTraceByPath(t *testing.T) {
	var data []byte
	for _, key := range []uint32{7, 0, 1, 2, 0, 3, 0, 4, 2, 3, 0, 3, 2, 1, 2, 0, 1, 7, 0, 1, 9, 9} {
		data = binary.BigEndian.AppendUint32(data, key)
	}
	path := filepath.Join(t.TempDir(), "keys")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(options{Trace: path, Limit: 20, Capacity: 3 * pageBytes}, &out); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(out.String(), "| LRU | 40.0% |") || !strings.Contains(out.String(), "| Belady | 60.0% |") {
		t.Errorf("got\n%s", &out)
	}
}

func TestTracesOfDecimalKeys(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.txt.gz")
	write := func(text string) {
		var data bytes.Buffer
		w := gzip.NewWriter(&data)
		fmt.Fprint(w, text)
		if err := errors.Join(w.Close(), os.WriteFile(path, data.Bytes(), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	write("\ufeff7\r\n0\n\n" + strings.ReplaceAll("1 2 0 3 0 4 2 3 0 3 2 1 2 0 1 7 0 1", " ", "\n"))
	var out strings.Builder
	o := options{Traces: []string{path + "@3,6"}, Capacity: pageBytes}
	if err := run(o, &out); err != nil || !strings.Contains(out.String(), "| 3 | 60.0% |") || !strings.Contains(out.String(), "| 6 | 30.0% | 30.0% | 30.0% |") {
		t.Errorf("got %v and\n%s", err, &out)
	}
	write("1\nx\n")
	if err := run(o, &out); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("a bad key gave %v", err)
	}
}

// script turns passes over whole files, in reads of 64 KiB, into a trace.
func script(passes ...workload.Read) *trace {
	return splitReads(func(yield func(workload.Read) bool) {
		now := time.Unix(1e9, 0)
		for _, r := range passes {
			for r.Length = 64 << 10; r.Offset < r.FileBytes; r.Offset += r.Length {
				now = now.Add(100 * time.Microsecond)
				if r.At = now; !yield(r) {
					return
				}
			}
		}
	})
}

// kept returns the share of last's pages that are held once the passes before it are done.
func kept(capacityBytes int64, newCache evictor, policyText string, last workload.Read, before ...workload.Read) float64 {
	s := setup{capacityBytes: capacityBytes, policy: mustParse(policyText)}
	fetched := replay(script(append(before, last)...), newCache, s).originBytes - replay(script(before...), newCache, s).originBytes
	return 1 - float64(fetched)/float64(last.FileBytes)
}

func TestIdleTableOutlastsAScan(t *testing.T) {
	const capacity = 300 * pageBytes
	hot := workload.Read{Path: "lake/s/hot/f", FileBytes: capacity * 3 / 10}
	scan := workload.Read{Path: "lake/s/scan/f", FileBytes: capacity * 10}
	for _, text := range []string{"default: admit", "default: auto"} {
		share := kept(capacity, newNodeCache, text, hot, hot, hot, hot, scan)
		if t.Logf("%s: %.1f%% stays", text, 100*share); share < 0.95 {
			t.Error("want at least 95%")
		}
	}
	if share := kept(capacity, newLRU, "default: admit", hot, hot, hot, hot, scan); share != 0 {
		t.Errorf("the scan is too weak a test: LRU keeps %.2f", share)
	}
}

func TestQuotaSparesANeighbour(t *testing.T) {
	const capacity = 100 * pageBytes
	quiet := workload.Read{Path: "lake/s/quiet/f", FileBytes: capacity / 2}
	passes := []workload.Read{quiet}
	for i := range 5 {
		greedy := workload.Read{Path: lake.Path(fmt.Sprintf("lake/s/greedy/n=%d/f", i)), FileBytes: capacity / 2}
		passes = append(passes, greedy, greedy, greedy)
	}
	with := kept(capacity, newNodeCache, "rules: [{scope: lake/s/greedy, quota: 50MiB}]", quiet, passes...)
	without := kept(capacity, newNodeCache, "default: admit", quiet, passes...)
	if with != 1 || without > 0.5 {
		t.Errorf("the neighbour keeps %.2f with the quota, and %.2f without", with, without)
	}
}
