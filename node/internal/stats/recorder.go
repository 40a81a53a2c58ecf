// Package stats keeps a node's figures in fixed memory: flat counters by query, table and client,
// the last slow reads, and why pages were lost. Nothing else of a read is retained.
package stats

import (
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/lakecache/lakecache/internal/backlog"
	"github.com/lakecache/lakecache/internal/ledger"
	"github.com/lakecache/lakecache/lake"
)

const (
	queriesKept   = 10_000
	namesKept     = 1_000 // tables, and clients
	slowReadsKept = 100

	// catchUpTime is how long a question waits for the reads under way to be counted.
	catchUpTime = 50 * time.Millisecond

	// Minutes is how far back the figures by table and by client reach.
	Minutes = 15
)

// A Read is one finished read for a client, or if its tally has no Reads, some other request.
type Read struct {
	Path            lake.Path
	Offset, Length  int64
	Table           lake.Scope
	QueryID, Client string
	Ended           time.Time
	Tally           lake.Tally
	// Failed says of another request that it doesn't show its table to exist.
	Failed bool
	// Errored says of another request that it failed, and for more than a name that isn't there.
	Errored bool
	// Check is what opening the file cost, which has been recorded already. It is part of the read's time
	// only in the histogram and the slow log.
	Check *lake.Tally
	// Opening says that the tally is such a cost, with a read to follow.
	Opening bool
}

// A Recorder is safe for concurrent use.
type Recorder struct {
	slowAfter time.Duration
	log       *slog.Logger
	logLimit  *rate.Limiter
	metrics   *metrics
	expected  atomic.Int64 // reads
	failures  failures

	mu      *backlog.Queue[Read] // leaf lock, which Record doesn't wait for
	total   lake.Figures
	labels  map[string]*lake.Tally // by table, for metrics
	queries *recent[lake.Figures]
	tables  *recent[account]
	clients *recent[account]
	slow    []lake.SlowRead // oldest first
	// unlisted has the counts for the ledger that are in no account.
	unlisted ledger.Sheet
}

// minutes holds figures by the minute in which their reads ended, modulo its length.
type minutes [Minutes + 1]lake.Figures

func minuteOf(t time.Time) int64 { return t.Unix() / 60 }

func (m *minutes) at(t time.Time) *lake.Figures {
	f := &m[minuteOf(t)%int64(len(m))]
	if minuteOf(f.Last) != minuteOf(t) {
		*f = lake.Figures{}
	}
	return f
}

// NewRecorder returns a recorder that logs the reads that take slowAfter or longer.
func NewRecorder(slowAfter time.Duration, log *slog.Logger) *Recorder {
	r := &Recorder{
		slowAfter: slowAfter,
		log:       log,
		logLimit:  rate.NewLimiter(1, 10),
		metrics:   newMetrics(),
		labels:    map[string]*lake.Tally{},
		queries:   newRecent[lake.Figures](queriesKept),
		unlisted:  ledger.NewSheet(),
	}
	r.tables, r.clients = newAccounts(r.unlisted.Tables), newAccounts(r.unlisted.Keys)
	r.failures.failed, r.failures.denied = newRecent[failureCounts](namesKept), newRecent[failureCounts](namesKept)
	r.mu = backlog.New(r.count)
	return r
}

// Expect says that a read has begun, and will be recorded.
func (r *Recorder) Expect() { r.expected.Add(1) }

// lockCurrent takes mu once as many reads have been recorded as have begun by now, or soon. A client
// has its last byte just before its read is recorded, and may ask for the figures at once.
func (r *Recorder) lockCurrent() {
	expected, began := r.expected.Load(), time.Now()
	for r.mu.Lock(); r.total.Reads < expected && time.Since(began) < catchUpTime; r.mu.Lock() {
		r.mu.Unlock()
		time.Sleep(time.Millisecond)
	}
}

// Record counts a read. It keeps none of its strings.
func (r *Recorder) Record(read *Read) {
	r.mu.Add(func(queued *Read, text *backlog.Text) {
		queued.Table, queued.QueryID, queued.Client = lake.Scope(text.Copy(string(read.Table))), text.Copy(read.QueryID), text.Copy(read.Client)
		queued.Ended, queued.Tally, queued.Failed, queued.Errored = read.Ended, read.Tally, read.Failed, read.Errored
	})
	whole := &read.Tally
	if read.Check != nil {
		sum := *read.Check
		sum.Add(read.Tally)
		whole = &sum
	}
	if whole.Reads > 0 {
		r.metrics.observe(whole)
	}
	if whole.Elapsed >= r.slowAfter && !read.Opening {
		r.recordSlow(lake.SlowRead{
			Path: lake.Path(strings.Clone(string(read.Path))), Offset: read.Offset, Length: read.Length,
			QueryID: strings.Clone(read.QueryID), Client: strings.Clone(read.Client),
			Ended: read.Ended, Tally: *whole,
		})
	}
}

// count adds a read to the figures. It needs mu.
func (r *Recorder) count(read *Read) {
	one := lake.Figures{Tally: read.Tally, First: read.Ended, Last: read.Ended}
	if read.Errored || read.Failed && one.Reads > 0 {
		one.Errors = 1
	}
	r.total.Add(one)
	exists := one.Reads > 0 || !read.Failed
	r.label(string(read.Table), exists).Add(one.Tally)
	if exists || r.tables.peek(string(read.Table)) != nil {
		r.tables.use(string(read.Table)).add(&one)
	} else {
		var counts ledger.Counts
		counts.Count(&one.Tally)
		r.unlisted.Tables.Add(ledger.Other, counts)
	}
	if read.Client != "" {
		r.clients.use(read.Client).add(&one)
	}
	if read.QueryID != "" {
		query := r.queries.use(read.QueryID)
		if query.Last.IsZero() {
			one.Client = strings.Clone(read.Client)
		} else if query.Client == read.Client {
			one.Client = query.Client
		}
		query.Add(one)
	}
}

func (r *Recorder) recordSlow(s lake.SlowRead) {
	r.mu.Lock()
	if len(r.slow) == slowReadsKept {
		r.slow = slices.Delete(r.slow, 0, 1)
	}
	r.slow = append(r.slow, s)
	r.mu.Unlock()
	if r.logLimit.Allow() {
		r.log.Warn("slow read", "path", s.Path, "offset", s.Offset, "length", s.Length,
			"query", s.QueryID, "client", s.Client, "elapsed", s.Elapsed, "peer_time", s.PeerTime, "origin_time", s.OriginTime, "check_time", s.CheckTime,
			"cache_bytes", s.CacheBytes(), "peer_bytes", s.PeerBytes(), "origin_bytes", s.OriginBytes())
	}
}

// Total returns the sum of every read.
func (r *Recorder) Total() lake.Figures {
	r.lockCurrent()
	defer r.mu.Unlock()
	return r.total
}

// Query returns one query's figures, if it is among those kept.
func (r *Recorder) Query(id string) (lake.Figures, bool) {
	r.lockCurrent()
	defer r.mu.Unlock()
	f := r.queries.peek(id)
	if f == nil {
		return lake.Figures{}, false
	}
	named := *f
	named.Name = id
	return named, true
}

// Queries returns the figures of up to limit queries, the most recently active first.
func (r *Recorder) Queries(limit int) []lake.Figures {
	r.lockCurrent()
	defer r.mu.Unlock()
	var rows []lake.Figures
	for id, f := range r.queries.all {
		if len(rows) >= limit {
			break
		}
		rows = append(rows, *f)
		rows[len(rows)-1].Name = id
	}
	return rows
}

// Tables returns the figures by table of the minutes that reach past since.
func (r *Recorder) Tables(since time.Time) []lake.Figures { return r.sum(r.tables, since) }

// Clients returns the figures by client of the minutes that reach past since.
func (r *Recorder) Clients(since time.Time) []lake.Figures { return r.sum(r.clients, since) }

func (r *Recorder) sum(names *recent[account], since time.Time) []lake.Figures {
	r.lockCurrent()
	defer r.mu.Unlock()
	var rows []lake.Figures
	for name, a := range names.all {
		row := lake.Figures{Name: name}
		for _, f := range &a.minutes {
			if f.Last.After(since) {
				row.Add(f)
			}
		}
		if !row.Last.IsZero() {
			rows = append(rows, row)
		}
	}
	return rows
}

// SlowReads returns the last slow reads, oldest first.
func (r *Recorder) SlowReads() []lake.SlowRead {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.slow)
}
