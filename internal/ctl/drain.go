package ctl

import (
	"context"
	"fmt"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

const (
	drainPollEvery   = 200 * time.Millisecond
	drainReportEvery = 5 * time.Second
)

type drainCommand struct {
	Node   string `arg:"" help:"The node's ID, as cachectl status shows it."`
	NoWait bool   `env:"-" xor:"action" help:"Start the hand-over, and return at once."`
	Force  bool   `env:"-" xor:"force" help:"Take the node out even if pages are lost, as when its heirs are full."`
	Status bool   `env:"-" xor:"action,force" help:"Only show how far it has got."`
	Cancel bool   `env:"-" xor:"action,force" help:"Stop the hand-over, and put the node back on the ring."`
}

func (drainCommand) Help() string {
	return "The node copies its pages to those that inherit them, and goes on serving meanwhile. " +
		"The command waits until the node can be stopped; if it is interrupted, the hand-over goes on. " +
		"It fails, and leaves the node on the ring, if a disk is out of service, an heir lacks room or no other node stays. " +
		"--force accepts the first two, and says what was lost." +
		examples("drain node-7 && ssh node-7 poweroff", "drain node-7 --force", "drain node-7 --status", "drain node-7 --cancel")
}

func (c *drainCommand) Run(ctx context.Context, g *Globals) error {
	conn, err := g.dial(ctx, &api.Upkeep_ServiceDesc)
	if err != nil {
		return err
	}
	defer conn.Close()
	upkeep, action := api.NewUpkeepClient(conn), api.DrainAction_DRAIN_ACTION_START
	switch {
	case c.Status:
		action = api.DrainAction_DRAIN_ACTION_STATUS
	case c.Cancel:
		action = api.DrainAction_DRAIN_ACTION_CANCEL
	case c.Force:
		action = api.DrainAction_DRAIN_ACTION_FORCE
	}
	wait := !c.NoWait && !c.Status && !c.Cancel
	drain, err := upkeep.Drain(ctx, &api.DrainRequest{Node: c.Node, Action: action})
	for reported := time.Now(); err == nil && wait && underWay(drain); {
		if time.Since(reported) >= drainReportEvery {
			g.notef("%s", drainProgress(drain))
			reported = time.Now()
		}
		time.Sleep(drainPollEvery)
		drain, err = upkeep.Drain(ctx, &api.DrainRequest{Node: c.Node})
	}
	if ctx.Err() != nil {
		return fmt.Errorf("interrupted, but a hand-over goes on; cachectl drain %s takes --status or --cancel", c.Node)
	} else if err != nil {
		return fmt.Errorf("drain %s: %w", c.Node, err)
	}

	if err := g.show(drain, nil, func(p page) { p.row(drainProgress(drain)) }); err != nil {
		return err
	}
	switch state := drain.GetState(); {
	case state == api.DrainState_DRAIN_STATE_FAILED:
		return fmt.Errorf("the hand-over of %s failed: %s", c.Node, drain.GetError())
	case wait && state != api.DrainState_DRAIN_STATE_DRAINED:
		return fmt.Errorf("%s is not drained: the hand-over was cancelled, or the node restarted; run this again", c.Node)
	}
	return nil
}

func underWay(drain *api.DrainResponse) bool {
	return drain.GetState() == api.DrainState_DRAIN_STATE_COPYING || drain.GetState() == api.DrainState_DRAIN_STATE_LEAVING
}

func drainProgress(d *api.DrainResponse) string {
	if d.GetState() == api.DrainState_DRAIN_STATE_SERVING {
		return d.GetNode() + ": serving, with no hand-over under way"
	}
	text := fmt.Sprintf("%s: %s, %v of %v done (%v copied, %v skipped)", d.GetNode(), word(d.GetState()),
		lake.Size(d.GetDoneBytes()), lake.Size(d.GetTotalBytes()), lake.Size(d.GetCopiedBytes()), lake.Size(d.GetSkippedBytes()))
	if underWay(d) && d.GetError() != "" {
		text += "; the latest failure: " + d.GetError()
	} else if d.GetState() == api.DrainState_DRAIN_STATE_DRAINED && d.GetError() != "" {
		text += "; forced, although " + d.GetError()
	}
	return text
}
