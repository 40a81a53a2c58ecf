package policy

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	samplePolicy = `default: skip
ttl: 36h
rules:
  - scope: lake/sales/orders
    admit: true
    quota: 50GiB
    newest_partitions: 7
    max_partition_age: 14d
`
	sampleUber = `{"databases":[{"name":"sales","tables":[{"name":"orders","maxCachedPartitions":7},{"name":"items"}]},{"name":"dims","tables":[]}]}`
)

func mustParse(t testing.TB, text string) *Policy {
	t.Helper()
	p, err := Parse("policy.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// values returns the fields in force for a scope, on one line.
func values(p *Policy, scope lake.Scope) string {
	var all []string
	for _, f := range p.Explain(scope).Fields {
		all = append(all, f.Value)
	}
	return strings.Join(all, ", ")
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	const want = "true, 50 GiB on lake/sales/orders, 7, 14d, 36h0m0s"
	for _, edit := range [][2]string{
		{"\n", "\n"}, {"\n", "\r\n"}, {"\n", "  \n\n"}, {"default", "\ufeffdefault"}, {"default", "---\n# note\ndefault"}, {"14d\n", "14d"},
		{"50GiB", "50 GiB"}, {"50GiB", "50gi"}, {"50GiB", `"50Gi"`}, {"50GiB", "53687091200"},
		{"lake/sales/orders", "Lake/SALES/Orders"}, {"lake/sales/orders", "/lake/sales.db/orders/"},
		{"newest_partitions", "newestPartitions"}, {"newest_partitions", "Newest-Partitions"}, {"skip", "Skip"}, {"true", "Yes"}, {"7", `"7"`},
		{"14d", "2 weeks"}, {"14d", "14 Days"}, {"36h", "1d 12h"}, {"36h", "1.5d"},
	} {
		if got := values(mustParse(t, strings.ReplaceAll(samplePolicy, edit[0], edit[1])), "lake/sales/orders"); got != want {
			t.Errorf("with %q for %q: %s", edit[1], edit[0], got)
		}
	}
	if quota, _ := mustParse(t, "rules: [{scope: lake, quota: 50GB}]").Quota("lake"); quota != 50e9 {
		t.Errorf("50GB is %d bytes", quota)
	}
	for _, text := range []string{"# no rules yet\n", "rules:\n", "{}"} {
		if got, want := values(mustParse(t, text), "lake"), values(Default(), "lake"); got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestUberFilter(t *testing.T) {
	windows := "\ufeff" + strings.NewReplacer("[", "[\r\n\t", "sales", "Sales", "orders", "ORDERS").Replace(sampleUber)
	for _, text := range []string{sampleUber, windows} {
		f := NewFilter(mustParse(t, text), 1<<30, 1<<20)
		// It is still the 19th in California.
		now := time.Date(2024, 1, 20, 1, 0, 0, 0, time.UTC).In(time.FixedZone("PST", -8*3600))
		for scope, want := range map[lake.Scope]bool{
			"lake/sales/orders/dt=2024-01-20": true, "other/sales/orders/2024/01/13": true, "lake/sales/orders/dt=2024-01-13/hour=00": true,
			"lake/sales/orders/dt=2024-01-12": false, "lake/sales/orders/dt=2024-01-12/hour=23": false, "lake/sales/orders": true,
			"lake/sales/items/dt=1999-01-01": true, "lake/dims/any": true, "lake/sales/unlisted": false, "lake/unlisted/orders": false,
		} {
			if got := f.Admit(scope, now); got != want {
				t.Errorf("Admit(%s) = %v", scope, got)
			}
		}
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	const rule = "rules:\n  - scope: lake/s/t\n"
	for _, c := range []struct{ text, want string }{
		{rule + "    qouta: 1GB\n", `3: unknown key "qouta" (known: scope, admit, quota,`},
		{"default: admit\r\nrule: []\r\n", `2: unknown key "rule"`},
		{rule + "    quota: -5GB\n", `3: quota: "-5GB" is not a size`},
		{rule + "    quota: 1,5GB\n", `3: quota: "1,5GB" is not a size`},
		{rule + "    quota:\n", `3: "quota" takes one value`},
		{rule + "    newest_partitions: 0\n", `3: newest_partitions: "0" is not a count`},
		{rule + "    ttl: 7\n", `3: ttl: "7" is not a duration with a unit`},
		{rule + "    ttl: -1h\n", `3: ttl: "-1h" is not a duration`},
		{rule + "    ttl: 0s\n", `3: ttl: zero would keep nothing`},
		{rule + "    ttl: 1h\n    TTL: 2h\n", `4: "ttl" is given twice, here and at line 3`},
		{rule, `2: the rule for "lake/s/t" sets nothing`},
		{"\ndefault: maybe\n", `2: default: "maybe" is not`},
		{"rules:\n  - admit: true\n", `2: "scope" is missing`},
		{"rules:\n  - {scope: 's3://b/t', admit: true}\n", `2: a scope is database/schema`},
		{"rules:\n  scope: lake\n", `2: "rules" takes a list`},
		{"rules:\n  - scope: */s/t\n", `2: not valid YAML`},
		{"rules:\n\t- scope: a\n", `2: not valid YAML: found character that cannot start any token; indent with spaces`},
		{"default: admit\n\n# caf\xe9\n", `3: not valid YAML`},
		{"default: admit\n---\ndefault: skip\n", `2: a second YAML document`},
		{"```yaml\n", `1: not valid YAML: found character that cannot start any token; remove the Markdown fence`},
		{"default:\u00a0skip\nttl: 1d\n", `2: not valid YAML: mapping values are not allowed in this context; a colon is followed by a no-break`},
		{" \n", `1: the file is empty`},
		{"hello\n", `1: expected "key: value" pairs`},

		{rule + "    admit: true\n  - scope: LAKE/s/T\n    admit: false\n", `5: admit: false for "lake/s/t" contradicts true for "lake/s/t" at line 3`},
		{"rules:\n- {scope: a/x*, ttl: 1d}\n- {scope: a/*y, ttl: 2d}\n", `3: ttl: 2d for "a/*y" contradicts 1d for "a/x*" at line 2`},
		{rule + "    admit: false\n    quota: 1GB\n", `4: quota for "lake/s/t" contradicts line 3`},
		{rule + "    admit: true\n    quota: 0\n", `4: a quota of zero`},
		{rule + "    quota: 2GiB\n  - {scope: lake/*, quota: 1GiB}\n", `3: the quota of 2.0 GiB for "lake/s/t" contradicts the quota of 1.0 GiB for "lake/s" at line 4`},
		{"rules:\n- {scope: a/b/c/dt=1, newest_partitions: 2}\n", `2: newest_partitions counts a table's partitions`},

		{rule + "    pin: true\n    admit: false\n", `3: pin for "lake/s/t" contradicts line 4`},
		{rule + "    cluster_quota: 0\n", `3: cluster_quota: zero would keep nothing`},
		{rule + "    cluster_quota: 1GB\n  - {scope: [lake/s/t, b], cluster_quota: 1GB}\n", `4: "lake/s/t" shares the cluster quota at line 3`},
		{"pin_share: 0.5\n", `1: pin_share: "0.5" is not a whole percentage`},
		{"rules:\n- {scope: [], pin: true}\n", `2: "scope" takes one value`},
		{rule + "    keep_warm: true\n", `3: keep_warm needs the table's folder`},
		{rule + "    location: lake/s/t\n", `3: "location" does nothing without`},
		{rule + "    keep_warm: true\n    location: lake/s/t\n    warm_rate: 0\n", `5: warm_rate: it takes the bytes`},
		{rule + "    keep_warm: true\n    location: lake/s/t\n    admit: false\n", `2: keep_warm for "lake/s/t" contradicts line 5`},

		{`{"databases":[{"name":"s","tables":[` + "\n" + `{"name":"t","maxCachedPartitions":-1}]}]}`, `2: maxCachedPartitions: "-1" is not`},
		{`{"databases":[` + "\n" + `{"name":"s","table":[]}]}`, `2: unknown key "table" (known: name, tables)`},
		{`{"databases":[{"tables":[]}]}`, `1: "name" is missing`},
		{"default: admit\ndatabases: []\n", `2: "databases" makes this`},
	} {
		if _, err := Parse("p.yaml", []byte(c.text)); err == nil || !strings.HasPrefix(err.Error(), "p.yaml:"+c.want) {
			t.Errorf("%q:\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}

func TestLimits(t *testing.T) {
	globs := "rules:\n"
	for i := range maxGlobRules + 1 {
		globs += fmt.Sprintf("- {scope: a/t%d*, admit: true}\n", i)
	}
	repeated := "databases:\n- &d {name: s, tables: [&t {name: t}" + strings.Repeat(", *t", 400) + "]}\n" + strings.Repeat("- *d\n", 400)
	for want, text := range map[string]string{
		"limit of 4 MiB": strings.Repeat("#", maxFileBytes+1), "limit of 1000 rules": globs, "limit of 100000 rules": repeated,
	} {
		if _, err := Parse("p", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(samplePolicy)
	f.Add(sampleUber)
	f.Add("rules:\n- &a {scope: '*/x*y', quota: 0}\n- *a\n- {scope: 'a/*', ttl: never}\n")
	located := regexp.MustCompile(`^p:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text string) {
		p, err := Parse("p", []byte(text))
		if err != nil && !located.MatchString(err.Error()) {
			t.Errorf("no line in %q", err)
		}
		if err == nil && (p.TTL("lake/sales/orders") <= 0 || p.Explain("lake/sales/orders/dt=1").String() == "") {
			t.Errorf("%q gives %s", text, values(p, "lake/sales/orders"))
		}
	})
}
