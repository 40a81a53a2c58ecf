package upkeep

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/ring"
)

const (
	// noticedAfter is how long members and clients are given to stop reading from a node that has left
	// the ring.
	noticedAfter = 2 * time.Second
	// A hand-over fails after this many passes in a row that got nothing done, with a pause after each.
	// That outlasts the time taken to notice that an inheritor has crashed.
	fruitlessPasses = 15
	passPause       = 2 * time.Second
	// failuresPerPass is after how many failures an inheritor is left alone until the next pass.
	failuresPerPass = 4
)

var errLastNode = fmt.Errorf("%w: no other node is on the ring to inherit its pages", lake.ErrInvalid)

// Drain hands over all that a node holds to the nodes that inherit it, and takes it off the ring.
//
// It copies first and leaves second. A miss looks for a copy only on the ring's preferred nodes, so a
// node that left first would send the reads of all that it had yet to hand over to the origin. It
// removes nothing, so the node can be put back, as it is if the hand-over fails. One that is forced
// fails only on the last node.
type Drain struct {
	env         Env
	node        *node.Node
	setDraining func(bool)
	orders      chan order

	mu struct {
		sync.Mutex // leaf lock
		progress   *api.DrainResponse
	}
}

type order struct {
	action api.DrainAction
	done   chan struct{}
}

// NewDrain returns a Drain that calls setDraining to take the node off the ring, or put it back.
func NewDrain(env Env, n *node.Node, setDraining func(bool)) *Drain {
	d := &Drain{env: env, node: n, setDraining: setDraining, orders: make(chan order)}
	d.mu.progress = &api.DrainResponse{Node: n.ID()}
	env.gauge("lakecache_drain_remaining_bytes", "Bytes that a draining node has yet to hand over.", func() int64 {
		p := d.progress()
		return p.GetTotalBytes() - p.GetDoneBytes()
	})
	return d
}

func (d *Drain) progress() *api.DrainResponse {
	d.mu.Lock()
	defer d.mu.Unlock()
	return proto.CloneOf(d.mu.progress)
}

func (d *Drain) update(change func(*api.DrainResponse)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(d.mu.progress)
}

func (d *Drain) setState(state api.DrainState) {
	d.update(func(p *api.DrainResponse) { p.State = state })
}

// Do starts or cancels the hand-over, or neither, and returns its progress.
func (d *Drain) Do(ctx context.Context, action api.DrainAction) (*api.DrainResponse, error) {
	switch action {
	case api.DrainAction_DRAIN_ACTION_STATUS:
		return d.progress(), nil
	case api.DrainAction_DRAIN_ACTION_START, api.DrainAction_DRAIN_ACTION_FORCE:
		if len(d.heirs().Members()) == 0 {
			return nil, fmt.Errorf("drain %s: %w", d.node.ID(), errLastNode)
		}
	case api.DrainAction_DRAIN_ACTION_CANCEL:
	default:
		return nil, fmt.Errorf("%w: unknown action %d", lake.ErrInvalid, action)
	}
	o := order{action, make(chan struct{})}
	select {
	case d.orders <- o:
		<-o.done
		return d.progress(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Run carries out what Do asks for, until ctx ends.
func (d *Drain) Run(ctx context.Context) error {
	stop, forced := func() {}, false
	defer func() { stop() }()
	for {
		var o order
		select {
		case <-ctx.Done():
			return nil
		case o = <-d.orders:
		}
		force := o.action == api.DrainAction_DRAIN_ACTION_FORCE
		switch state := d.progress().GetState(); {
		case o.action == api.DrainAction_DRAIN_ACTION_CANCEL:
			stop()
			d.setDraining(false)
			d.reset(api.DrainState_DRAIN_STATE_SERVING)
		case force && !forced, state != api.DrainState_DRAIN_STATE_COPYING && state != api.DrainState_DRAIN_STATE_LEAVING:
			stop()
			d.reset(api.DrainState_DRAIN_STATE_COPYING)
			stop, forced = d.start(ctx, force), force
		}
		close(o.done)
	}
}

func (d *Drain) reset(state api.DrainState) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mu.progress = &api.DrainResponse{Node: d.node.ID(), State: state}
}

func (d *Drain) start(ctx context.Context, force bool) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		d.env.Log.Info("handing over")
		switch loss, err := d.handOver(ctx, force); {
		case ctx.Err() != nil:
			d.env.Log.Info("the hand-over was stopped")
		case err != nil:
			d.env.Log.Error("the hand-over failed", "error", err)
			d.setDraining(false)
			if !errors.Is(err, errLastNode) {
				err = fmt.Errorf("%w; a drain with --force takes the node out anyway, at the cost of some misses", err)
			}
			d.end(api.DrainState_DRAIN_STATE_FAILED, err.Error())
		case loss != nil:
			d.env.Log.Warn("drained by force; this node can be stopped", "loss", loss)
			d.end(api.DrainState_DRAIN_STATE_DRAINED, loss.Error())
		default:
			d.env.Log.Info("drained; this node can be stopped")
			d.end(api.DrainState_DRAIN_STATE_DRAINED, "")
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func (d *Drain) end(state api.DrainState, failure string) {
	d.update(func(p *api.DrainResponse) {
		p.State, p.Error = state, strings.ToValidUTF8(strings.ReplaceAll(failure, "\n", "; "), "\uFFFD")
	})
}

// heirs returns the ring as it will be without this node.
func (d *Drain) heirs() *ring.Ring { return d.env.Fleet.Snapshot().Ring.Without(d.node.ID()) }

// A delivery is a parcel and the node that it goes to.
type delivery struct {
	parcel
	to membership.Member
}

// A receipt names a delivery, which is made again if its runs or its node change.
type receipt struct {
	first node.Extent
	runs  uint64 // their hash
	to    membership.Member
}

func (job *delivery) receipt() receipt {
	var text []byte
	for _, r := range job.runs {
		text = binary.AppendVarint(binary.AppendVarint(text, r.offset), r.length)
	}
	return receipt{job.first, xxhash.Sum64(text), job.to}
}

// handOver stops at the first failure. With force it goes on, and returns those of its last round as the loss.
func (d *Drain) handOver(ctx context.Context, force bool) (loss, err error) {
	// Until then the node would seem to have less than it has.
	for d.node.Status().Restoring || d.node.Bypassing() {
		if !pause(ctx, gatherFor) {
			return nil, ctx.Err()
		}
	}
	l := &ledger{done: map[receipt]int64{}, roomBytes: map[string]int64{}, refusedBytes: map[string]int64{}}
	deliver := func(ctx context.Context) error { return d.deliverAll(ctx, l) }
	audit := func(ctx context.Context) error { return d.audit(ctx, l) }
	beNoticed := func(ctx context.Context) error {
		loss = nil // the last round finds again what still holds
		pause(ctx, noticedAfter)
		return ctx.Err()
	}
	// The first round takes long, and the second takes what came during the first.
	for _, step := range []func(context.Context) error{deliver, deliver, audit, d.leave, beNoticed, deliver, audit} {
		err := step(ctx)
		if err != nil && (!force || errors.Is(err, errLastNode) || ctx.Err() != nil) {
			return nil, err
		}
		loss = errors.Join(loss, err)
	}
	return loss, nil
}

// deliverAll makes passes until one has no failure.
func (d *Drain) deliverAll(ctx context.Context, l *ledger) error {
	for fruitless := 0; ; {
		before := len(l.done)
		err := d.pass(ctx, l)
		if fruitless++; len(l.done) > before {
			fruitless = 0
		}
		if err == nil || errors.Is(err, errLastNode) || fruitless == fruitlessPasses {
			return err
		}
		d.update(func(p *api.DrainResponse) { p.Error = err.Error() })
		if !pause(ctx, passPause) {
			return ctx.Err()
		}
	}
}

// deliveries returns all that the node holds, and where it belongs.
func (d *Drain) deliveries() (jobs []delivery, err error) {
	snapshot := d.env.Fleet.Snapshot()
	heirs := snapshot.Ring.Without(d.node.ID())
	if len(heirs.Members()) == 0 {
		return nil, errLastNode
	}
	for p := range parcelsOf(d.node.Extents(), lake.SectionBytes) {
		to, _ := snapshot.Node(heirs.Preferred(nil, string(p.first.Path), lake.Section(p.first.Offset))[0])
		jobs = append(jobs, delivery{p, to})
	}
	return jobs, nil
}

// plan returns the deliveries that are still to be made, and counts them in the progress.
func (d *Drain) plan(l *ledger) (pending []delivery, err error) {
	jobs, err := d.deliveries()
	if err != nil {
		return nil, err
	}
	var totalBytes, doneBytes, skippedBytes int64
	for _, job := range jobs {
		totalBytes += job.bytes
		if skipped, ok := l.done[job.receipt()]; ok {
			doneBytes, skippedBytes = doneBytes+job.bytes, skippedBytes+skipped
		} else {
			pending = append(pending, job)
		}
	}
	d.update(func(p *api.DrainResponse) {
		p.TotalBytes, p.DoneBytes, p.SkippedBytes = totalBytes, doneBytes, skippedBytes
	})
	return pending, nil
}

// pass tries each delivery once, and returns the first failure.
func (d *Drain) pass(ctx context.Context, l *ledger) error {
	pending, err := d.plan(l)
	if err != nil {
		return err
	}
	unmeasured := d.measureRoom(ctx, l, pending)
	failures := map[string]int{} // guarded by mu, as is the ledger
	var g errgroup.Group
	g.SetLimit(copiers)
	for _, job := range pending {
		d.mu.Lock()
		_, measured := l.roomBytes[job.to.ID]
		givenUp := !measured || failures[job.to.ID] >= failuresPerPass
		d.mu.Unlock()
		if givenUp || ctx.Err() != nil {
			continue
		}
		g.Go(func() error {
			answer, err := d.env.send(ctx, d.node, job.to.ID, job.parcel, false)
			d.mu.Lock()
			defer d.mu.Unlock()
			if err != nil {
				failures[job.to.ID]++
				return fmt.Errorf("hand %q to %s: %w", job.first.Path, job.to.ID, err)
			}
			p := d.mu.progress
			p.DoneBytes += job.bytes
			p.CopiedBytes += answer.GetCopiedBytes()
			p.SkippedBytes += answer.GetDeclinedBytes()
			l.roomBytes[job.to.ID] -= answer.GetCopiedBytes()
			l.refusedBytes[job.to.ID] += answer.GetNoRoomBytes()
			l.done[job.receipt()] = answer.GetDeclinedBytes()
			return nil
		})
	}
	return errors.Join(unmeasured, g.Wait(), ctx.Err())
}
