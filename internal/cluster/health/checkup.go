package health

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/wire"
)

const (
	// recentWindow is how far back the figures of a check reach.
	recentWindow = 15 * time.Minute
	// retryAfter is the pause before a trial that failed is repeated unasked.
	retryAfter = 10 * time.Second
)

// Checkup is a member's part in the verdict. Trials cost the origins requests, so they are made only
// for a doctor. One that fails stays in every answer, and is repeated, until it passes.
type Checkup struct {
	api.UnimplementedCheckupServer
	Sources []Source
	// View gives the member's view of the others, and Ping those that don't answer it, within a second.
	View func() *api.GossipTrial
	Ping func() (unanswered []string)

	// The rest is unset on a router.
	Node          *node.Node
	Status        func(context.Context, *api.StatusRequest) (*api.StatusResponse, error)
	WebHDFSMounts []string

	unmatched unmatchedRules

	mu     sync.Mutex // leaf lock
	failed trials
}

// trials are the outcome of trying the origins and the gossip. They are never changed.
type trials struct {
	at         time.Time
	origins    []*api.OriginTrial
	unanswered []string
}

// Check implements [api.CheckupServer].
func (c *Checkup) Check(ctx context.Context, request *api.CheckRequest) (*api.CheckResponse, error) {
	var tried trials
	if request.GetTrials() {
		tried = c.try(ctx, func(string) bool { return true }, true)
	} else {
		tried = c.retry(ctx)
	}
	return c.describe(ctx, tried)
}

func (c *Checkup) describe(ctx context.Context, tried trials) (_ *api.CheckResponse, err error) {
	response := &api.CheckResponse{Report: new(api.SelfReport), Origins: tried.origins, Gossip: c.View(), WebhdfsMounts: c.WebHDFSMounts}
	response.Gossip.Unanswered = tried.unanswered
	for _, source := range c.Sources {
		for _, f := range source() {
			f.Subject, f.Text, f.Remedy = validText(f.GetSubject()), validText(f.GetText()), validText(f.GetRemedy())
			response.Report.Findings = append(response.Report.Findings, f)
		}
	}
	if c.Node == nil {
		return response, nil
	}
	if response.Status, err = c.Status(ctx, &api.StatusRequest{}); err != nil {
		return nil, err
	}
	response.Status.Members, response.Status.DifferingMembers = nil, nil
	var recent lake.Tally
	for _, table := range c.Node.Tables(recentWindow) {
		recent.Add(table.Tally)
	}
	response.Recent = wire.Tally(recent)
	response.Report.UnmatchedRules = c.unmatched.get(c.Node)
	for _, f := range c.Node.Failures() {
		response.Report.FailedReads = append(response.Report.FailedReads, &api.FailedReads{
			Mount: validText(f.Mount), Denied: f.Denied, Count: f.Count, LastError: validText(f.LastError), Ongoing: time.Since(f.Last) < time.Minute,
		})
	}
	response.Report.Endpoints = map[string]string{}
	for bucket, endpoints := range c.Node.Endpoints(ctx) {
		response.Report.Endpoints[bucket] = strings.Join(endpoints, " ")
	}
	return response, nil
}

// retry returns the trials that have failed, after repeating them if that is due.
func (c *Checkup) retry(ctx context.Context) trials {
	c.mu.Lock()
	failed := c.failed
	due := len(failed.origins)+len(failed.unanswered) > 0 && time.Since(failed.at) >= retryAfter
	if due {
		c.failed.at = time.Now() // so that those who ask meanwhile don't repeat them too
	}
	c.mu.Unlock()
	if !due {
		return failed
	}
	return c.try(ctx, func(mount string) bool {
		return slices.ContainsFunc(failed.origins, func(t *api.OriginTrial) bool { return t.GetMount() == mount })
	}, len(failed.unanswered) > 0)
}

// try tries the wanted mounts and perhaps the gossip, all at once, and remembers what fails.
func (c *Checkup) try(ctx context.Context, wanted func(mount string) bool, ping bool) trials {
	ctx = context.WithoutCancel(ctx) // a caller who leaves is no fault of an origin's
	var mounts []string
	if c.Node != nil {
		for m := range c.Node.Mounts().All() {
			if wanted(m.Name) {
				mounts = append(mounts, m.Name)
			}
		}
	}
	tried := trials{at: time.Now(), origins: make([]*api.OriginTrial, len(mounts))}
	var wg sync.WaitGroup
	for i, mount := range mounts {
		wg.Go(func() { tried.origins[i] = tryMount(ctx, c.Node, mount) })
	}
	if ping {
		tried.unanswered = c.Ping()
	}
	wg.Wait()

	failed := tried
	failed.origins = slices.DeleteFunc(slices.Clone(tried.origins), func(t *api.OriginTrial) bool { return t.GetRootError()+t.GetReadError() == "" })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failed = failed
	return tried
}
