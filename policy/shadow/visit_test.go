package shadow

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lakecache/lakecache/lake"
)

const chunk = 16 << 10

// readRange reads the bytes [off, off+n) of one page that is held by the chunk.
func readRange(c *Cache, scope lake.Scope, page, pageBytes, off, n int64) {
	c.Observe(Access{Scope: scope, Page: page, PageBytes: pageBytes, Offset: off, ReadBytes: n, ChunkBytes: chunk, Now: noon})
}

func TestOnlyChunksThatWereReadTakeRoomAndHit(t *testing.T) {
	for _, pageBytes := range []int64{100, chunk, 5*chunk + 7, mib, 16*mib - 1} {
		r, c := rand.New(rand.NewPCG(1, uint64(pageBytes))), New(1<<30, 16*mib)
		held := map[[2]int64]bool{}
		var readBytes, hitBytes, heldBytes int64
		for range 2000 {
			page, off := r.Int64N(200), r.Int64N(pageBytes)
			end := min(off+1+r.Int64N(200<<10), pageBytes)
			readRange(c, "l/s/t", page, pageBytes, off, end-off)
			readBytes += end - off
			for at := off &^ (chunk - 1); at < end; at += chunk {
				if key := [2]int64{page, at}; held[key] {
					hitBytes += min(end, at+chunk) - max(off, at)
				} else {
					held[key] = true
					heldBytes += min(chunk, pageBytes-at)
				}
			}
		}
		table := c.Report(noon).Tables[0]
		got := [...]int64{table.ReadBytes, table.hitBytes(curveSizes), table.WorkingSetBytes, table.Tiers[0].WrittenBytes[lifetimes-1]}
		if want := [...]int64{readBytes, hitBytes, heldBytes, heldBytes}; got != want {
			t.Errorf("pages of %d: read, hit, held and written are %v, want %v", pageBytes, got, want)
		}
	}
}

func TestWithoutAChunkSizeAPageIsHeldWhole(t *testing.T) {
	c := New(1<<30, mib)
	for range 16 {
		c.Observe(Access{Scope: "l/s/t", PageBytes: mib, ReadBytes: mib / 16, Now: noon})
	}
	table := c.Report(noon).Tables[0]
	if table.WorkingSetBytes != mib || table.HitRate(mib) != 15.0/16 || table.Tiers[0].PassBytes != mib*15/16 {
		t.Errorf("got %+v", table)
	}
}

// Each loop reads some of every page in pieces. A cache of half the loop's size keeps half of the
// pages. It has lost the others by the time that they come round, and with them the later pieces too.
func TestALoopHitsAsFarAsItFits(t *testing.T) {
	for _, test := range []struct {
		name                       string
		pages, pieceBytes, readers int64
		small, large               float64 // the hit rates with little room, and with enough
	}{
		{"short", 64, 64 << 10, 1, 0, 0.75},
		{"long", 2048, 64 << 10, 1, 0, 0.75},
		{"sampled", 40_000, 64 << 10, 1, 0, 0.75},
		{"in parts of a chunk", 64, chunk / 4, 1, 0.75, 1 - 1.0/16},
		{"two readers in step", 2048, 64 << 10, 2, 0.5, 1 - 1.0/8},
	} {
		const columnBytes = mib / 4
		c := New(1<<30, mib)
		for range 4 {
			for page := range test.pages {
				for off := int64(0); off < columnBytes; off += test.pieceBytes {
					for range test.readers {
						readRange(c, "l/s/t", page, mib, mib/2+off, test.pieceBytes)
					}
				}
			}
		}
		table, loopBytes := c.Report(noon).Tables[0], test.pages*columnBytes
		small, large := table.HitRate(loopBytes/2), table.HitRate(loopBytes*3/2)
		if size := float64(table.WorkingSetBytes) / float64(loopBytes); max(math.Abs(small-(test.small+test.large)/2), math.Abs(large-test.large), math.Abs(size-1)) > 0.02 {
			t.Errorf("%s: %.3f hits where it doesn't fit and %.3f where it does, with %.3f of its size", test.name, small, large, size)
		}
	}
}

// lruOfPages returns the bytes that hit in a cache that fills by the chunk and evicts by the page.
func lruOfPages(accesses []Access, capacityBytes int64) (hitBytes int64) {
	var order []int64 // the last used last
	held, usedBytes := map[int64][]int64{}, int64(0)
	for _, a := range accesses {
		order = append(slices.DeleteFunc(order, func(page int64) bool { return page == a.Page }), a.Page)
		for at := a.Offset &^ (chunk - 1); at < a.Offset+a.ReadBytes; at += chunk {
			if slices.Contains(held[a.Page], at) {
				hitBytes += min(a.Offset+a.ReadBytes, at+chunk) - max(a.Offset, at)
			} else {
				held[a.Page] = append(held[a.Page], at)
				usedBytes += chunk
			}
		}
		for ; usedBytes > capacityBytes; order = order[1:] {
			usedBytes -= int64(len(held[order[0]])) * chunk
			delete(held, order[0])
		}
	}
	return hitBytes
}

// The curve errs low here: it gives a page all the chunks ever read, while a small cache has
// evicted the page since some of them were.
func TestTheCurveFollowsACacheOfChunks(t *testing.T) {
	const files, filePages, columns, columnBytes = 200, 8, 10, 100_000
	r, c := rand.New(rand.NewPCG(1, 0)), New(1<<30, mib)
	var accesses []Access
	for range 3000 { // queries for three columns of a file, with favourites among both
		file := r.Int64N(1 + r.Int64N(files))
		picked := []int64{0, 1 + r.Int64N(2), 3 + r.Int64N(1+r.Int64N(columns-3))}
		for page := range int64(filePages) {
			for _, column := range picked {
				accesses = append(accesses, Access{
					Scope: "l/s/t", Page: file*filePages + page, PageBytes: mib,
					Offset: column * columnBytes, ReadBytes: columnBytes, ChunkBytes: chunk, Now: noon,
				})
				c.Observe(accesses[len(accesses)-1])
			}
		}
	}
	table := c.Report(noon).Tables[0]
	table.HitBytes = c.tables[0].lruCurve()
	for size := int64(32 * mib); size <= 2048*mib; size *= 2 {
		got, want := table.HitRate(size), float64(lruOfPages(accesses, size))/float64(table.ReadBytes)
		t.Logf("%s: %.1f%% hits, against %.1f%%", lake.Size(size), 100*got, 100*want)
		if got > want+0.05 || got < want-0.15 || size >= table.WorkingSetBytes && got != want {
			t.Error("want at most 5 points more or 15 fewer, and the same once all fits")
		}
	}
}

func TestObserveDoesntWaitForAReport(t *testing.T) {
	c := New(1<<30, mib)
	c.mu.Lock()
	read(c, "l/s/t", 0, 100, noon)
	c.mu.Unlock()
	if got := c.Report(noon).ReadBytes; got != 100*mib {
		t.Errorf("%d bytes were read", got)
	}
}
