package health

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakecache/lakecache/api"
)

// scrapeReuse is how long a verdict will do for a scrape, which anyone may ask for.
const scrapeReuse = 2 * time.Second

type collector struct {
	monitor          *Monitor
	health, findings *prometheus.Desc
}

// Collector returns the verdict as metrics, for the alerts.
func (m *Monitor) Collector() prometheus.Collector {
	return &collector{
		monitor: m,
		health:  prometheus.NewDesc("lakecache_health", "The verdict: 0 for ok, 1 for warnings, 2 for problems.", nil, nil),
		findings: prometheus.NewDesc("lakecache_findings", "The verdict's findings.",
			[]string{"check", "kind", "severity"}, nil),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	out <- c.health
	out <- c.findings
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	verdict := c.monitor.latest.Load()
	if verdict == nil || time.Since(verdict.GetTime().AsTime()) >= scrapeReuse {
		verdict = c.monitor.overview(context.Background()).GetVerdict()
	}
	out <- prometheus.MustNewConstMetric(c.health, prometheus.GaugeValue, float64(verdict.GetSeverity()))
	names := map[api.Severity]string{Warning: "warning", Problem: "problem"}
	// One series of each severity is always there, so that a query tells "none" from "no data".
	counts := map[[3]string]float64{{"nodes", "silent", "problem"}: 0, {"nodes", "unknown", "warning"}: 0}
	for _, f := range verdict.GetFindings() {
		counts[[3]string{f.GetCheck(), f.GetKind(), names[f.GetSeverity()]}]++
	}
	for labels, n := range counts {
		out <- prometheus.MustNewConstMetric(c.findings, prometheus.GaugeValue, n, labels[:]...)
	}
}
