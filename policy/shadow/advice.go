package shadow

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// Advice is a policy that suits the traffic of a report.
type Advice struct {
	// Policy is the text of a policy file, with the reasons as comments.
	Policy string
	// HitRate is predicted for that policy, and AdmitAllHitRate for admitting everything. Both are for
	// the node's own eviction, over all of the report's reads.
	HitRate, AdmitAllHitRate float64
}

// Advise chooses the tables, and the number of newest partitions of each, that are read again often
// enough to repay their writes. It sets no quotas: tables that earn their room do better sharing it.
func Advise(r Report) Advice {
	all := everything(&r)
	a := Advice{AdmitAllHitRate: all.hitRate(&r)}
	a.HitRate = a.AdmitAllHitRate
	var body string
	switch p := choose(&r); {
	case len(r.Tables) == 0:
		body = "# Nothing has been read yet: ask again after some typical traffic.\ndefault: admit\n"
	case fits(&r):
		body = "# All that was read fits in the cache, so no filter is needed.\ndefault: admit\n"
	case slices.Max(p) == 0:
		body = "# No table is read again often enough to repay its writes.\ndefault: admit\n"
	default:
		a.HitRate = p.hitRate(&r)
		body = "default: admit\nrules:\n" + p.rules(&r)
	}
	a.Policy = fmt.Sprintf("# From %s read in %s. Nodes: %d, with %s in all.\n", lake.Size(r.ReadBytes), r.Window.Round(time.Second), r.Nodes, lake.Size(r.CapacityBytes)) +
		fmt.Sprintf("# Predicted hit rate: %.1f%% (%.1f%% if everything is admitted).\n", 100*a.HitRate, 100*a.AdmitAllHitRate) + body
	return a
}

// hitRate counts the reads of unlisted tables as misses.
func (p plan) hitRate(r *Report) float64 {
	var listedBytes int64
	for i := range r.Tables {
		listedBytes += r.Tables[i].ReadBytes
	}
	return p.predict(r) * float64(listedBytes) / float64(max(r.ReadBytes, listedBytes, 1))
}

// rules writes a rule for every table, so that the reader sees why each one is in or out.
func (p plan) rules(r *Report) string {
	var b strings.Builder
	written := make(map[string]bool)
	for i, t := range r.Tables {
		// A caller's own scope may be spelled "sales.db", which a rule reads as "sales".
		name := strings.Replace(string(t.Scope)+"/", ".db/", "/", 1)
		if t.Scope == "" || written[name] {
			continue
		}
		written[name] = true
		fmt.Fprintf(&b, "  # %s read, working set %s, %d file changes, %.0f%% hits if it had the whole cache\n",
			lake.Size(t.ReadBytes), lake.Size(t.WorkingSetBytes), t.Changes, 100*t.HitRate(r.CapacityBytes/int64(max(r.Nodes, 1))))
		lastTier := p.lastTier(r, i)
		fmt.Fprintf(&b, "  - scope: %q\n    admit: %t\n", t.Scope, lastTier >= 0)
		if lastTier > 0 && lastTier < Tiers-1 {
			fmt.Fprintf(&b, "    newest_partitions: %d\n", newestIn(lastTier))
		}
	}
	return b.String()
}
