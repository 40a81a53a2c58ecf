// Package shadow watches a node's reads and works out, in fixed memory, what caching each table would
// be worth, whether or not the table is admitted. Reports from many nodes merge, and advice follows
// from a report.
//
// It follows a sample of each table's pages, chosen by hash, as in SHARDS (Waldspurger and others,
// 2015). A small table is followed whole, and its counts are exact. From the distances between uses it
// predicts what the node's eviction would make of them: see hull.
package shadow

import (
	"math"
	"math/bits"
	"strings"
	"time"

	"github.com/lakecache/lakecache/internal/backlog"
	"github.com/lakecache/lakecache/lake"
)

const (
	// The window is the current period and the whole ones before it: three to four days, so that
	// daily jobs are seen to repeat.
	periodSeconds = 24 * 60 * 60
	windowPeriods = 4

	// These three bound the memory: about 9 MiB of tables, 19 MiB of stacks and 2 MiB of versions.
	maxTables    = 1024
	maxSlots     = 224 << 10
	versionSlots = 256 << 10
)

// An Access is one read of one page.
type Access struct {
	Scope lake.Scope
	// File and Version are hashes of the file's path and of its version.
	File, Version uint64
	// Page is the page's index in the file.
	Page int64
	// PageBytes is this page's full size, and ReadBytes how much of it was delivered.
	PageBytes, ReadBytes int64
	Now                  time.Time
	// Offset is where in the page the read began.
	Offset int64
	// ChunkBytes is the unit in which the page is held, a power of two: the page takes the room of the
	// chunks that have been read, and only those can hit. At 0 the page is held whole.
	ChunkBytes int64
}

// A Cache is one node's shadow cache. It holds no data, and is safe for concurrent use.
type Cache struct {
	capacityBytes int64

	mu *backlog.Queue[Access] // held for a batch of accesses, one table's work or a save
	seen
}

// seen is all that outlasts a restart.
type seen struct {
	pageBytes int64
	unitBytes int64 // the shortest lifetime

	byName map[lake.Scope]*table
	tables []*table
	hand   int // where the search for a table to forget goes on
	slots  int // the sum of the sizes of the tables' stacks
	// versions has half of a file's hash and half of its version's, at an index given by the file.
	versions []uint64

	// clock counts the bytes delivered. Gaps between accesses are measured by it, since a cache ages
	// by traffic, not by time.
	clock   int64
	first   time.Time            // of any access
	period  int64                // the current one, counted from 1970
	started [windowPeriods]int64 // the clock at the start of each period, the current one first
	past    float64              // the traffic of earlier periods, faded as the tables' reuse is
}

// New returns a shadow cache for a node with the given capacity and page size.
func New(capacityBytes, pageBytes int64) *Cache {
	c := &Cache{capacityBytes: max(capacityBytes, 1), seen: seen{
		pageBytes: pageBytes,
		unitBytes: lifetimeUnit(capacityBytes),
		byName:    make(map[lake.Scope]*table),
		versions:  make([]uint64, versionSlots),
	}}
	c.mu = backlog.New(c.enter)
	return c
}

// Observe records an access. It doesn't wait for other calls, and allocates only while a table's
// sample grows.
func (c *Cache) Observe(a Access) {
	if a.ReadBytes <= 0 || a.Offset < 0 || a.Offset >= a.PageBytes {
		return
	}
	c.mu.Add(func(queued *Access, text *backlog.Text) {
		*queued = a
		queued.Scope = lake.Scope(text.Copy(string(a.Scope)))
	})
}

// enter is the work of Observe. It needs mu.
func (c *Cache) enter(a *Access) {
	if c.clock == 0 {
		c.first = a.Now
	}
	c.advance(a.Now)
	t, file := c.table(a.Scope.Table()), mix(a.File)
	c.catchUp(t)
	if c.changed(file, a.Version) {
		t.periods[0].changes++
	}

	chunkShift := bits.Len64(uint64(a.PageBytes - 1))
	if a.ChunkBytes > 0 {
		chunkShift = min(chunkShift, bits.Len64(uint64(a.ChunkBytes-1)))
	}
	// A page with more chunks than a set has room for is followed as several.
	partShift, end := chunkShift+bits.Len(maxChunks-1), min(a.Offset+a.ReadBytes, a.PageBytes)
	for part := a.Offset >> partShift; part<<partShift < end; part++ {
		base, partBytes := part<<partShift, int64(1)<<partShift
		c.enterRead(t, a.Scope, &touch{
			// Steps of the golden ratio spread a file's pages evenly, so that each file gives its fair
			// share of the sample. That is far steadier than hashing each page.
			hash:  mix(file^a.Version^uint64(part)<<48) + uint64(a.Page)*0x9e3779b97f4a7c15,
			start: max(a.Offset-base, 0), end: min(end-base, partBytes), pageBytes: min(a.PageBytes-base, partBytes),
			chunkShift: chunkShift,
		})
	}
}

func (c *Cache) enterRead(t *table, scope lake.Scope, read *touch) {
	c.clock += read.end - read.start
	t.periods[0].readBytes += read.end - read.start
	var recent chunkSet
	if t.recent.size() > 0 {
		recent = c.recordRecent(t, read)
	}
	if read.hash <= t.stack.followed {
		if t.stack.full() {
			c.makeRoom(t)
		}
		c.record(t, scope, read, recent)
	}
}

// changed notes a file's version, and reports whether the file was last seen with another.
func (c *Cache) changed(file, version uint64) bool {
	slot := &c.versions[file%versionSlots]
	before := *slot
	*slot = file&^math.MaxUint32 | mix(version)>>32
	return before != *slot && before>>32 == file>>32
}

// advance moves the window on to now. A clock that goes back leaves it where it is.
func (c *Cache) advance(now time.Time) {
	period := now.Unix() / periodSeconds
	if period <= c.period {
		return
	}
	c.past = (c.past + float64(c.clock-c.started[0])) * fading(period-c.period)
	for range min(period-c.period, windowPeriods) {
		copy(c.started[1:], c.started[:])
		c.started[0] = c.clock
	}
	c.period = period
}

// fading is the weight left to traffic that is so many periods old.
func fading(periods int64) float64 { return math.Pow(0.8, float64(periods)) }

// windowStart is the clock's reading when the window began.
func (c *Cache) windowStart() int64 { return c.started[windowPeriods-1] }

func (c *Cache) table(name lake.Scope) *table {
	if t := c.byName[name]; t != nil {
		return t
	}
	return c.addTable(name)
}

// addTable starts to follow a table. At the limit it takes the place of the least read of a few
// others, so that a flood of tables that are read once leaves the busy ones alone.
func (c *Cache) addTable(name lake.Scope) *table {
	var t *table
	if len(c.tables) < maxTables {
		t = &table{}
		c.tables = append(c.tables, t)
	} else {
		for range 8 {
			c.hand = (c.hand + 1) % maxTables
			next := c.tables[c.hand]
			if c.catchUp(next); t == nil || next.readBytes() < t.readBytes() {
				t = next
			}
		}
		delete(c.byName, t.name)
	}
	*t = table{name: lake.Scope(strings.Clone(string(name))), period: c.period, stack: t.stack}
	t.stack.reset()
	c.resize(t, minStackSlots)
	c.byName[t.name] = t
	return t
}

// makeRoom frees slots in a stack: by growing it, at the cost of a larger one if memory is
// short, or else by thinning its sample.
func (c *Cache) makeRoom(t *table) {
	size := t.stack.size()
	if t.stack.live > size/2 && size < maxStackSlots {
		if c.slots+size > maxSlots-maxTables*minStackSlots {
			largest := t
			for _, other := range c.tables {
				if other.stack.size() > largest.stack.size() {
					largest = other
				}
			}
			if largest.stack.size() <= 2*size {
				c.resize(t, size)
				return
			}
			c.resize(largest, largest.stack.size()/2)
		}
		size *= 2
	}
	c.resize(t, size)
}

func (c *Cache) resize(t *table, size int) {
	c.slots += size - t.stack.size()
	t.stack.rebuild(size, c.windowStart())
	switch {
	case t.stack.counted == math.MaxUint64:
		t.recent = stack{}
	case t.recent.size() != size/4:
		t.recent.reset()
		t.recent.rebuild(size/4, 0)
	case len(t.recent.log) > 0 && t.recent.log[0].clock <= c.windowStart():
		t.recent.rebuild(size/4, max(c.windowStart(), t.recent.middle()))
	}
}

// mix spreads the bits of a hash that may be as weak as a counter. It is SplitMix64's last step.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
