package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/lakecache/lakecache/internal/partition"
	"github.com/lakecache/lakecache/lake"
)

// An Explanation says what a policy does with one scope, and why.
type Explanation struct {
	Scope lake.Scope
	// Fields has admit, a quota for each level that has one, newest_partitions, max_partition_age and ttl,
	// and then pin and each cluster_quota if a rule gives them.
	Fields []Field
	// Partition says how the scope's partition is understood. It is empty if there is none.
	Partition string
}

// A Field is one setting in force.
type Field struct {
	Name, Value string
	// Rule is the scope of the rule that gave the value, or empty for a default.
	Rule string
	// Line is where the policy file gives the value, or zero for a built-in default.
	Line int
}

// Explain returns each field's value for the scope, and where it came from.
func (p *Policy) Explain(scope lake.Scope) Explanation {
	e := Explanation{Scope: scope, Partition: describePartition(scope.Partition())}
	add := func(f field, s setting, from *rule, suffix string) {
		e.Fields = append(e.Fields, Field{f.String(), f.format(s) + suffix, from.scope.String(), s.line})
	}
	v := p.resolve(scope)
	admit, from := v.admission()
	add(fieldAdmit, admit, from, "")
	var levels []lake.Scope // from the outside in
	for level := scope; level != ""; level = Parent(level) {
		levels = slices.Insert(levels, 0, level)
	}
	addQuotas := func(f field) {
		var last *rule // a nested schema and its parent may be one folder
		for _, level := range levels {
			if v := p.resolve(level); v.get(f).limits() && v.from[f] != last {
				last = v.from[f]
				on := string(level)
				if f == fieldClusterQuota {
					on = cmp.Or(last.group, on)
				}
				add(f, v.get(f), last, " on "+on)
			}
		}
	}
	addQuotas(fieldQuota)
	if len(e.Fields) == 1 {
		add(fieldQuota, v.get(fieldQuota), v.from[fieldQuota], "")
	}
	for _, f := range []field{fieldNewest, fieldMaxAge, fieldTTL} {
		add(f, v.get(f), v.from[f], "")
	}
	if v.get(fieldPin).given() {
		add(fieldPin, v.get(fieldPin), v.from[fieldPin], "")
	}
	addQuotas(fieldClusterQuota)
	return e
}

// String returns the explanation as a table for people.
func (e Explanation) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "scope\t%s\n", printable(string(e.Scope)))
	if e.Partition != "" {
		fmt.Fprintf(w, "partition\t%s\n", e.Partition)
	}
	w.Flush()
	for _, f := range e.Fields {
		source := "default"
		if f.Rule != "" {
			source = "rule " + printable(f.Rule)
		}
		if f.Line > 0 {
			source += fmt.Sprintf(", line %d", f.Line)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", f.Name, printable(f.Value), source)
	}
	w.Flush()
	return b.String()
}

// printable escapes control characters, which a path may hold.
func printable(s string) string {
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}

func describePartition(name string) string {
	switch p := partition.Parse(name); {
	case name == "":
		return ""
	case p.Dated():
		return fmt.Sprintf("from %s to %s UTC", p.Start.Format(time.DateTime), p.End.Format(time.DateTime))
	case p.Ordered():
		return "no date: ordered by its numbers and text, and max_partition_age doesn't apply"
	}
	return "its day can't be told from its month, so newest_partitions and max_partition_age don't apply"
}

func (f field) format(s setting) string {
	switch {
	case f == fieldAdmit:
		return [...]string{admitAlways: "true", admitNever: "false", admitAuto: "auto"}[s.value]
	case f == fieldPin:
		return strconv.FormatBool(s.value == 1)
	case s.value == unlimited || !s.given() && f != fieldTTL:
		return "none"
	case f.isQuota():
		return lake.Size(s.value).String()
	case f == fieldNewest:
		return strconv.FormatInt(s.value, 10)
	case s.value%int64(day) == 0:
		return fmt.Sprintf("%dd", s.value/int64(day))
	}
	return time.Duration(s.value).String()
}
