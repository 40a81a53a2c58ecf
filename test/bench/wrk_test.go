//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// wrkScript sends the requests of a file in a loop, and prints the totals.
const wrkScript = `
local requests, at = {}, 0
function init(args)
  for r in io.open(args[1], "rb"):read("*a"):gmatch(".-\r\n\r\n") do requests[#requests + 1] = r end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(s, latency)
  local e = s.errors
  print(string.format("totals %d %.0f %d %d", s.requests, s.bytes, e.connect + e.read + e.write + e.status + e.timeout, latency:percentile(99)))
end
`

// listedReads is how many requests wrk goes round.
const listedReads = 50_000

// randomRead returns the ith of them.
func (d dataSet) randomRead(i int, readBytes int64) (key string, off int64) {
	random := rand.New(rand.NewPCG(1, uint64(i)))
	return d.keys[random.IntN(len(d.keys))], random.Int64N(d.fileBytes/readBytes) * readBytes
}

// randomTurns returns a turn of [randomReads] for each server.
func randomTurns(b *testing.B, servers []server, d dataSet, readBytes int64) (turns []func() []float64) {
	for _, s := range servers {
		turns = append(turns, randomReads(b, s, d, readBytes, nil))
	}
	return turns
}

// randomReads returns a turn of random aligned range reads by wrk, on core 1 with 16 connections.
// Its figures are the server's CPU time per read and the 99th percentile of latency, both in µs.
// Prepare, which may be nil, can change each request.
func randomReads(b *testing.B, s server, d dataSet, readBytes int64, prepare func(*http.Request)) func() []float64 {
	var requests bytes.Buffer
	for i := range listedReads {
		key, off := d.randomRead(i, readBytes)
		r, err := http.NewRequest(http.MethodGet, "http://"+s.address+"/lake/"+key, nil)
		check(b, err)
		r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", off, off+readBytes-1))
		if prepare != nil {
			prepare(r)
		}
		check(b, r.Write(&requests))
	}
	dir := b.TempDir()
	script, list := filepath.Join(dir, "reads.lua"), filepath.Join(dir, "requests")
	check(b, os.WriteFile(script, []byte(wrkScript), 0o644))
	check(b, os.WriteFile(list, requests.Bytes(), 0o644))

	return func() []float64 {
		before := cpuTime(b, s.pids...)
		out, err := exec.Command("taskset", "--cpu-list", "1", "wrk", "-t1", "-c16", fmt.Sprintf("-d%.0fs", roundTime.Seconds()),
			"-s", script, "http://"+s.address, "--", list).CombinedOutput()
		cpu := cpuTime(b, s.pids...) - before
		var reads, received, failures, p99 int64
		_, totals, _ := strings.Cut(string(out), "totals ")
		if _, scanErr := fmt.Sscan(totals, &reads, &received, &failures, &p99); err != nil || scanErr != nil || failures > 0 ||
			received < reads*readBytes || received > (reads+16)*(readBytes+1024) {
			b.Fatalf("wrk didn't get its ranges: %v\n%s", err, out)
		}
		return []float64{float64(cpu.Microseconds()) / float64(reads), float64(p99)}
	}
}
