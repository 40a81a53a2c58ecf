package keepwarm

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/warm"
	"github.com/lakecache/lakecache/policy"
)

type countedFS struct {
	fstest.MapFS
	listings int
}

func (c *countedFS) List(_ context.Context, folder string) (infos []*api.FileInfo, err error) {
	c.listings++
	entries, err := fs.ReadDir(c.MapFS, folder)
	for _, e := range entries {
		infos = append(infos, &api.FileInfo{Path: folder + "/" + e.Name(), Folder: e.IsDir(), Version: &api.Version{Length: 1}})
	}
	return infos, err
}

func names(files []warm.File) string {
	var all []string
	for _, f := range files {
		all = append(all, strings.TrimPrefix(f.Path, "t/"))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestOnlyTheNewestPartitionsAreListed(t *testing.T) {
	day := func(ago int) string { return "dt=" + time.Now().UTC().AddDate(0, 0, -ago).Format(time.DateOnly) + "/f" }
	two := policy.KeepWarm{NewestPartitions: 2}
	for _, c := range []struct {
		rule        policy.KeepWarm
		files, want string
		listings    int
	}{
		{policy.KeepWarm{}, "f a/f _tmp/f .staging/f _SUCCESS", "a/f f", 2},
		{two, "n=9/f n=10/f n=11/f n=12/_temporary/f n=8/f", "n=10/f n=11/f", 4},
		{two, "year=2022/month=12/f year=2023/month=11/f year=2023/month=12/f year=2024/month=1/f", "year=2023/month=12/f year=2024/month=1/f", 5},
		{two, "2024/01/30/f 2024/01/31/f 2024/02/01/f 2023/12/31/f", "2024/01/31/f 2024/02/01/f", 6},
		{policy.KeepWarm{NewestPartitions: 1}, "r=a/dt=2024-01-01/f r=a/dt=2024-01-02/f r=b/dt=2024-01-02/f", "r=a/dt=2024-01-02/f r=b/dt=2024-01-02/f", 5},
		{policy.KeepWarm{MaxPartitionAge: 72 * time.Hour}, fmt.Sprint(day(9), " ", day(5), " ", day(1)), day(1), 2},
	} {
		storage := &countedFS{MapFS: fstest.MapFS{}}
		for name := range strings.FieldsSeq(c.files) {
			storage.MapFS["t/"+name] = new(fstest.MapFile)
		}
		if got, err := newestOfFolder(t.Context(), storage, "t", c.rule); names(got) != c.want || storage.listings != c.listings || err != nil {
			t.Errorf("%s: got %q in %d listings, and %v; want %q in %d", c.files, names(got), storage.listings, err, c.want, c.listings)
		}
	}
}

func TestASnapshotKeepsItsMetadataOutsideTheWindow(t *testing.T) {
	all := []warm.File{{Path: "t/data/day=2024-01-01/f"}, {Path: "t/data/day=2024-01-02/f"}, {Path: "t/data/f"}, {Path: "t/metadata/m.avro"}}
	if got, want := names(newestOfTable(all, "t", policy.KeepWarm{NewestPartitions: 1})), "data/day=2024-01-02/f data/f metadata/m.avro"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
