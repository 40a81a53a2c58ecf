package daemon

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// The origin of a mount that has changed or gone stays open for the requests that began with it: for
// retiredFor, unless maxRetired newer ones push it out.
const (
	retiredFor = time.Hour
	maxRetired = 1024
)

// origins opens and closes the mounts' origins. It is not safe for concurrent use.
type origins struct {
	registry Registry
	flags    *NodeFlags
	log      *slog.Logger

	mounts  lake.Mounts
	byName  map[string]origin.Origin
	retired []func() error // each closes an origin, once; oldest first
}

// change gives use an origin for each mount, and keeps them unless it fails. A mount that is as it was
// keeps its origin. None is contacted, so a node starts while they are down.
func (o *origins) change(ctx context.Context, mounts lake.Mounts, use func(map[string]origin.Origin) error) (err error) {
	next := map[string]origin.Origin{}
	for m := range mounts.All() {
		if slices.ContainsFunc(slices.Collect(o.mounts.All()), func(old *lake.Mount) bool { return reflect.DeepEqual(old, m) }) {
			next[m.Name] = o.byName[m.Name]
			continue
		}
		var opened origin.Origin
		if opened, err = o.registry.open(ctx, m, o.flags, o.log); err != nil {
			break
		}
		next[m.Name] = opened
	}
	if err == nil {
		err = use(next)
	}
	if err != nil {
		for name, unused := range next {
			if unused != o.byName[name] {
				err = errors.Join(err, unused.Close())
			}
		}
		return err
	}
	for name, old := range o.byName {
		if old != next[name] {
			o.retire(old)
		}
	}
	o.mounts, o.byName = mounts, next
	return nil
}

func (o *origins) retire(old origin.Origin) {
	closeOnce := sync.OnceValue(old.Close)
	time.AfterFunc(retiredFor, func() { _ = closeOnce() }) // close reports the error
	if o.retired = append(o.retired, closeOnce); len(o.retired) > maxRetired {
		_ = o.retired[0]() // nothing can be done about it
		o.retired = slices.Delete(o.retired, 0, 1)
	}
}

func (o *origins) close() (err error) {
	for _, closeOnce := range o.retired {
		err = errors.Join(err, closeOnce())
	}
	for _, current := range o.byName {
		err = errors.Join(err, current.Close())
	}
	return err
}
