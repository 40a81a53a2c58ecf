package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lakecache/lakecache/lake"
)

const hex32 = "8f3a1c0de5b74a2f9c6d0e1f2a3b4c5d"

// scopeAfter returns a file's scope on a node that has seen some other paths.
func scopeAfter(p *Policy, path lake.Path, seen ...lake.Path) lake.Scope {
	return p.Scope(&Layout{}, path, func(folder lake.Path) bool {
		return slices.ContainsFunc(seen, func(p lake.Path) bool { table, ok := TableFolder(p); return ok && table == folder })
	})
}

func admits(p *Policy, scope lake.Scope) bool {
	return NewFilter(p, 1<<20, 1<<20).Admit(scope, time.Now())
}

func TestTablesAreRecognisedAtAnyDepth(t *testing.T) {
	for _, c := range []struct {
		marker, file lake.Path
		want         lake.Scope
	}{
		{"lake/warehouse/mart/orders/metadata/v1.metadata.json", "lake/warehouse/mart/orders/data/day=1/f", "lake/warehouse:mart/orders/day=1"},
		{"lake/warehouse/mart/items/metadata/snap-1.avro", "lake/warehouse/mart/items/data/f", "lake/warehouse:mart/items"},
		{"lake/a/B/c/T/_delta_log/", "lake/a/B/c/T/f", "lake/a:b:c/t"},
		{"lake/a/b/t/.hoodie/metadata/.hoodie/x", "lake/a/b/t/2024/01/05/f", "lake/a:b/t/2024/01/05"},
		{"lake/orders/metadata/1-x.gz.metadata.json", "lake/orders/data/day=1/f", "lake/orders/_/day=1"},
		{"lake/metadata/v1.metadata.json", "lake/data/f", "lake/_/_"},
		{"lake/w/hr.db/pay/_delta_log/0.json", "lake/w/hr.db/pay/f", "lake/hr/pay"},
		{"lake/s/t/metadata/v1.metadata.json", "lake/s/t/data/f", "lake/s/t"},
		{"", "lake/w/s/t-" + hex32 + "/data/f", "lake/w:s/t"},
		{"", "lake/env=prod/hr.db/pay/dt=1/f", "lake/hr/pay/dt=1"},
		{"", "lake/w/s/t/metadata/notes.json", "lake/w/s"},
	} {
		if got := scopeAfter(Default(), c.file, c.marker); got != c.want {
			t.Errorf("the scope of %s is %q, want %q", c.file, got, c.want)
		}
		if got := scopeAfter(Default(), c.marker); c.marker != "" && got != c.want.Table() {
			t.Errorf("the scope of %s is %q, want %q", c.marker, got, c.want.Table())
		}
	}
}

func TestRulesMatchWhatWasMeant(t *testing.T) {
	for _, c := range []struct {
		rule          string
		path, another lake.Path
	}{
		{"lake/s/pay-" + hex32, "lake/s/pay-" + hex32 + "/data/f", "lake/s/pay-0" + lake.Path(hex32[1:]) + "/data/f"},
		{"lake/s/pay-" + hex32, "lake/w/s.db/pay-" + hex32 + "/f", "lake/s/pay/f"},
		{"lake/warehouse/hr/pay", "lake/warehouse/hr/pay/f", "lake/warehouse/hr/staff/f"},
		{"lake/warehouse/hr/pay", "lake/warehouse/hr.db/pay/dt=1/f", "lake/hr/pay/f"},
		{"lake/Warehouse/HR.db/Pay", "lake/warehouse/hr.db/pay/f", "lake/other/hr.db/pay/f"},
		{"lake/warehouse:hr/pay", "lake/warehouse/hr/pay/f", "lake/hr/pay/f"},
		{"lake/warehouse/hr/pay/dt=1", "lake/warehouse/hr/pay/dt=1/f", "lake/warehouse/hr/pay/dt=2/f"},
		{"lake.hr.pay", "lake/hr.db/pay/f", "lake/hr.db/staff/f"},
		{"lake/hr.pay", "lake/hr/pay/f", "lake/hr/staff/f"},
		{"my.lake.hr.pay/dt=1", "my.lake/hr/pay/dt=1/f", "my.lake/hr/pay/dt=2/f"},
		{"my.data.lake", "my.data.lake/hr/pay/f", "lake/hr/pay/f"},
		{"lake/hr/pay", "lake/env=prod/hr.db/pay/f", "lake/env=prod/hr.db/staff/f"},
		{"lake/hr/pay", "lake/env=prod/hr/pay/f", "lake/env=prod/hr/staff/f"},
		{"lake/mart/orders", "lake/warehouse/mart/orders/data/f", "lake/warehouse/mart/items/data/f"},
		{"lake/orders/_", "lake/orders/data/f", "lake/items/data/f"},
		{"lake/orders/data", "lake/orders/data/f", "lake/orders/metadata/v1.metadata.json"},
		{"lake/s/t/ts=2024-01-05 10:00+01:00", "lake/s/t/ts=2024-01-05 10%3A00+01%3A00/f", "lake/s/t/ts=2024-01-05 11%3A00/f"},
		{"lake/s/t/ts=2024-01-05 10:00+01:00", "lake/s/t/data/ts=2024-01-05+10%3A00%2B01%3A00/f", "lake/s/t/data/f"},
		{"lake/s/t/city=São Paulo", "lake/s/t/city=S%C3%A3o%20Paulo/f", "lake/s/t/city=Sao/f"},
		{"lake/s/t/zone=Europe/Paris/h=1", "lake/s/t/zone=Europe%2FParis/h=1/f", "lake/s/t/zone=Europe/h=1/f"},
		{"lake/s/t/a=%2A", "lake/s/t/a=%2a/f", "lake/s/t/a=b/f"},
		{"lake/s/t/a=x%3Ay", "lake/s/t/a=x%3Ay/f", "lake/s/t/a=x/f"},
	} {
		for _, seen := range [][]lake.Path{nil, {"lake/orders/metadata/v1.metadata.json", "lake/warehouse/mart/orders/_delta_log/", "lake/warehouse/hr/pay/.hoodie/"}} {
			forbid := mustParse(t, fmt.Sprintf("rules: [{scope: %q, admit: false}]", c.rule))
			if admits(forbid, scopeAfter(forbid, c.path, seen...)) || !admits(forbid, scopeAfter(forbid, c.another, seen...)) {
				t.Errorf("after %v, %s doesn't forbid just %s", seen, c.rule, c.path)
			}
			pin := mustParse(t, fmt.Sprintf("rules: [{scope: %q, pin: true}]", c.rule))
			if !pin.Pinned(scopeAfter(pin, c.path, seen...)) || pin.Pinned(scopeAfter(pin, c.another, seen...)) {
				t.Errorf("after %v, %s doesn't pin just %s", seen, c.rule, c.path)
			}
		}
	}
}

func TestExceptionsAcrossSpellings(t *testing.T) {
	for rules, want := range map[string]bool{
		"{scope: lake, admit: false}, {scope: lake/hr/pay, admit: true}":                       true,
		"{scope: lake/hr, admit: false}, {scope: lake/hr/pay, admit: true}":                    true,
		"{scope: lake/backup, admit: false}, {scope: lake/backup/hr/pay, admit: true}":         true,
		"{scope: lake/backup, admit: false}, {scope: lake/hr/pay, admit: true}":                false,
		"{scope: lake/backup/hr, admit: true}, {scope: lake/hr, admit: false}":                 false,
		"{scope: lake/backup/hr, admit: true}, {scope: '*/*/p*', admit: false}":                false,
		"{scope: lake/backup, quota: 0}, {scope: lake/hr, quota: 1GB}":                         false,
		"{scope: 'lake/*/*', admit: false}, {scope: lake/backup/hr, admit: true, quota: 10GB}": true,
	} {
		p := mustParse(t, "rules: ["+rules+"]")
		for _, seen := range []lake.Path{"", "lake/backup/hr/pay/_delta_log/"} {
			if got := admits(p, scopeAfter(p, "lake/backup/hr/pay/f", seen)); got != want {
				t.Errorf("%s, after %q: admitted is %v", rules, seen, got)
			}
		}
	}
}

// Whatever is recognised, a rule holds wherever it does by position, and nothing is cached that would be
// forbidden once more is known.
func TestRecognitionLosesNoRule(t *testing.T) {
	names := []string{"a", "b", "c", "a.db", "data", "k=1", "b-" + hex32}
	rapid.Check(t, func(t *rapid.T) {
		folders := rapid.SliceOfN(rapid.SampledFrom(names), 1, 5).Draw(t, "folders")
		path := lake.Path("lake/" + strings.Join(folders, "/") + "/f")
		table := folders[:rapid.IntRange(0, len(folders)).Draw(t, "depth")]
		if len(table) > 0 && table[len(table)-1] == "k=1" {
			t.Skip("a partition's folder")
		}
		marker := lake.Path(strings.Join(slices.Concat([]string{"lake"}, table, []string{"_delta_log/"}), "/"))
		rule := "lake/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(append(names, "*")), 0, 4).Draw(t, "rule"), "/")
		forbid, _ := Parse("p", fmt.Appendf(nil, "rules: [{scope: %q, admit: false}]", rule))
		pin, _ := Parse("p", fmt.Appendf(nil, "rules: [{scope: %q, pin: true}]", rule))
		positional := new(Layout).Scope(path)
		before, after := scopeAfter(forbid, path), scopeAfter(forbid, path, marker)
		forbids := func(s lake.Scope) bool { return forbid.forbidder(s) != nil }
		if forbids(positional) && !forbids(after) || forbids(after) && !forbids(before) {
			t.Errorf("%s isn't forbidden throughout, as %s, %s and %s", path, positional, before, after)
		}
		scope := scopeAfter(pin, path, marker)
		if pin.Pinned(positional) && !pin.Pinned(scope) || !new(Layout).Implies(path, scope) {
			t.Errorf("%s loses its pin as %s, or doesn't imply that", path, scope)
		}
	})
}

func TestQuotasNestByFolder(t *testing.T) {
	p := mustParse(t, `rules:
  - {scope: lake/warehouse, quota: 9GiB, ttl: 1d}
  - {scope: lake/warehouse/mart, quota: 5GiB, ttl: 2d}
  - {scope: lake/mart/orders, quota: 1GiB, ttl: 3d, pin: true}
  - {scope: [other/x, lake/mart/*], cluster_quota: 4GiB}
`)
	const want = "true, 9.0 GiB on lake/warehouse, 5.0 GiB on lake/warehouse/mart, 1.0 GiB on lake/warehouse:mart/orders, " +
		"none, none, 3d, true, 4.0 GiB on lake/mart/*, other/x"
	if got := values(p, scopeAfter(p, "lake/warehouse/mart/orders/dt=1/f")); got != want {
		t.Errorf("got %s", got)
	}
}

func TestUnmatchedRulesHaveTheNearestScope(t *testing.T) {
	p := mustParse(t, `rules:
  - {scope: lake/hr/pya, admit: false}
  - {scope: [lake.hr.pay, sales/orders], pin: true}
  - {scope: lake/hr/pay/dt=2024-1-5, ttl: 1d}
  - {scope: "*/mart/item", ttl: 1d}
`)
	known := []lake.Scope{"lake/hr/pay/dt=2024-01-05", "lake/hr/pay/dt=2023-12-31", "lake/sales/orders", "lake/w:mart/items"}
	want := []string{
		`policy.yaml:2: the rule for "lake/hr/pya" matches nothing; the nearest scope is "lake/hr/pay"`,
		`policy.yaml:3: the rule for "sales/orders" matches nothing; the nearest scope is "lake/sales/orders"`,
		`policy.yaml:4: the rule for "lake/hr/pay/dt=2024-1-5" matches nothing; the nearest scope is "lake/hr/pay/dt=2024-01-05"`,
		`policy.yaml:5: the rule for "*/mart/item" matches nothing; the nearest scope is "lake/w:mart/items"`,
	}
	if got := fmt.Sprint(p.Unmatched(known, false)); got != fmt.Sprint(want) {
		t.Errorf("got %s", got)
	}
	if got := p.Unmatched(known, true); len(got) != 3 {
		t.Errorf("by tables alone: %v", got)
	}
}

func TestDoubtfulValuesAreWarnedOf(t *testing.T) {
	p := mustParse(t, "ttl: 1M\nrules:\n- {scope: a, quota: 500}\n- {scope: b, cluster_quota: 1.500GB}\n- {scope: c, max_partition_age: 3m}\n"+
		"- {scope: d, newest_partitions: 010}\n- {scope: 'e, f', pin: true}\n- {scope: g, quota: 500B, cluster_quota: 90Mb, ttl: 1m, max_partition_age: 3min}")
	want := []string{"1: ttl: the M in 1M is minutes", "3: quota: 500 has no unit", "4: cluster_quota: the point in 1.500GB",
		"5: max_partition_age: 3m is minutes", "6: newest_partitions: 010 starts with a zero", "7: scope: a comma"}
	if !slices.EqualFunc(p.Warnings(), want, func(got, want string) bool { return strings.HasPrefix(got, "policy.yaml:"+want) }) {
		t.Errorf("got %q", p.Warnings())
	}
}

func TestPinsAndClusterQuotas(t *testing.T) {
	p := mustParse(t, `default: skip
pin_share: 30 %
rules:
  - {scope: lake/s/a, pin: true}
  - {scope: lake/s/a/dt=1, pin: false}
  - {scope: lake/s/b, pin: true, ttl: 1d}
  - {scopes: [b/s/t, a/s/t], cluster_quota: 90MB}
  - {scope: c/*, cluster_quota: 1MB}
`)
	if p.PinShare() != 0.3 || !p.Pinned("lake/s/a/dt=2") || p.Pinned("lake/s/a/dt=1") || !admits(p, "lake/s/a") || !admits(p, "a/s/t") {
		t.Error("pins aren't inherited, excepted and admitted")
	}
	if p.TTL("lake/s/a") != lake.Never || p.TTL("lake/s/b") != day {
		t.Errorf("pinned tables last %v and %v", p.TTL("lake/s/a"), p.TTL("lake/s/b"))
	}
	for scope, want := range map[lake.Scope]ClusterQuota{"a/s/t": {"a/s/t, b/s/t", 90e6}, "b/s/t": {"a/s/t, b/s/t", 90e6}, "c/x": {"c/x", 1e6}, "c/x/t": {}} {
		if got, _ := p.ClusterQuota(scope); got != want || !p.UnderClusterQuota(scope) {
			t.Errorf("the cluster quota of %s is %v", scope, got)
		}
	}
}

// BenchmarkScope is the cost of a scope, which a miss and a version check pay, and a hit doesn't.
func BenchmarkScope(b *testing.B) {
	for name, p := range map[string]*Policy{"no rules": Default(), "rules": mustParse(b, layeredPolicy)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				scopeAfter(p, "lake/warehouse/mart/orders/data/dt=2024-01-05/f.parquet")
			}
		})
	}
}

// A quota on any folder above a file either counts the file, or is said to match nothing.
func TestNoQuotaMissesInSilence(t *testing.T) {
	const pin = "{scope: lake/sales/orders, pin: true}"
	for _, c := range []struct {
		quota, other string
		table        lake.Path
		want         lake.Scope
		counts       bool
	}{
		{"lake/w/sales", "", "lake/w/sales.db/orders", "lake/w:sales.db/orders", true},
		{"lake/user/hive/w/sales.db", pin, "lake/user/hive/w/sales.db/orders", "lake/user:hive:w:sales.db/orders", true},
		{"lake/a/b/c", "", "lake/a/b/c/sales/orders", "lake/a:b/c", true},
		{"lake/a/b/c", pin, "lake/a/b/c/sales/orders", "lake/a:b:c:sales/orders", false},
		{"lake/w", "{scope: lake/w/sales/orders, pin: true}", "lake/w/sales.db/orders", "lake/w:sales.db/orders", false},
	} {
		for _, key := range []string{"quota", "cluster_quota"} {
			p := mustParse(t, fmt.Sprintf("rules: [{scope: %s, %s: 1GiB}, %s]", c.quota, key, c.other))
			scope := scopeAfter(p, c.table+"/f", c.table+"/_delta_log/")
			counts := strings.Contains(values(p, scope), "1.0 GiB")
			f := NewFilter(p, 1<<20, 1<<20)
			f.Admit(scope, time.Now())
			warned := len(f.Unmatched(func() []lake.Scope { return []lake.Scope{scope} })) > 0
			if scope != c.want || counts != c.counts || warned == counts || p.Pinned(scope) != (c.other != "") {
				t.Errorf("with a %s on %s, %s is %s: %s, and warned is %v", key, c.quota, c.table, scope, values(p, scope), warned)
			}
		}
	}
}

func TestAFolderInsideATableStaysForbidden(t *testing.T) {
	const marker = "lake/s/t/metadata/v1.metadata.json"
	for rule, want := range map[string]bool{"lake/s/t/data": false, "lake/s/t/data/day=1": false, "lake/s/t/data/day=2": true, "*/*/data": true} {
		p := mustParse(t, fmt.Sprintf("rules: [{scope: %q, admit: false}]", rule))
		if got := admits(p, scopeAfter(p, "lake/s/t/data/day=1/f", marker)); got != want {
			t.Errorf("under %s, admitted is %v", rule, got)
		}
	}
}
