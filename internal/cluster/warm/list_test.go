package warm

import (
	"errors"
	"fmt"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
)

func TestAScopeAloneFindsItsMounts(t *testing.T) {
	cluster := &api.ClusterResponse{Mounts: []*api.Mount{{Name: "lake", Uri: "s3://lake"}, {Name: "team-*", Uri: "s3://team-*"}}}
	roots := func(scope lake.Scope) ([]lake.Path, error) {
		mounts, err := mountsOf(cluster)
		if err != nil {
			t.Fatal(err)
		}
		return rootsOf(mounts, "", scope)
	}
	for scope, want := range map[lake.Scope]string{"lake/s/t": "[lake]", "team-red/s": "[team-red]", "other/s": "[]"} {
		if got, err := roots(scope); fmt.Sprint(got) != want || err != nil {
			t.Errorf("%s has the roots %v, %v; want %s", scope, got, err, want)
		}
	}
	cluster.Mounts[1].ScopePattern = "{database}/{table}"
	if _, err := roots("lake/s/t"); !errors.Is(err, lake.ErrInvalid) {
		t.Errorf("a scope that any bucket may have gives %v", err)
	}
}

func TestAWalkSkipsOnlyFoldersOutsideTheScope(t *testing.T) {
	const suffixed = "pay-8f3a1c0de5b74a2f9c6d0e1f2a3b4c5d"
	for _, c := range []struct {
		scope           lake.Scope
		inside, outside lake.Path
	}{
		{"lake/hr/pay", "lake/w/hr.db", "lake/w/hr.db/staff"},
		{"lake/hr/pay", "lake/env=prod/hr.db", "lake/env=prod/sales.db"},
		{"lake/w/hr.db/pay", "lake/w/hr.db/pay", "lake/w/sales.db"},
		{"lake/hr/" + suffixed, "lake/hr.db/" + suffixed, "lake/hr.db/staff"},
	} {
		if layout := new(policy.Layout); isOutside(layout, c.inside, c.scope) || !isOutside(layout, c.outside, c.scope) {
			t.Errorf("a walk for %s must enter %s, and skip %s", c.scope, c.inside, c.outside)
		}
	}
}
