//go:build bench

package bench

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
)

const smallPageBytes = 4 << 10

// A fullNode is a cachenode whose folder holds many files of a few small pages.
type fullNode struct {
	*cluster.Member
	b      *testing.B
	origin *madeOrigin
	data   dataSet
	pages  int64
	// filledBytes is what the origin had sent once the node was full.
	filledBytes int64
}

// newFullNode starts a node of some build, and fills it over HTTP.
func newFullNode(b *testing.B, of func(*cluster.Cluster) build, files int, pagesPerFile int64) *fullNode {
	o := newMadeOrigin(b, pagesPerFile*smallPageBytes, new(link))
	f := &fullNode{b: b, origin: o, data: o.dataSet(files), pages: int64(files) * pagesPerFile}
	// Among so many files nearly every read would otherwise begin with a stat, and measure that.
	f.Member = of(newCluster(b, o.uri(), "--revalidate-after", "never"))("a", "--page-size", fmt.Sprint(smallPageBytes))
	o.fillWith(b, server{address: f.HTTP}, f.data)
	check(b, f.Stop())
	f.filledBytes = o.sentBytes.Load()
	return f
}

func thisBuild(c *cluster.Cluster) build  { return c.AddNode }
func theRelease(c *cluster.Cluster) build { return c.AddReleasedNode }

func (f *fullNode) checkHits() {
	if f.origin.sentBytes.Load() != f.filledBytes {
		f.b.Error("some reads weren't hits")
	}
}

// restart is a turn. Its figures are the ms from the start of the process to the end of a first read
// and of the restore, and then the bytes of heap.
func (f *fullNode) restart() []float64 {
	f.Kill()
	key, began := f.data.keys[len(f.data.keys)/2], time.Now()
	f.Restart()
	check(f.b, newReader(f.HTTP).read(key, 0, f.origin.content(key)))
	firstRead := time.Since(began)
	awaitRestore(f.b, f.Member)
	restore := time.Since(began)
	if s := f.Status(); s.GetPages() != f.pages || s.GetFiles() != int64(len(f.data.keys)) {
		f.b.Fatalf("restored %d of %d pages, in %d files", s.GetPages(), f.pages, s.GetFiles())
	}
	return []float64{milliseconds(firstRead), milliseconds(restore), f.heapBytes()}
}

func (f *fullNode) heapBytes() float64 {
	memStats(f.b, f.Member, "&gc=1") // pools take two collections to empty
	return memStats(f.b, f.Member, "&gc=1")("HeapAlloc")[0]
}

// readEveryFile checks the last page of each, and leaves the node knowing every version.
func (f *fullNode) readEveryFile() {
	off := f.data.fileBytes - smallPageBytes
	readAll(f.b, f.HTTP, 16, len(f.data.keys), func(r *reader, i int) error {
		return r.read(f.data.keys[i], off, f.origin.content(f.data.keys[i])[off:])
	})
}

// readListed checks the pages that wrk will ask for, and leaves them in the kernel's memory.
func (f *fullNode) readListed() {
	readAll(f.b, f.HTTP, 16, listedReads, func(r *reader, i int) error {
		key, off := f.data.randomRead(i, smallPageBytes)
		return r.read(key, off, f.origin.content(key)[off:][:smallPageBytes])
	})
}

// BenchmarkRestart compares a restart after kill -9, and the heap, with the release's. The folders stay
// in the kernel's memory, as at a restart of the process but not of the machine.
func BenchmarkRestart(b *testing.B) {
	const pagesPerFile = 10
	files := int(4_000 / *shrink)
	// Each build has three nodes. The second has fewer pages than the first, and the third fewer files too.
	var nodes []*fullNode
	var turns []func() []float64
	for _, size := range []struct {
		files int
		pages int64
	}{{files, pagesPerFile}, {files, 1}, {files / 10, 1}} {
		for _, of := range []func(*cluster.Cluster) build{thisBuild, theRelease} {
			f := newFullNode(b, of, size.files, size.pages)
			nodes, turns = append(nodes, f), append(turns, f.restart)
		}
	}
	syscall.Sync()
	r := takeTurns(turns...)
	var perPage, perFile, perFileRead [2]series
	for i := range 2 {
		many, few, fewest := i, i+2, i+4
		pageBytes := (r[many][2].median() - r[few][2].median()) / float64(nodes[many].pages-nodes[few].pages)
		fileBytes := func(more, less float64) series { return series{(more-less)/float64(files-files/10) - pageBytes} }
		nodes[few].readEveryFile()
		nodes[fewest].readEveryFile()
		perPage[i], perFile[i] = series{pageBytes}, fileBytes(r[few][2].median(), r[fewest][2].median())
		perFileRead[i] = fileBytes(nodes[few].heapBytes(), nodes[fewest].heapBytes())
	}
	for _, f := range nodes {
		f.checkHits()
	}

	t := newTable(b, fmt.Sprintf("A node with %d pages in %d files, after kill -9", nodes[0].pages, files),
		"figure", "lakecache", "the release", "÷ the release", "target")
	row := func(name string, ours, released series, goal target) {
		t.row(name, ours, released, goal.ratio(ours, released), goal)
	}
	row("first read, ms", r[0][0], r[1][0], 1)
	row("all pages restored, ms", r[0][1], r[1][1], 1)
	row("heap for a page, bytes", perPage[0], perPage[1], 1)
	row("heap for a file, bytes", perFile[0], perFile[1], noTarget)
	row("heap for a file that has been read, bytes", perFileRead[0], perFileRead[1], noTarget)
}

// BenchmarkScale needs 6 GB of disk, and minutes to fill and delete it.
func BenchmarkScale(b *testing.B) {
	const pagesPerFile = 5
	files := int(100_000 / *shrink)
	nodes := []*fullNode{newFullNode(b, thisBuild, files, pagesPerFile), newFullNode(b, thisBuild, files/10, pagesPerFile)}
	syscall.Sync()
	starts := takeTurns(nodes[0].restart, nodes[1].restart)

	var hitTurns []func() []float64
	for _, f := range nodes {
		f.readEveryFile()
		hitTurns = append(hitTurns, randomReads(b, asServer(f.Member), f.data, smallPageBytes, nil))
	}
	nodes[0].readListed()
	nodes[1].readListed()
	profiled := []func(){profile(b, nodes[0].Member, 12), profile(b, nodes[1].Member, 12)}
	hits := takeTurns(hitTurns...)
	for _, wait := range profiled {
		wait()
	}

	t := newTable(b, "A full node after kill -9, and its CPU per 4 KiB hit over HTTP",
		"pages", "files", "first read, ms", "restored, ms", "heap, MB", "hit, µs", "÷ the smaller")
	for i, f := range nodes {
		t.row(f.pages, len(f.data.keys), starts[i][0], starts[i][1], figure(starts[i][2].median()/1e6), hits[i][0], ratio(hits[i][0], hits[1][0]))
		f.checkHits()
	}
}
