package ctl

import (
	"fmt"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/digest"
)

func filterCases() map[string]string {
	return map[string]string{
		"day>=2024-01-31":              `day >= ["2024-01-31"]`,
		" at < 2024-01-31 10:00:00 ":   `at < ["2024-01-31 10:00:00"]`,
		`"a b" <> 'it''s, and so on'`:  `a b <> ["it's, and so on"]`,
		"region IN (eu,'x, y' , '')":   `region in ["eu" "x, y" ""]`,
		"day Is Not Null":              `day is not null []`,
		"day":                          "",
		"day =":                        "",
		"day => 1":                     "",
		"a = 1, 2":                     "",
		"a = 1 and b = 2":              "",
		"a = eu OR us":                 "",
		"a in ()":                      "",
		"a = 'open":                    "",
		"day = DATE '2024-01-31'":      "",
		"day between 2024 and 2025-01": "",
	}
}

func TestFilters(t *testing.T) {
	for filter, want := range filterCases() {
		var got string
		if p := parseFilter(filter); p != nil {
			got = fmt.Sprintf("%s %s %q", p.GetColumn(), p.GetOp(), p.GetValues())
		}
		if got != want {
			t.Errorf("%q gave %s, want %s", filter, got, want)
		}
	}
}

func FuzzFilter(f *testing.F) {
	for filter := range filterCases() {
		f.Add(filter)
	}
	f.Fuzz(func(t *testing.T, filter string) {
		if p := parseFilter(filter); p.GetColumn() != "" && len(filter) < 1000 {
			if _, err := digest.NewFilter([]*api.Predicate{p}); err != nil {
				t.Errorf("%q gave %v: %v", filter, p, err)
			}
		}
	})
}
