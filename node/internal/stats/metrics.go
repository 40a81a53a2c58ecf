package stats

import (
	"context"
	"errors"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakecache/lakecache/lake"
)

const (
	// TableLabels bounds the tables that have a label of their own; later ones share otherTables.
	TableLabels = 200
	// otherTables is no table's name, since a mount's name can't start with "(".
	otherTables = "(other)"
)

// The ends of a read as metrics name them, from the fastest.
const (
	cache = iota
	peer
	origin
)

func sourceNames() [3]string { return [...]string{cache: "cache", peer: "peer", origin: "origin"} }

func servedBytes(t *lake.Tally) [3]int64 {
	return [...]int64{cache: t.CacheBytes(), peer: t.PeerBytes(), origin: t.OriginBytes()}
}

// label returns the counters of a table's label. Only a table that is known to exist is given a label of
// its own. The caller holds r.mu.
func (r *Recorder) label(table string, exists bool) *lake.Tally {
	t := r.labels[table]
	if t == nil && (len(r.labels) >= TableLabels || !exists) {
		table = otherTables
		t = r.labels[table]
	}
	if t == nil {
		t = new(lake.Tally)
		r.labels[strings.Clone(table)] = t
	}
	return t
}

type metrics struct {
	served, tableServed, missed                              *prometheus.Desc
	calls, tableCalls, tableOriginCalls, stale, checkSeconds *prometheus.Desc

	latency  *prometheus.HistogramVec
	bySource [3]prometheus.Observer
	errors   *prometheus.CounterVec
}

func newMetrics() *metrics {
	m := &metrics{
		served: prometheus.NewDesc("lakecache_served_bytes_total",
			"Bytes served to clients, by where they came from in the end.", []string{"source"}, nil),
		tableServed: prometheus.NewDesc("lakecache_table_served_bytes_total",
			"Bytes served to clients, by table and source.", []string{"table", "source"}, nil),
		missed: prometheus.NewDesc("lakecache_miss_bytes_total",
			"Bytes served from the origin, by the reason for the miss.", []string{"reason"}, nil),
		calls: prometheus.NewDesc("lakecache_client_requests_total",
			"Requests of clients, by kind.", []string{"kind"}, nil),
		tableCalls: prometheus.NewDesc("lakecache_table_client_requests_total",
			"Requests of clients, by table and kind.", []string{"table", "kind"}, nil),
		tableOriginCalls: prometheus.NewDesc("lakecache_table_origin_requests_total",
			"Requests sent to the origin for this node's clients, by table and kind.", []string{"table", "kind"}, nil),
		stale: prometheus.NewDesc("lakecache_stale_answers_total",
			"Reads, HEADs and listings that were served stale, because the origin was failing.", nil, nil),
		checkSeconds: prometheus.NewDesc("lakecache_version_check_seconds_total",
			"The time that clients have waited for version checks.", nil, nil),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "lakecache_read_seconds",
			Help:    "The time that reads took, by the slowest source that they used.",
			Buckets: prometheus.ExponentialBuckets(25e-6, 4, 11),
		}, []string{"source"}),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "lakecache_errors_total",
			Help: "Failed opens and reads, and failures of peers and disks that a read went round, by cause.",
		}, []string{"cause"}),
	}
	for i, name := range sourceNames() {
		m.bySource[i] = m.latency.WithLabelValues(name)
	}
	for _, c := range causes() {
		m.errors.WithLabelValues(c.name)
	}
	for _, name := range []string{CausePeer, CauseDiskRead, CauseDiskWrite} {
		m.errors.WithLabelValues(name)
	}
	return m
}

func (m *metrics) observe(t *lake.Tally) {
	slowest := cache
	if t.OriginBytes() > 0 {
		slowest = origin
	} else if t.PeerBytes() > 0 {
		slowest = peer
	}
	m.bySource[slowest].Observe(t.Elapsed.Seconds())
}

// Causes of errors that cost a read only speed.
const (
	CausePeer      = "peer"
	CauseDiskRead  = "disk_read"
	CauseDiskWrite = "disk_write"
)

type cause struct {
	err  error
	name string
}

func causes() []cause {
	return []cause{
		{lake.ErrChanged, "changed"}, {lake.ErrOrigin, "origin"}, {lake.ErrNotFound, "not_found"},
		{lake.ErrDenied, "denied"}, {lake.ErrUnsupported, "unsupported"}, {lake.ErrUnknownMount, "unknown_mount"},
		{lake.ErrFolder, "folder"}, {lake.ErrRange, "range"}, {lake.ErrInvalid, "invalid"},
		{context.DeadlineExceeded, "deadline"},
	}
}

// CauseOf names the cause of a failed open or read. What the node didn't cause, the client did.
func CauseOf(err error) string {
	for _, c := range causes() {
		if errors.Is(err, c.err) {
			return c.name
		}
	}
	return "client_gone"
}

// CountError counts one error of a cause.
func (r *Recorder) CountError(cause string) { r.metrics.errors.WithLabelValues(cause).Inc() }

// Describe implements [prometheus.Collector].
func (r *Recorder) Describe(out chan<- *prometheus.Desc) {
	m := r.metrics
	for _, desc := range []*prometheus.Desc{m.served, m.tableServed, m.missed, m.calls, m.tableCalls, m.tableOriginCalls, m.stale, m.checkSeconds} {
		out <- desc
	}
	r.metrics.latency.Describe(out)
	r.metrics.errors.Describe(out)
}

// Collect implements [prometheus.Collector].
func (r *Recorder) Collect(out chan<- prometheus.Metric) {
	r.lockCurrent()
	total := r.total.Tally
	tables := make(map[string]lake.Tally, len(r.labels))
	for table, t := range r.labels {
		name := strings.ToValidUTF8(table, "?")
		sum := tables[name]
		sum.Add(*t)
		tables[name] = sum
	}
	r.mu.Unlock()

	counter := func(desc *prometheus.Desc, n int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(n), labels...)
	}
	for i, source := range sourceNames() {
		counter(r.metrics.served, servedBytes(&total)[i], source)
		for table, t := range tables {
			counter(r.metrics.tableServed, servedBytes(&t)[i], table, source)
		}
	}
	for i, n := range total.ClientCalls {
		kind := lake.Call(i).String()
		counter(r.metrics.calls, n, kind)
		for table, t := range tables {
			counter(r.metrics.tableCalls, t.ClientCalls[i], table, kind)
			counter(r.metrics.tableOriginCalls, t.OriginCalls[i], table, kind)
		}
	}
	counter(r.metrics.stale, total.Stale)
	out <- prometheus.MustNewConstMetric(r.metrics.checkSeconds, prometheus.CounterValue, total.CheckTime.Seconds())
	for reason := lake.MissCold; reason < lake.Sources; reason++ {
		counter(r.metrics.missed, total.Bytes[reason], reason.String())
	}
	r.metrics.latency.Collect(out)
	r.metrics.errors.Collect(out)
}
