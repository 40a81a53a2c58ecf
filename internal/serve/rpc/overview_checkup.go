package rpc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/wire"
)

const (
	// trialTimeout leaves a node time to answer before the router gives up on it.
	trialTimeout = 1200 * time.Millisecond
	// trialFiles is how many files of a mount are tried, since some may rightly be unreadable.
	trialFiles = 8
)

// Checkup is a node's Checkup service.
type Checkup struct {
	api.UnimplementedCheckupServer
	Admin *Admin
	// TryGossip gives the node's view of the members, within a second.
	TryGossip     func() *api.GossipTrial
	WebHDFSMounts []string
}

// Check implements [api.CheckupServer].
func (c *Checkup) Check(ctx context.Context, request *api.CheckRequest) (*api.CheckResponse, error) {
	status, err := c.Admin.Status(ctx, &api.StatusRequest{})
	if err != nil {
		return nil, err
	}
	status.Members, status.DifferingMembers = nil, nil
	response := &api.CheckResponse{Status: status, WebhdfsMounts: c.WebHDFSMounts}
	if !request.GetTrials() {
		return response, nil
	}

	var recent lake.Tally
	for _, table := range c.Admin.Node.Tables(maxWindow) {
		recent.Add(table.Tally)
	}
	response.Recent = wire.Tally(recent)
	response.Origins = make([]*api.OriginTrial, len(status.GetMounts()))
	var wg sync.WaitGroup
	defer wg.Wait()
	for i, mount := range status.GetMounts() {
		wg.Go(func() { response.Origins[i] = c.tryMount(ctx, mount.GetName()) })
	}
	response.Gossip = c.TryGossip()
	return response, nil
}

// tryMount tries a mount's origin, or for a wildcard that of its first bucket.
func (c *Checkup) tryMount(ctx context.Context, name string) *api.OriginTrial {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	tried := name
	if strings.Contains(name, "*") {
		mounts, err := c.Admin.Node.ListMounts(ctx)
		switch i := slices.IndexFunc(mounts, func(m *lake.Mount) bool { return m.Wildcard == name }); {
		case i >= 0:
			tried = mounts[i].Name
		case err != nil:
			return &api.OriginTrial{Mount: name, RootError: validText(err.Error())}
		default:
			return &api.OriginTrial{Mount: name, ReadError: "no bucket matches it, or the node may not list buckets"}
		}
	}
	_, o, err := c.Admin.Node.Origin(tried)
	if err != nil {
		return &api.OriginTrial{Mount: name, RootError: validText(err.Error())}
	}
	return tryOrigin(ctx, name, o)
}

func tryOrigin(ctx context.Context, mount string, o origin.Origin) *api.OriginTrial {
	describe := func(err error) string {
		if ctx.Err() != nil {
			err = fmt.Errorf("no success within %v: %w", trialTimeout, err)
		}
		return validText(err.Error())
	}
	trial := &api.OriginTrial{Mount: mount}
	if _, err := o.Stat(ctx, ""); err != nil {
		trial.RootError = describe(err)
	} else if err := readAnyFile(ctx, o); err != nil {
		trial.ReadError = describe(err)
	}
	return trial
}

// readAnyFile reads one byte of one of an origin's first files, if it has any.
func readAnyFile(ctx context.Context, o origin.Origin) error {
	listing, err := o.List(ctx, origin.Query{Limit: trialFiles})
	if err != nil {
		return err
	}
	for _, file := range listing.Entries {
		if file.Length == 0 {
			continue
		}
		if err = o.Read(ctx, file.Key, file.Version, 0, [][]byte{make([]byte, 1)}); err == nil || errors.Is(err, lake.ErrChanged) {
			return nil
		}
	}
	return err
}
