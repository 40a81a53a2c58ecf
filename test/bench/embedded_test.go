//go:build bench

package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/test/cluster"
)

// An alluxio is a JVM that runs testdata/AlluxioPeer.java.
type alluxio struct {
	b        *testing.B
	dir      string
	pid      int
	commands io.Writer
	answers  *bufio.Reader
}

// startAlluxio starts a cache whose files all have the given content.
func startAlluxio(b *testing.B, content []byte) alluxio {
	dir := b.TempDir()
	check(b, os.WriteFile(filepath.Join(dir, "content"), content, 0o644))
	var jars []string
	for _, jar := range []string{"hive/alluxio-shaded-client-2.9.3.jar", "hive/slf4j-api-2.0.9.jar", "phoenix5/reload4j-1.2.25.jar"} {
		jars = append(jars, cluster.Tool(b, "trino", "opt/trino-server/plugin/"+jar))
	}
	cmd := exec.Command("java", "-Xms1g", "-Xmx1g", "-cp", strings.Join(jars, ":"), "testdata/AlluxioPeer.java", dir)
	var log strings.Builder
	cmd.Stderr = &log
	commands, err := cmd.StdinPipe()
	check(b, err)
	answers, err := cmd.StdoutPipe()
	check(b, err)
	check(b, cmd.Start())
	b.Cleanup(func() {
		commands.Close() // which ends it
		if err := cmd.Wait(); err != nil {
			b.Errorf("Alluxio: %v\n%s", err, &log)
		}
	})
	return alluxio{b, dir, cmd.Process.Pid, commands, bufio.NewReader(answers)}
}

// do runs a command, and returns the time that each of its operations took.
func (a alluxio) do(command ...any) time.Duration {
	fmt.Fprintln(a.commands, command...)
	var took time.Duration
	_, err := fmt.Fscanln(a.answers, &took)
	check(a.b, err)
	return took
}

// fillFile reads a whole file through an embedded node, to nowhere.
func fillFile(b *testing.B, n *node.Node, key string) error {
	f, err := n.Open(b.Context(), lake.Request{Path: lake.Path("lake/" + key)})
	if err == nil {
		_, err = f.Copy(b.Context(), nowhere{io.Discard}, 0, f.Info().Length)
	}
	return err
}

type nowhere struct{ io.Writer }

func (nowhere) WriteFile(_ *os.File, _, n int64) (int64, error) { return n, nil }

// embeddedReads returns a turn of random aligned reads, each with its own Open. Its figures are µs and
// allocations per read. As in AlluxioPeer.java, one read of each batch is compared with the content.
func embeddedReads(b *testing.B, n *node.Node, key string, content []byte, readBytes int64) func() []float64 {
	const batch = 256
	request := lake.Request{Path: lake.Path("lake/" + key), QueryID: "query", Client: "client"}
	buffer, random := make([]byte, readBytes), rand.New(rand.NewPCG(1, 1))
	return func() []float64 {
		var before, after runtime.MemStats
		var took time.Duration
		var reads float64
		runtime.ReadMemStats(&before)
		for ctx := b.Context(); took < *roundTime; reads += batch {
			off, began := int64(0), time.Now()
			for range batch {
				off = random.Int64N(int64(len(content))/readBytes) * readBytes
				f, err := n.Open(ctx, request)
				if err == nil {
					_, err = f.ReadAt(ctx, buffer, off)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
			took += time.Since(began)
			if !bytes.Equal(buffer, content[off:off+readBytes]) {
				b.Fatalf("wrong bytes at %d", off)
			}
		}
		runtime.ReadMemStats(&after)
		return []float64{took.Seconds() * 1e6 / reads, float64(after.Mallocs-before.Mallocs) / reads}
	}
}

func BenchmarkEmbeddedRead(b *testing.B) {
	o, key := newMadeOrigin(b, shrunk(256<<20), new(link)), madeKey(0)
	dir := b.TempDir()
	n, _ := embed(b, o, dir, 1<<20)
	peer := startAlluxio(b, o.content(key))
	check(b, fillFile(b, n, key))
	peer.do("fill", "warm")
	lockInMemory(b, dir)
	lockInMemory(b, peer.dir)

	t := newTable(b, fmt.Sprintf("Embedded warm reads of %v by one thread: µs per read", lake.Size(o.fileBytes)),
		"read", "lakecache", "Alluxio", "times as fast", "lakecache's allocations")
	for _, size := range readSizes() {
		ours := embeddedReads(b, n, key, o.content(key), size)
		theirs := func() []float64 {
			return []float64{peer.do("read", "warm", size, roundTime.Nanoseconds()).Seconds() * 1e6}
		}
		ours()
		theirs() // for the JIT compiler
		r := takeTurns(ours, theirs)
		t.row(lake.Size(size), r[0][0], r[1][0], ratio(r[1][0], r[0][0]), fmt.Sprintf("%.2f", r[0][1].median()))
	}
	if o.sentBytes.Load() != o.fileBytes {
		b.Error("some reads weren't hits")
	}
}

func BenchmarkEmbeddedFill(b *testing.B) {
	o := newMadeOrigin(b, shrunk(256<<20), new(link))
	n, _ := embed(b, o, b.TempDir(), 1<<20)
	peer := startAlluxio(b, o.content(madeKey(0)))
	var ourFiles, theirFiles int
	turn := func(pid int, fill func()) func() []float64 {
		return func() []float64 {
			syscall.Sync()
			cpu, began := cpuTime(b, pid), time.Now()
			fill()
			took := time.Since(began)
			return []float64{megabytesPerSecond(o.fileBytes, took), float64((cpuTime(b, pid) - cpu).Microseconds()) / float64(o.fileBytes>>20)}
		}
	}
	ours := turn(os.Getpid(), func() {
		ourFiles++
		check(b, fillFile(b, n, madeKey(ourFiles)))
		// Status waits for the pages to be written, as Alluxio's put does.
		if pages, want := n.Status().Pages, int64(ourFiles)*o.fileBytes>>20; pages != want {
			b.Fatalf("%d of %d pages were kept", pages, want)
		}
	})
	theirs := turn(peer.pid, func() { theirFiles++; peer.do("fill", theirFiles) })
	for range 4 { // for the JIT compiler
		ours()
		theirs()
	}
	r := takeTurns(ours, theirs)

	embeddedReads(b, n, madeKey(ourFiles), o.content(madeKey(ourFiles)), 64<<10)()
	peer.do("read", theirFiles, 64<<10, roundTime.Nanoseconds())
	if o.sentBytes.Load() != int64(ourFiles)*o.fileBytes {
		b.Error("some pages were fetched twice")
	}
	t := newTable(b, fmt.Sprintf("One caller fills an embedded cache with %v from memory: MB/s, and CPU per page in µs", lake.Size(o.fileBytes)),
		"lakecache", "Alluxio", "times as fast", "lakecache CPU", "Alluxio CPU")
	t.row(r[0][0], r[1][0], ratio(r[0][0], r[1][0]), r[0][1], r[1][1])
}
