package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

const (
	// namedSettings is how many settings a finding spells out before it counts the rest.
	namedSettings = 4
	// fewChecks are too few version checks to give advice on.
	fewChecks = 20
)

// settings makes one finding for each group of nodes that differ from the usual in the same way.
func (e *examination) settings() {
	ids := e.answered()
	values := map[string]map[string]string{} // by setting, then by node
	for id, check := range e.checks {
		all := map[string]string{"version": check.GetStatus().GetVersion()}
		maps.Copy(all, check.GetStatus().GetSettings())
		for name, value := range all {
			if values[name] == nil {
				values[name] = map[string]string{}
			}
			values[name][id] = value
		}
	}
	differences := map[string][]string{} // by node
	for _, name := range slices.Sorted(maps.Keys(values)) {
		holders, usual := holdersOf(ids, values[name])
		for value, odd := range holders {
			if value == usual {
				continue
			}
			text := fmt.Sprintf("%s is %s, but %s on %s", name, value, usual, someIDs(holders[usual]))
			for _, id := range odd {
				differences[id] = append(differences[id], text)
			}
		}
	}

	groups := map[string]string{} // the first node with those differences
	for _, id := range ids {
		texts := differences[id]
		if len(texts) == 0 {
			continue
		}
		whole := strings.Join(texts, "\n")
		if groups[whole] == "" {
			groups[whole] = id
		}
		severity, remedy := Warning, "Unless a rollout is under way, make them alike. Reads are right meanwhile, but may miss more."
		if i := slices.IndexFunc(texts, func(text string) bool { return strings.HasPrefix(text, "mount ") }); i >= 0 {
			severity, remedy = Problem, "Give every node the same --mount flags. Until then a read may fail or differ, by which node gets it."
			texts = slices.Concat(texts[i:], texts[:i])
		}
		if more := len(texts) - namedSettings; more > 0 {
			texts = append(texts[:namedSettings], fmt.Sprintf("and %s, which each node's /v1/status lists", english.Plural(more, "more setting", "")))
		}
		e.note(severity, "settings_differ", groups[whole], strings.Join(texts, "; "), remedy, id)
	}
}

// holdersOf groups nodes by their value of one setting, and returns the value that most have.
func holdersOf(ids []string, byNode map[string]string) (holders map[string][]string, usual string) {
	holders = map[string][]string{}
	for _, id := range ids {
		value, ok := byNode[id]
		if !ok {
			value = "unset"
		}
		if holders[value] = append(holders[value], id); len(holders[value]) > len(holders[usual]) {
			usual = value
		}
	}
	return holders, usual
}

// endpoints finds the buckets that nodes seek in different places. Pages are known by their URI
// alone, so those nodes would pass two stores' files to each other as one's.
func (e *examination) endpoints() {
	holders := map[string]map[string][]string{} // by bucket, then by endpoint
	for _, id := range e.answered() {
		for bucket, endpoints := range e.checks[id].GetReport().GetEndpoints() {
			if holders[bucket] == nil {
				holders[bucket] = map[string][]string{}
			}
			for endpoint := range strings.SplitSeq(endpoints, " ") {
				endpoint = cmp.Or(endpoint, "the default endpoint")
				holders[bucket][endpoint] = append(holders[bucket][endpoint], id)
			}
		}
	}
	buckets := map[string][]string{} // by the way in which the nodes are split
	for _, bucket := range slices.Sorted(maps.Keys(holders)) {
		var places []string
		for _, endpoint := range slices.Sorted(maps.Keys(holders[bucket])) {
			places = append(places, endpoint+" on "+someIDs(holders[bucket][endpoint]))
		}
		if len(places) > 1 {
			split := someIDs(places)
			buckets[split] = append(buckets[split], bucket)
		}
	}
	for split, names := range buckets {
		ids := slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(holders[names[0]]))...))))
		e.note(Problem, "endpoints_differ", names[0], fmt.Sprintf("%s %s: at %s", english.PluralWord(len(names), "bucket", ""), someIDs(names), split),
			"Give a bucket the same endpoint in every mount and on every node. If those are two stores, a read may get either's bytes.", ids...)
	}
}

// versionChecks suggests the settings that save version checks, if those are most of the origin's load.
func (e *examination) versionChecks() {
	var recent lake.Tally
	trusting := false
	for _, check := range e.checks {
		recent.Add(wire.ParseTally(check.GetRecent()))
		for name, value := range check.GetStatus().GetSettings() {
			trusting = trusting || name == "immutable-for" || strings.Contains(value, "immutable_for=")
		}
	}
	checks, all := recent.OriginCalls[lake.CallHead], recent.OriginCalls.Total()
	if checks <= fewChecks || 2*checks <= all {
		return
	}
	remedy := "Add immutable_for=1h&stale_if_error=1h to the mounts, or --immutable-for 1h --stale-if-error 1h. " +
		"Table formats' data files then need no check, and cached files outlive an outage of the origin."
	if trusting {
		remedy = "cachectl tables shows whose they are. Name files that are never rewritten with immutable=GLOB, " +
			"on mounts that have immutable_for=1h and stale_if_error=1h."
	}
	e.note(Warning, "version_checks", "", fmt.Sprintf("version checks were %d of the origin's %d requests in the last %v minutes, and reads waited %v for them",
		checks, all, recentWindow.Minutes(), recent.CheckTime.Round(time.Millisecond)), remedy)
}
