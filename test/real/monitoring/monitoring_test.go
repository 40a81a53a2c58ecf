//go:build real

package monitoring_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/test/cluster"
)

const manual = "../../../docs/monitoring.md"

var update = flag.Bool("update", false, "rewrite the table of metrics in docs/monitoring.md")

func promtool(t *testing.T, input []byte, args ...string) {
	t.Helper()
	cmd := exec.Command(cluster.Tool(t, "prometheus", "usr/bin/promtool"), args...)
	cmd.Stdin = bytes.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, out)
	}
}

func TestAlertsFire(t *testing.T) {
	t.Parallel()
	promtool(t, nil, "check", "config", "--lint-fatal", folder+"prometheus.yaml")
	promtool(t, nil, "test", "rules", folder+"alerts_test.yaml")
}

func TestAgainstACluster(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	cluster.Eventually(t, "Prometheus has scraped every member, and seen hits", func() bool {
		s.read(t)
		return len(s.numbers(t, "count_over_time(lakecache_ring_nodes[1m]) > 2")) == 3 &&
			len(s.numbers(t, `rate(lakecache_served_bytes_total{source="cache"}[1m]) > 0`)) > 0
	})
	t.Run("dashboard", s.checkDashboard)
	t.Run("alerts", s.checkAlerts)
	t.Run("manual", s.checkManual)
	t.Run("conventions", func(t *testing.T) {
		for _, m := range []*cluster.Member{s.Nodes[0], s.Router()} {
			_, page := m.Route("/metrics", nil)
			promtool(t, page, "check", "metrics")
		}
	})
}

// placeholders finds the labels in a legend's {{name}} and an alert's {{ $labels.name }}.
var placeholders = regexp.MustCompile(`\{\{(?: \$labels\.)?(\w+)`)

// expectData fails the test unless a query gives a number, with the labels that a text uses.
func (s *site) expectData(t *testing.T, query, text string) {
	t.Helper()
	series := s.numbers(t, query)
	if len(series) == 0 {
		t.Errorf("no data from %s", query)
		return
	}
	for _, label := range placeholders.FindAllStringSubmatch(text, -1) {
		if series[0][label[1]] == "" {
			t.Errorf("%s gives no label %s, for %q", query, label[1], text)
		}
	}
}

func (s *site) checkDashboard(t *testing.T) {
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Query string }
		}
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	check(t, json.Unmarshal(readFile(t, folder+"dashboard.json"), &dashboard))
	variable := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(dashboard.Templating.List[1].Query)
	jobs := ask[[]string](t, s, "label/"+variable[2]+"/values", url.Values{"match[]": {variable[1]}})
	if len(jobs) != 1 || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard offers the clusters %q, and has %d panels", jobs, len(dashboard.Panels))
	}
	variables := strings.NewReplacer("$"+dashboard.Templating.List[1].Name, jobs[0], "$__rate_interval", "2m")
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("%s has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			s.expectData(t, variables.Replace(target.Expr), target.LegendFormat)
		}
	}
}

func (s *site) checkAlerts(t *testing.T) {
	type rules struct {
		Groups []struct {
			Rules []struct {
				Name, Query string
				Annotations struct{ Summary string }
			}
		}
	}
	threshold := regexp.MustCompile(` (>|<|==) [\d.e+]+`)
	for _, rule := range ask[rules](t, s, "rules", nil).Groups[0].Rules {
		s.expectData(t, threshold.ReplaceAllString(rule.Query, ""), rule.Annotations.Summary)
		if got := s.numbers(t, rule.Query); len(got) > 0 && rule.Name != "LakecacheHitRateLow" { // the cache has only just warmed
			t.Errorf("%s holds on a healthy cluster: %v", rule.Name, got)
		}
		if !bytes.Contains(readFile(t, folder+"alerts_test.yaml"), []byte("- alertname: "+rule.Name+"\n")) {
			t.Errorf("no rule test makes %s fire", rule.Name)
		}
		if !bytes.Contains(readFile(t, manual), []byte("`"+rule.Name+"`")) {
			t.Errorf("the manual lacks %s", rule.Name)
		}
	}
}

func (s *site) checkManual(t *testing.T) {
	const marker = "-update -->\n"
	page := string(readFile(t, manual))
	want, _, _ := strings.Cut(page, marker)
	want += marker
	rows := map[string]string{}
	metadata := ask[map[string][]struct{ Type, Help string }](t, s, "metadata", nil)
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		if !strings.HasPrefix(name, "lakecache_") {
			continue
		}
		labels, isOnRouter := map[string]bool{}, map[bool]bool{}
		for _, series := range s.numbers(t, fmt.Sprintf("%s or %[1]s_count", name)) {
			isOnRouter[series["instance"] == s.Router().HTTP] = true
			for label := range series {
				labels[label] = true
			}
		}
		for _, label := range []string{"__name__", "job", "instance"} {
			delete(labels, label)
		}
		m, shown := metadata[name][0], strings.TrimPrefix(name, "lakecache_")
		if len(labels) > 0 {
			shown += "{" + strings.Join(slices.Sorted(maps.Keys(labels)), ",") + "}"
		}
		if (m.Type == "counter") != strings.HasSuffix(name, "_total") || (m.Type == "histogram") != (name == "lakecache_read_seconds") {
			t.Errorf("the manual's rule for types doesn't hold for %s, a %s", name, m.Type)
		}
		on := "both"
		if !isOnRouter[true] {
			on = "nodes"
		} else if !isOnRouter[false] {
			on = "routers"
		}
		rows[on] += fmt.Sprintf("| `%s` | %s |\n", shown, m.Help)
	}
	for _, on := range []string{"routers", "both", "nodes"} {
		want += fmt.Sprintf("\n| `lakecache_…` on %s | meaning |\n|---|---|\n%s", on, rows[on])
	}
	if *update {
		check(t, os.WriteFile(manual, []byte(want), 0o644))
	} else if page != want {
		t.Error("docs/monitoring.md is out of date: run go test -tags real ./test/real/monitoring -update")
	}
}
