//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// A read is a range of a file, with the bytes that it must give.
type read struct {
	file string
	off  int64
	want []byte
}

// inOrder returns a turn in which one client makes reads in a folder, one after another.
func inOrder(b *testing.B, w way, folder string, reads []read) func() time.Duration {
	return func() time.Duration {
		r, began := newReader(w.address), time.Now()
		defer r.client.CloseIdleConnections()
		for _, each := range reads {
			check(b, r.read(folder+each.file, each.off, each.want))
		}
		return time.Since(began)
	}
}

// narrowReads takes 40 to 140 KB from somewhere in every 4 MiB, as a reader of one column does.
func narrowReads(t blobs) (reads []read) {
	const stride = 4 << 20
	random := rand.New(rand.NewPCG(1, 1))
	for i := range t.files {
		content := t.content(i)
		for start := int64(0); start < int64(len(content)); start += stride {
			n := 40_000 + random.Int64N(100_000)
			off := start + random.Int64N(stride-n)
			reads = append(reads, read{t.file(i), off, content[off : off+n]})
		}
	}
	return reads
}

// footerFirst takes each file's last 8 bytes, the 4 KB before them, and then two parts of the rest.
func footerFirst(t blobs) (reads []read) {
	for i := range t.files {
		content := t.content(i)
		n := int64(len(content))
		for _, span := range [][2]int64{{n - 8, n}, {n - 4008, n - 8}, {4, n / 4}, {n / 2, 3 * n / 4}} {
			reads = append(reads, read{t.file(i), span[0], content[span[0]:span[1]]})
		}
	}
	return reads
}

func wholeFile(t blobs) []read { return []read{{t.file(0), 0, t.content(0)}} }

// BenchmarkColdRead has a plain HTTP client read new files from MinIO.
func BenchmarkColdRead(b *testing.B) {
	l := newLake(b, distantLink())
	ways := append([]way{noCache(l.address)}, ourWays(b, lakeURI(l.address))...)
	r := newReport(b, fmt.Sprintf("One client reads new files, with MinIO %v", l.link))
	measure := func(b *testing.B, t blobs, reads []read) []cost {
		costs := l.compare(b, ways, func(w way) func() time.Duration { return inOrder(b, w, l.newCopy(b, t)+"/", reads) })
		checkCold(b, costs)
		return costs
	}
	b.Run("narrow", func(b *testing.B) {
		t := blobs{4, 48 << 20, 48 << 20}
		c := measure(b, t, narrowReads(t))
		r.add(b, c, timeBeside(c[0], 1.05), bytesBeside(c[0], noTarget), requestsBeside(c[0], 1), diskBeside(c[0], 1.5))
	})
	b.Run("small-files", func(b *testing.B) {
		t := blobs{10, 20_000, 1<<20 - 1}
		c := measure(b, t, footerFirst(t))
		r.add(b, c, timeBeside(c[0], noTarget), requestsPerFile(t.files, 1))
	})
	b.Run("whole", func(b *testing.B) {
		t := blobs{1, shrunk(128 << 20), shrunk(128 << 20)}
		c := measure(b, t, wholeFile(t))
		r.add(b, c, timeBeside(c[0], 2), requestsBeside(c[0], 1))
	})
}

// BenchmarkColdScan has the same client scan a new file at an origin that is several times as fast as MinIO.
func BenchmarkColdScan(b *testing.B) {
	fileBytes := shrunk(128 << 20)
	o := newMadeOrigin(b, fileBytes, distantLink())
	ways := append([]way{noCache(o.address)}, ourWays(b, o.uri())...)
	r := newReport(b, fmt.Sprintf("One client scans a new file of %v, with a fast origin %v", lake.Size(fileBytes), o.link))
	files := 0
	for _, scan := range []struct {
		name                    string
		scanBytes, requestBytes int64
		time                    target
	}{
		{"one-request", fileBytes, fileBytes, 2},
		{"by-8MiB", fileBytes, 8 << 20, noTarget},
		{"a-quarter-by-1MiB", fileBytes / 4, 1 << 20, noTarget},
	} {
		b.Run(scan.name, func(b *testing.B) {
			defer profile(b, ways[1].nodes.Nodes[0], 5)()
			c := o.compare(b, ways, func(w way) func() time.Duration {
				files++
				var reads []read
				for key, off := madeKey(files), int64(0); off < scan.scanBytes; off += scan.requestBytes {
					reads = append(reads, read{key, off, o.content(key)[off:min(off+scan.requestBytes, fileBytes)]})
				}
				return inOrder(b, w, "", reads)
			})
			checkCold(b, c)
			r.add(b, c, timeBeside(c[0], scan.time), bytesBeside(c[0], noTarget), requestsBeside(c[0], 1))
		})
	}
}
