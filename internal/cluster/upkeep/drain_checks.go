package upkeep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/fleet"
	"github.com/lakecache/lakecache/lake"
)

// A ledger is what one hand-over has done so far.
type ledger struct {
	// done holds the deliveries that are dealt with, and how many bytes of each were skipped.
	done map[receipt]int64
	// roomBytes is each heir's free capacity before its first delivery, less what it has copied since.
	roomBytes map[string]int64
	// refusedBytes are those for which an heir said that it had no room.
	refusedBytes map[string]int64
}

// ask calls one heir.
func ask[T any](ctx context.Context, d *Drain, id string, call fleet.Call[T]) (answer T, err error) {
	ctx, cancel := context.WithTimeout(ctx, adoptTimeout)
	defer cancel()
	conn, err := d.env.Fleet.Conn(id)
	if err == nil {
		answer, err = call(ctx, conn)
	}
	return answer, err
}

// measureRoom notes the room of each heir that is new to the ledger, and returns the first failure.
func (d *Drain) measureRoom(ctx context.Context, l *ledger, pending []delivery) (first error) {
	asked := map[string]bool{}
	for _, job := range pending {
		id := job.to.ID
		if _, known := l.roomBytes[id]; known || asked[id] {
			continue
		}
		asked[id] = true
		status, err := ask(ctx, d, id, func(ctx context.Context, conn *grpc.ClientConn) (*api.StatusResponse, error) {
			return api.NewAdminClient(conn).Status(ctx, &api.StatusRequest{})
		})
		if err == nil {
			l.roomBytes[id] = max(status.GetCapacityBytes()-status.GetUsedBytes(), 0)
		} else if first == nil {
			first = fmt.Errorf("ask %s for its room: %w", id, err)
		}
	}
	return first
}

// audit fails if stopping the node now would cost the cluster bytes that it had cached.
func (d *Drain) audit(ctx context.Context, l *ledger) error {
	var errs []error
	for _, disk := range d.node.Status().Disks {
		if disk.Fault != "" {
			errs = append(errs, fmt.Errorf("%s is out of service, so its pages weren't handed over: %s", disk.Dir, disk.Fault))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(l.roomBytes)) {
		if short := l.refusedBytes[id] + max(-l.roomBytes[id], 0); short > 0 {
			errs = append(errs, fmt.Errorf("%s is full: it lacked room for %v, and dropped that or other pages", id, lake.Size(short)))
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	missingBytes, err := d.notKept(ctx, l)
	if err == nil && missingBytes > 0 {
		err = fmt.Errorf("the heirs no longer hold %v of what they took, as when a quota or a file system is full", lake.Size(missingBytes))
	}
	return err
}

// notKept asks the heirs what they hold of each file that they took, and sums what is missing.
func (d *Drain) notKept(ctx context.Context, l *ledger) (int64, error) {
	type place struct {
		heir string
		path lake.Path
	}
	jobs, err := d.deliveries()
	if err != nil {
		return 0, err
	}
	taken := map[place]map[int64]int64{} // bytes by section
	for _, job := range jobs {
		if skipped, done := l.done[job.receipt()]; done && !job.first.Footer && skipped < job.bytes {
			at := place{job.to.ID, job.first.Path}
			if taken[at] == nil {
				taken[at] = map[int64]int64{}
			}
			taken[at][lake.Section(job.first.Offset)] += job.bytes - skipped
		}
	}
	var missingBytes atomic.Int64
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(copiers)
	for at, sections := range taken {
		g.Go(func() error {
			held, err := ask(ctx, d, at.heir, func(ctx context.Context, conn *grpc.ClientConn) (*api.HoldingsResponse, error) {
				uri, err := URIOf(d.node.Mounts(), at.path)
				if err != nil {
					return nil, err
				}
				return api.NewPeerClient(conn).Holdings(ctx, &api.HoldingsRequest{Uri: uri})
			})
			if err != nil {
				return fmt.Errorf("ask %s whether it has kept %q: %w", at.heir, at.path, err)
			}
			for section, bytes := range sections {
				missingBytes.Add(max(bytes-held.GetSections()[section].GetBytes(), 0))
			}
			return nil
		})
	}
	err = g.Wait()
	return missingBytes.Load(), err
}

// leave takes the node off the ring, unless it would be the last. It says that it is leaving before it
// looks for a node that isn't, so of any that go at once, the last to say so finds none.
func (d *Drain) leave(ctx context.Context) error {
	for range fruitlessPasses {
		if len(d.heirs().Members()) == 0 {
			break
		}
		d.setState(api.DrainState_DRAIN_STATE_LEAVING)
		if d.anotherStays(ctx) {
			d.setDraining(true)
			return nil
		}
		d.setState(api.DrainState_DRAIN_STATE_COPYING)
		if !pause(ctx, rand.N(passPause)) { // at random, so that those who gave way to each other don't again
			return ctx.Err()
		}
	}
	return errLastNode
}

func (d *Drain) anotherStays(ctx context.Context) bool {
	answers, _ := fleet.Ask(ctx, d.env.Fleet, func(ctx context.Context, conn *grpc.ClientConn) (*api.DrainResponse, error) {
		return api.NewUpkeepClient(conn).Drain(ctx, &api.DrainRequest{})
	})
	return slices.ContainsFunc(answers, func(a fleet.Answer[*api.DrainResponse]) bool {
		state := a.Value.GetState() // this node's own is leaving
		return !a.Node.Draining && state != api.DrainState_DRAIN_STATE_LEAVING && state != api.DrainState_DRAIN_STATE_DRAINED
	})
}
