package ctl

import (
	"context"

	"github.com/lakecache/lakecache/api"
)

type dismissCommand struct {
	Node string `arg:"" help:"The node's ID, as cachectl status shows it."`
}

func (dismissCommand) Help() string {
	return "A node that has crashed is a problem until it returns or is dismissed. It may still join again." + examples("dismiss node-7")
}

func (c *dismissCommand) Run(ctx context.Context, g *Globals) error {
	conn, err := g.router(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	dismissed, err := api.NewRosterClient(conn).Dismiss(ctx, &api.DismissRequest{Node: c.Node})
	if err != nil {
		return err
	}
	return g.show(dismissed, nil, func(p page) { p.linef("%s: dismissed", dismissed.GetNode()) })
}
