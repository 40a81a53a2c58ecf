//go:build bench

// Package bench measures lakecache beside its peers. Each benchmark prints Markdown tables, and is
// run once: go test -tags bench -run '^$' -bench . -benchtime 1x ./test/bench
package bench

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/sandbox"
)

var (
	rounds    = flag.Int("rounds", 5, "how many turns each contender gets")
	roundTime = flag.Duration("round-time", time.Second, "how long a turn lasts, where it isn't a fixed amount of work")
	shrink    = flag.Int64("shrink", 1, "divide the sizes of the data by this, from 1 to 64")
)

// TestMain moves to a network that has only loopback, since Presto listens on all addresses.
func TestMain(m *testing.M) {
	sandbox.Enter()
	os.Exit(m.Run())
}

// shrunk applies -shrink to a size, and gives whole MiB.
func shrunk(bytes int64) int64 { return max(bytes>>20 / *shrink, 1) << 20 }

// readSizes are the sizes at which hits are compared.
func readSizes() []int64 { return []int64{4 << 10, 64 << 10, 1 << 20} }

// megabytesPerSecond gives a rate in MB/s.
func megabytesPerSecond(bytes int64, took time.Duration) float64 {
	return float64(bytes) / 1e6 / took.Seconds()
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// A series holds one figure from each round.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// String gives the median, and the least and the most in brackets.
func (s series) String() string {
	if figure(slices.Min(s)) == figure(slices.Max(s)) {
		return figure(s[0])
	}
	return fmt.Sprintf("%s (%s–%s)", figure(s.median()), figure(slices.Min(s)), figure(slices.Max(s)))
}

// figure rounds to three digits, or to a whole number.
func figure(x float64) string {
	if math.Abs(x) >= 100 {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

// ratio compares two medians.
func ratio(a, b series) string { return noTarget.ratio(a, b) }

// takeTurns runs the contenders one after another, round after round, so that a change in the
// machine's mood falls on all alike. A turn gives some figures; the result has a series for each,
// by contender.
func takeTurns(contenders ...func() []float64) [][]series {
	results := make([][]series, len(contenders))
	for range *rounds {
		for i, turn := range contenders {
			figures := turn()
			if results[i] == nil {
				results[i] = make([]series, len(figures))
			}
			for j, x := range figures {
				results[i][j] = append(results[i][j], x)
			}
		}
	}
	return results
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// family returns processes and all that they have started.
func family(b *testing.B, pids ...int) (all []int) {
	for _, pid := range pids {
		all = append(all, pid)
		children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", pid, pid))
		check(b, err)
		for child := range strings.FieldsSeq(string(children)) {
			pid, err := strconv.Atoi(child)
			check(b, err)
			all = append(all, family(b, pid)...)
		}
	}
	return all
}

// cpuTime returns the user and system time of processes and all that they have started.
func cpuTime(b *testing.B, pids ...int) (total time.Duration) {
	for _, pid := range family(b, pids...) {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		check(b, err)
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		for _, field := range fields[11:13] {
			ticks, err := strconv.Atoi(field)
			check(b, err)
			total += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return total
}

// lockInMemory keeps the files under some folders in the kernel's memory until the benchmark ends. Some
// virtual machines drop pages that have been idle for a minute, as a contender's are between its turns.
func lockInMemory(b *testing.B, dirs ...string) {
	syscall.Sync() // so that no turn competes with write-back
	for name, size := range largeFiles(b, dirs...) {
		f, err := os.Open(name)
		check(b, err)
		mapped, err := syscall.Mmap(int(f.Fd()), 0, int(size), syscall.PROT_READ, syscall.MAP_SHARED)
		f.Close()
		check(b, err)
		b.Cleanup(func() { check(b, syscall.Munmap(mapped)) })
		check(b, syscall.Mlock(mapped))
	}
}

// largeFiles returns the sizes of the files under some folders that can hold a page of 1 MiB, by name.
func largeFiles(b *testing.B, dirs ...string) map[string]int64 {
	sizes := map[string]int64{}
	walk(b, dirs, func(name string, info os.FileInfo) {
		if info.Mode().IsRegular() && info.Size() >= 1<<20 {
			sizes[name] = info.Size()
		}
	})
	return sizes
}

// walk visits the files and folders under some folders, but for those that go meanwhile.
func walk(b *testing.B, dirs []string, visit func(name string, info os.FileInfo)) {
	for _, dir := range dirs {
		check(b, filepath.Walk(dir, func(name string, info os.FileInfo, err error) error {
			if err == nil {
				visit(name, info)
			} else if name == dir || !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		}))
	}
}

// pin keeps a running process, and what it starts later, on one core.
func pin(b *testing.B, pid, core int) {
	if out, err := exec.Command("taskset", "--all-tasks", "--pid", "--cpu-list", strconv.Itoa(core), strconv.Itoa(pid)).CombinedOutput(); err != nil {
		b.Fatalf("taskset: %v: %s", err, out)
	}
}

// serve runs a peer's server until the benchmark ends, and waits for its port.
func serve(b *testing.B, address string, args ...string) (pid int) {
	cmd := exec.Command("env", args...) // which looks in the PATH below
	cmd.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+":/usr/sbin")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	var log strings.Builder
	cmd.Stdout, cmd.Stderr = &log, &log
	check(b, cmd.Start())
	stop := func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have failed already
		_ = cmd.Wait()
	}
	b.Cleanup(stop)
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			conn.Close()
			return cmd.Process.Pid
		}
		if time.Now().After(deadline) {
			stop()
			b.Fatalf("%s didn't start (run test/install.sh bench): %s", args[0], &log)
		}
	}
}

func freeAddress(b *testing.B) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(b, err)
	defer l.Close()
	return l.Addr().String()
}

// A dataSet is files of random bytes in one table.
type dataSet struct {
	root      string
	keys      []string
	fileBytes int64
}

func (d dataSet) size() lake.Size { return lake.Size(int64(len(d.keys)) * d.fileBytes) }

func newDataSet(b *testing.B, files int, fileBytes int64) dataSet {
	d := dataSet{root: b.TempDir(), fileBytes: fileBytes}
	check(b, os.MkdirAll(filepath.Join(d.root, "sales.db/orders/day=1"), 0o755))
	data, random := make([]byte, fileBytes), rand.NewChaCha8([32]byte{})
	for i := range files {
		_, _ = random.Read(data)
		d.keys = append(d.keys, fmt.Sprintf("sales.db/orders/day=1/part-%d", i))
		check(b, os.WriteFile(filepath.Join(d.root, d.keys[i]), data, 0o644))
	}
	time.Sleep(1100 * time.Millisecond) // a local file isn't cached in its first second
	return d
}
