//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
)

// deviceReaders is how many reads are under way at once.
const deviceReaders = 16

// forget takes files out of the kernel's memory.
func forget(b *testing.B, names []string) {
	syscall.Sync()
	for _, name := range names {
		f, err := os.Open(name)
		check(b, err)
		check(b, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
		f.Close()
	}
}

// deviceBytes returns how much processes and all that they have started have had read from devices.
func deviceBytes(b *testing.B, pids []int) (total int64) {
	for _, pid := range family(b, pids...) {
		counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
		check(b, err)
		_, rest, _ := strings.Cut(string(counters), "\nread_bytes:")
		var n int64
		_, err = fmt.Sscan(rest, &n)
		check(b, err)
		total += n
	}
	return total
}

// fioReads returns a turn in which fio reads the first MiB of each file once. Its figures are those of
// [deviceSet.measure].
func fioReads(b *testing.B, names []string, flags ...string) func() []float64 {
	dir := b.TempDir()
	for i, j := range rand.New(rand.NewPCG(1, 1)).Perm(len(names)) {
		check(b, os.Link(names[j], filepath.Join(dir, fmt.Sprintf("%d.%d", i%deviceReaders, i/deviceReaders))))
	}
	return func() []float64 {
		forget(b, names)
		cmd := exec.Command("fio", append([]string{
			"--readonly", "--output-format=json", "--name=pages", "--directory=" + dir, "--filename_format=$jobnum.$filenum",
			"--thread", "--group_reporting", fmt.Sprint("--numjobs=", deviceReaders), fmt.Sprint("--nrfiles=", len(names)/deviceReaders),
			"--rw=read", "--ioengine=psync", "--bs=1M", "--filesize=1M", "--file_service_type=sequential", "--openfiles=1", "--invalidate=0",
		}, flags...)...)
		out, err := cmd.CombinedOutput()
		var report struct {
			Jobs []struct {
				// The threads' ms together, and the percentages of those that they ran.
				ThreadTime float64 `json:"job_runtime"`
				User       float64 `json:"usr_cpu"`
				System     float64 `json:"sys_cpu"`
				Read       struct {
					Bytes   int64 `json:"io_bytes"`
					Runtime int64
				}
			}
		}
		if err != nil || json.Unmarshal(out, &report) != nil || report.Jobs[0].Read.Bytes != int64(len(names))<<20 {
			b.Fatalf("fio didn't read the pages: %v\n%.2000s", err, out)
		}
		job, usage := report.Jobs[0], cmd.ProcessState.SysUsage().(*syscall.Rusage)
		cpuMicroseconds := job.ThreadTime * 1000 * (job.User + job.System) / 100
		return []float64{float64(job.Read.Runtime), cpuMicroseconds / float64(len(names)), float64(usage.Inblock * 512)}
	}
}

// A deviceSet is files whose pages are read once each, in a random order.
type deviceSet struct {
	b      *testing.B
	origin *madeOrigin
	order  []int
}

const deviceFiles = 2 * deviceReaders

// page returns the file, the offset and the bytes of the ith page to read.
func (s *deviceSet) page(i int) (key string, off int64, want []byte) {
	key, off = madeKey(s.order[i]%deviceFiles), int64(s.order[i]/deviceFiles)<<20
	return key, off, s.origin.content(key)[off:][:1<<20]
}

// measure gives the ms of reading every page, a server's µs of CPU a page, and its bytes from the device.
func (s *deviceSet) measure(of server, readPages func()) []float64 {
	forget(s.b, slices.Collect(maps.Keys(largeFiles(s.b, of.dirs...))))
	before, cpu, began := deviceBytes(s.b, of.pids), cpuTime(s.b, of.pids...), time.Now()
	readPages()
	return []float64{
		milliseconds(time.Since(began)), float64((cpuTime(s.b, of.pids...) - cpu).Microseconds()) / float64(len(s.order)),
		float64(deviceBytes(s.b, of.pids) - before),
	}
}

func (s *deviceSet) overHTTP(from server) []float64 {
	return s.measure(from, func() {
		readAll(s.b, from.address, deviceReaders, len(s.order), func(r *reader, i int) error { return r.read(s.page(i)) })
	})
}

// filledCluster returns nodes that hold the files, and aren't running.
func (s *deviceSet) filledCluster(ids ...string) *cluster.Cluster {
	c := newFullCluster(s.b, s.origin)
	for _, id := range ids {
		c.AddNode(id)
	}
	c.Settle()
	s.origin.fillWith(s.b, asServer(c.Nodes...), s.origin.dataSet(deviceFiles))
	killAll(c)
	return c
}

// killAll leaves no node the time to hand its pages to another.
func killAll(c *cluster.Cluster) {
	for _, m := range c.Nodes {
		m.Kill()
	}
}

// clusterTurn starts the nodes for each turn, so that no page is open, and each has its checksums checked.
func (s *deviceSet) clusterTurn(c *cluster.Cluster) func() []float64 {
	return func() []float64 {
		for _, m := range c.Nodes {
			m.Restart()
			awaitRestore(s.b, m)
		}
		c.Settle()
		defer killAll(c)
		defer profile(s.b, c.Nodes[0], 2)()
		return s.overHTTP(asServer(c.Nodes...))
	}
}

func (s *deviceSet) embedded(dir string) []float64 {
	n, stop := embed(s.b, s.origin, dir, 1<<20)
	defer stop()
	cluster.Eventually(s.b, "the node has restored its pages", func() bool { return !n.Status().Restoring })
	return s.measure(server{dirs: []string{dir}, pids: []int{os.Getpid()}}, func() {
		var readers errgroup.Group
		for first := range deviceReaders {
			readers.Go(func() error {
				buffer := make([]byte, 1<<20)
				for i := first; i < len(s.order); i += deviceReaders {
					key, off, want := s.page(i)
					f, err := n.Open(s.b.Context(), lake.Request{Path: lake.Path("lake/" + key)})
					if err == nil {
						_, err = f.ReadAt(s.b.Context(), buffer, off)
					}
					if err != nil || i%16 == 0 && !bytes.Equal(buffer, want) {
						return errors.Join(fmt.Errorf("%s at %d: wrong bytes", key, off), err)
					}
				}
				return nil
			})
		}
		check(s.b, readers.Wait())
	})
}

// BenchmarkDeviceHit measures hits whose pages are neither open nor in memory.
func BenchmarkDeviceHit(b *testing.B) {
	o := newMadeOrigin(b, shrunk(64<<20), new(link))
	total := deviceFiles * o.fileBytes
	s := &deviceSet{b: b, origin: o, order: rand.New(rand.NewPCG(1, 1)).Perm(int(total >> 20))}
	one, three := s.filledCluster("a"), s.filledCluster("a", "b", "c")
	pages := slices.Sorted(maps.Keys(largeFiles(b, filepath.Join(one.Nodes[0].Dir, "pages"))))
	if len(pages) != len(s.order) {
		b.Fatalf("found %d of %d pages", len(pages), len(s.order))
	}
	nginx := startNginx(b, o.address, nginxOptions{descriptors: fewDescriptors})
	o.fillWith(b, nginx, o.dataSet(deviceFiles))
	fetched := o.sentBytes.Load()

	r := takeTurns(func() []float64 { return s.overHTTP(nginx) }, s.clusterTurn(one), s.clusterTurn(three),
		func() []float64 { return s.embedded(one.Nodes[0].Dir) }, fioReads(b, pages), fioReads(b, pages, "--direct=1"))
	if o.sentBytes.Load() != fetched {
		b.Error("some reads weren't hits")
	}
	title := fmt.Sprintf("%d readers take each page of %v once from the device", deviceReaders, lake.Size(total))
	goals := newTable(b, title+goalsTitle, "figure", "target", "one node", "three nodes")
	for i, g := range []goal{{figure: "time ÷ nginx", target: 1.1}, {figure: "CPU ÷ nginx", target: 1.9}} {
		goals.row(g.figure, g.target, g.target.ratio(r[1][i], r[0][i]), g.target.ratio(r[2][i], r[0][i]))
	}
	t := newTable(b, title, "way", "ms", "MB/s", "CPU per page, µs")
	for i, name := range []string{"nginx", "one node", "three nodes", "an embedded node", "fio", "fio with O_DIRECT"} {
		t.row(name, r[i][0], figure(float64(total)/1e3/r[i][0].median()), r[i][1])
		if r[i][2].median() < 0.98*float64(total) {
			b.Errorf("%s: only %v of %d bytes came from the device; is TMPDIR on a disk?", name, r[i][2], total)
		}
	}
}
