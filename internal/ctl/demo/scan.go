package demo

import (
	"context"
	"fmt"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
	"github.com/lakecache/lakecache/lake"
)

// workers is how many splits run at once.
const workers = 4

// listSplits makes a split of each file, all of which are smaller than a section.
func listSplits(ctx context.Context, c *client.Client) (splits []*api.Split, err error) {
	err = fs.WalkDir(c.FS(ctx, client.Options{}), "lake", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			splits = append(splits, &api.Split{Path: path, Length: info.Size()})
		}
		return err
	})
	return splits, err
}

// place returns the node that each split should run on.
func (d *demo) place(ctx context.Context) ([]*api.Placement, error) {
	response, err := d.client.Place(ctx, &api.PlaceRequest{Splits: d.splits})
	return response.GetPlacements(), err
}

// scan does what a query engine would: it places the splits, reads each on its node, and sums a
// column. It fails unless the sum is right.
func (d *demo) scan(ctx context.Context, queryID string) (lake.Tally, error) {
	placements, err := d.place(ctx)
	if err != nil {
		return lake.Tally{}, err
	}
	query := &client.Query{ID: queryID}
	var cents atomic.Int64
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(workers)
	for i, split := range d.splits {
		g.Go(func() error {
			f, err := d.client.Open(ctx, split.GetPath(), client.Options{Query: query, Node: placements[i].GetAssigned(), CacheHere: placements[i].GetCacheHere()})
			if err != nil {
				return err
			}
			defer f.Close()
			data := make([]byte, f.Size())
			if _, err := f.ReadAt(data, 0); err != nil {
				return err
			}
			sum, err := sumCents(data)
			cents.Add(sum)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return lake.Tally{}, err
	}
	if cents.Load() != d.lake.cents {
		return lake.Tally{}, fmt.Errorf("the scan's sum is %d, but the lake's is %d", cents.Load(), d.lake.cents)
	}
	return query.Tally(), nil
}
