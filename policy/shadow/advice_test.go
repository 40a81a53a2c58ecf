package shadow_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
	"github.com/lakecache/lakecache/policy/shadow"
)

// watch returns the report of a node of 1,000 pages on which two tables are hot, and 20 rounds each
// bring a scan of a third and of the first one's old partitions.
func watch(hot lake.Scope, scanPages int64) shadow.Report {
	const mib = 1 << 20
	c, now := shadow.New(1000*mib, mib), time.Unix(1e9, 0)
	read := func(scope lake.Scope, file int, pages int64) {
		for page := range pages {
			c.Observe(shadow.Access{Scope: scope, File: uint64(file), Page: page, PageBytes: mib, ReadBytes: mib, Now: now})
		}
	}
	for round := range 20 {
		for n := 100; n > 97; n-- {
			read(lake.Scope(fmt.Sprint("lake/s/facts/n=", n)), n, 100)
		}
		read(hot, 0, 300)
		read(lake.Scope(fmt.Sprint("lake/s/facts/n=", 97-round)), 97-round, scanPages)
		read("lake/s/scan", round, scanPages)
	}
	return c.Report(now)
}

func TestAdvice(t *testing.T) {
	for _, hot := range []lake.Scope{"lake/s/hot", "lake/s", "lake/s/a \"b\": #c\n- é\x7f\u2028."} {
		one := watch(hot, 700)
		// Each node has room for its own hot pages, and three have no more to spare than one.
		advice := shadow.Advise(shadow.Merge(one, one, one))
		p, err := policy.Parse("advice", []byte(advice.Policy))
		if err != nil {
			t.Fatalf("%v\n%s", err, advice.Policy)
		}
		if want := 0.3 * 19 / 20; math.Abs(advice.HitRate-want) > 0.02 || math.Abs(advice.AdmitAllHitRate-want) > 0.02 {
			t.Errorf("want a hit rate of %.3f, also if all is admitted:\n%s", want, advice.Policy)
		}
		f := policy.NewFilter(p, 1<<30, 1<<20)
		var admitted []bool
		for _, scope := range []lake.Scope{hot, "lake/s/facts/n=100", "lake/s/facts/n=99", "lake/s/facts/n=98", "lake/s/facts/n=97", "lake/s/scan"} {
			admitted = append(admitted, f.Admit(scope, time.Now()))
		}
		if got := fmt.Sprint(admitted); got != "[true true true true false false]" {
			t.Errorf("admitted %s by\n%s", got, advice.Policy)
		}
	}
}

func TestAdviceWhenThereIsNothingToChoose(t *testing.T) {
	for want, r := range map[string]shadow.Report{"Nothing has been read": {}, "fits in the cache": watch("lake/s/hot", 1)} {
		text := shadow.Advise(r).Policy
		if _, err := policy.Parse("advice", []byte(text)); err != nil || !strings.Contains(text, want) || !strings.HasSuffix(text, "default: admit\n") {
			t.Errorf("%v, want %q in\n%s", err, want, text)
		}
	}
}
