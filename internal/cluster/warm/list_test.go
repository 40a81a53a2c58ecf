package warm

import (
	"errors"
	"fmt"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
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
