package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/policy"
)

// Config describes a node. Dirs, CapacityBytes, Mounts and Origins are required.
type Config struct {
	// ID is the node's name on the ring. By default it is made once, and kept in the cache folder.
	ID string
	// Dirs are the cache folders, usually one a disk. Each is empty, or was a cache folder before.
	Dirs []string
	// CapacityBytes bounds the disk space used in all the folders together.
	CapacityBytes int64
	// PageBytes is a power of two from 4 KiB to 16 MiB; 1 MiB by default. A page holds only the chunks
	// that were read, so larger pages cost less memory and fetch no more, but are evicted whole.
	PageBytes int64
	// FooterBytes is the part of the capacity that footers may take: by default 5%, or for a small
	// cache a quarter, up to 256 MiB.
	FooterBytes int64
	// MinFreeBytes is the free space left to others on each folder's file system. A negative
	// value means 2% of it, up to 1 GiB.
	MinFreeBytes int64
	// WriteBudgetBytes is the most to write to the disks in any 24 hours; zero is no limit. Warming,
	// copies between nodes and footers count against it, but are written even when it is spent.
	WriteBudgetBytes int64
	// VerifyAlways checks every byte on its way out, at the cost of sendfile.
	VerifyAlways bool
	// ScrubBytesPerSecond is the pace at which pages are checked in the background; zero is off.
	ScrubBytesPerSecond int64
	// DiskTimeout is how long a disk may hang before it is taken out of service.
	DiskTimeout time.Duration

	Mounts lake.Mounts
	// Origins has an origin for each mount's name. The caller closes them, after the node. That of a
	// wildcard is a [BucketOrigin].
	Origins map[string]origin.Origin
	// RevalidateAfter is how long a stat is trusted on mounts that don't say. Zero always asks.
	RevalidateAfter time.Duration
	// ImmutableFor, Immutable, ListFor and StaleIfError apply on mounts that don't say; see
	// [lake.Mount]. Each is off by default.
	ImmutableFor time.Duration
	Immutable    lake.Globs
	ListFor      time.Duration
	StaleIfError time.Duration
	// InFlightBytes bounds the memory of fetches; 256 MiB by default. Further misses wait.
	InFlightBytes int64
	// OriginRequests bounds the reads, and apart from them the stats, that run at once on each
	// mount; 32 by default. Raising it fills a cold node faster, and loads the origin more.
	OriginRequests int

	// Policy says what is cached; by default everything, for seven days.
	Policy *policy.Policy
	// Allowance gives the part of a cluster quota that this node may use. It must be quick, and not call the
	// node. Nil allows all of it. See [Node.ApplyAllowances].
	Allowance func(group string, quotaBytes int64) int64

	// Peers is the rest of the cluster. Nil makes a node that stands alone.
	Peers Peers
	// MayHold reports whether the node with that ID may have bytes of an origin URI in a section that this
	// node owns. Only those are asked for a copy. Nil means that any may.
	MayHold func(id, uri string) bool
	// Check has the node with that ID run [Node.Check] on an origin URI. If it is nil, or fails, this
	// node asks the origin itself.
	Check func(ctx context.Context, id, uri string, c lake.Check) (lake.Description, error)
	// Refused, if set, hears that the origin has refused a file that other nodes might serve stale, or no
	// longer has it. The root is the origin URI of its mount. It must not block.
	Refused func(uri, root string)
	// FillLocal makes every read say CacheHere.
	FillLocal bool
	// Hit, if set, hears of each hit that counts for eviction, with the page's hits so far. It runs
	// on the read's goroutine, and must not block.
	Hit func(page Extent, hits int)

	// SlowRead is the time from which a read is logged as slow; 2 s by default.
	SlowRead time.Duration
	// Log and Metrics may be nil.
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Peers is the rest of the cluster, as a node sees it.
type Peers interface {
	// Preferred appends the IDs of the live nodes that prefer a section, best first, this node
	// included.
	Preferred(dst []string, p lake.Path, section int64) []string

	// Read copies [off, off+n) of the version r.Want of an origin URI from one node, with no
	// failover. The tally counts exactly the bytes that dst took, also on failure, by their source
	// as that node saw it. It fails fast if the node is down or has stalled.
	Read(ctx context.Context, id, uri string, r lake.Request, off, n int64, dst io.Writer) (lake.Tally, error)
}

const (
	minPageBytes = 4 << 10
	maxPageBytes = 16 << 20
)

// complete fills in the defaults and checks the result.
func (c *Config) complete() error {
	c.PageBytes = cmp.Or(c.PageBytes, 1<<20)
	c.FooterBytes = cmp.Or(c.FooterBytes, max(c.CapacityBytes/20, min(c.CapacityBytes/4, 256<<20)))
	c.InFlightBytes = cmp.Or(c.InFlightBytes, 256<<20)
	c.OriginRequests = cmp.Or(c.OriginRequests, 32)
	c.SlowRead = cmp.Or(c.SlowRead, 2*time.Second)
	c.Policy = cmp.Or(c.Policy, policy.Default())
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))

	switch page := lake.Size(c.PageBytes); {
	case len(c.Dirs) == 0:
		return errors.New("no cache folder is given")
	case c.PageBytes < minPageBytes || c.PageBytes > maxPageBytes || c.PageBytes&(c.PageBytes-1) != 0:
		return fmt.Errorf("a page size of %d bytes is not a power of two from 4KiB to 16MiB", c.PageBytes)
	case c.CapacityBytes < c.PageBytes:
		return fmt.Errorf("a capacity of %v is less than one page of %v", lake.Size(c.CapacityBytes), page)
	case c.InFlightBytes < c.PageBytes:
		return fmt.Errorf("%v in flight is less than one page of %v", lake.Size(c.InFlightBytes), page)
	case min(c.ImmutableFor, c.ListFor, c.StaleIfError) < 0:
		return errors.New("a time for immutable files, listings or stale files is negative")
	case c.OriginRequests < 0:
		return fmt.Errorf("a limit of %d origin requests is negative", c.OriginRequests)
	}
	return nil
}
