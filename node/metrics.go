package node

import (
	"cmp"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/stats"
	"github.com/lakecache/lakecache/pagestore"
)

// A collector reads a node's state when it is scraped. The figures of reads are package stats's.
type collector struct{ node *Node }

// Describe sends nothing, which tells Prometheus to take the series as they come.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	// A name that ends in _total is a counter. Each label is a name and a value.
	emit := func(name, help string, value int64, label ...string) {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		labels := prometheus.Labels{}
		for pair := range slices.Chunk(label, 2) {
			labels[pair[0]] = strings.ToValidUTF8(pair[1], "?")
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("lakecache_"+name, help, nil, labels), kind, float64(value))
	}

	n := c.node
	s := n.Status()
	emit("used_bytes", "Disk space in use.", s.UsedBytes)
	emit("capacity_bytes", "Disk space allowed.", s.CapacityBytes)
	emit("footer_bytes", "Disk space that footers take.", s.FooterBytes)
	emit("pages", "Pages and footers held.", s.Pages)
	emit("files", "Files that have pages or footers here.", int64(s.Files))
	emit("written_bytes_total", "Bytes written to cache disks.", s.WrittenBytes)
	emit("day_written_bytes", "Bytes written to cache disks in the last 24 hours.", s.DayWrittenBytes)
	emit("write_budget_bytes", "Bytes that may be written in 24 hours, or 0 for no limit.", s.WriteBudgetBytes)
	emit("declined_bytes_total", "Bytes fetched but not worth writing.", s.DeclinedBytes)
	emit("in_flight_bytes", "Memory that fetches have reserved.", n.filler.InFlightBytes())
	emit("peer_probes_total", "Times that a miss asked a peer for a copy.", n.probes.Load())
	for cause, pages := range s.Removed {
		emit("evictions_total", "Pages that left the cache, by cause.", pages, "cause", pagestore.Cause(cause).String())
	}
	for _, disk := range s.Disks {
		var up int64
		if disk.Fault == "" {
			up = 1
		}
		emit("disk_up", "Whether a cache folder is in service.", up, "dir", disk.Dir)
		emit("disk_free_bytes", "Free space on a cache folder's file system.", disk.FreeBytes, "dir", disk.Dir)
	}
	for m := range n.allMounts() {
		name := m.Name
		emit("origin_fetched_bytes_total", "Bytes really read from an origin.", m.gate.FetchedBytes.Load(), "mount", name)
		emit("origin_reads_total", "Read requests sent to an origin, without hedges.", m.gate.Reads.Load(), "mount", name)
		emit("origin_hedges_total", "Slow origin reads that were sent a second time.", m.gate.Hedges.Load(), "mount", name)
		for kind, sent := range m.gate.Sent.Calls() {
			emit("origin_requests_total", "Requests sent to an origin, by kind.", sent, "mount", m.Name, "kind", lake.Call(kind).String())
		}
		emit("origin_stats_total", "Stats sent to an origin.", m.gate.Stats.Load(), "mount", name)
	}

	scopes := n.Scopes()
	slices.SortFunc(scopes, func(a, b pagestore.AccountUsage) int { return cmp.Compare(b.UsedBytes, a.UsedBytes) })
	for _, scope := range scopes[:min(len(scopes), stats.TableLabels)] {
		emit("scope_used_bytes", "Disk space taken by the largest databases, schemas and tables.", scope.UsedBytes, "scope", string(scope.Account))
		if scope.Limited {
			emit("scope_quota_bytes", "The quotas of those scopes that have one.", scope.QuotaBytes, "scope", string(scope.Account))
		}
	}
}
