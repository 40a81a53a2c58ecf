package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/digest"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/ring"
)

const (
	maxWarnings = 100

	batchFiles    = 250
	parallelCalls = 32
)

// ErrNodes means that a plan could reach none of the nodes that it tried.
var ErrNodes = errors.New("no cache node answered")

// Nodes makes a planner's calls, each on one node. An error of one of lake's kinds is the call's
// answer; after any other, the planner turns to another node.
type Nodes interface {
	Prune(ctx context.Context, id string, request *api.PruneRequest) (*api.PruneResponse, error)
	List(ctx context.Context, id, folder string) ([]*api.FileInfo, error)
}

// A Planner makes plans.
type Planner struct {
	Ring *ring.Ring
	// Resolve is asked about every path that a request or a symlink names.
	Resolve Resolver
	Nodes   Nodes
	// Storage is needed only for tables.
	Storage Storage
	// MaxSplits bounds a plan's splits, and the files and folders under its paths. Zero means [MaxSplits].
	MaxSplits int
}

// Plan is [Planner.Plan] for a request that names paths.
func Plan(ctx context.Context, r *ring.Ring, resolve Resolver, nodes Nodes, request *api.PlanRequest) (*api.PlanResponse, error) {
	return Planner{Ring: r, Resolve: resolve, Nodes: nodes}.Plan(ctx, request)
}

// Plan cuts the files that a request names into splits, and places them. Each file is pruned by
// the node that holds its footer, so only the splits cross the network. The response lacks its Nodes.
func (planner Planner) Plan(ctx context.Context, request *api.PlanRequest) (*api.PlanResponse, error) {
	planner.MaxSplits = cmp.Or(planner.MaxSplits, MaxSplits)
	p := &planning{
		Planner: planner, request: request, ring: planner.Ring, seen: map[string]bool{}, response: &api.PlanResponse{},
		pruning: &api.PruneRequest{Predicates: request.GetPredicates(), TargetBytes: request.GetTargetBytes()},
	}
	affinity := ring.Affinity{Load: map[string]int{}, MaxPerNode: int(request.GetMaxPerNode()), Choices: int(request.GetChoices())}
	for id, n := range request.GetLoad() {
		affinity.Load[id] = int(n)
	}
	if err := p.start(); err != nil {
		return nil, err
	}
	if _, err := p.ring.Assign(nil, affinity); err != nil { // before any work is done for a bad request
		return nil, err
	}
	if request.GetTable() != "" {
		if err := p.startTable(ctx); err != nil {
			return nil, err
		}
	}
	for first := true; len(p.files)+len(p.folders) > 0; first = false {
		if err := p.round(ctx); err != nil {
			return nil, err
		}
		if first && p.Storage != nil {
			p.checkAbove(ctx, p.folders)
		}
	}

	splits := p.response.Splits
	slices.SortFunc(splits, func(a, b *api.PlannedSplit) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Offset, b.Offset))
	})
	sections := make([]ring.Section, len(splits))
	for i, split := range splits {
		sections[i] = ring.Section{Path: lake.Path(split.Path), Index: lake.Section(split.Offset)}
	}
	placements, err := p.ring.Assign(sections, affinity)
	for i, placement := range placements {
		splits[i].Placement = &api.Placement{Preferred: placement.Preferred, Assigned: placement.Assigned, CacheHere: placement.CacheHere}
	}
	slices.Sort(p.response.Warnings)
	return p.response, err
}

// A planning is one call of Plan. It goes in rounds, each a level further down the folders.
type planning struct {
	Planner
	request *api.PlanRequest
	pruning *api.PruneRequest         // without its files
	live    map[string]*api.TableFile // by path, if the request names a table

	mu       sync.Mutex      // guards the rest while a round runs, and the calls of Resolve
	ring     *ring.Ring      // without the nodes that have failed
	files    []*api.FileInfo // to be pruned; some may turn out to be folders
	folders  []string        // to be listed
	seen     map[string]bool
	response *api.PlanResponse
}

func (p *planning) start() error {
	switch isTable := p.request.GetTable() != ""; {
	case isTable == (len(p.request.GetPaths()) > 0) || p.request.GetTargetBytes() < 0:
		return fmt.Errorf("%w: a plan needs paths or else a table, and a target size that is not negative", lake.ErrInvalid)
	case !isTable && p.request.GetSnapshot() != "":
		return fmt.Errorf("%w: a snapshot needs a table in place of paths", lake.ErrInvalid)
	}
	if _, err := digest.NewFilter(p.request.GetPredicates()); err != nil {
		return err
	}
	for i, given := range p.request.GetPaths() {
		path, err := p.Resolve(given)
		if err != nil {
			return fmt.Errorf("paths[%d]: %w", i, err)
		}
		if err := p.add(&api.FileInfo{Path: string(path)}); err != nil {
			return err
		}
	}
	return nil
}

// add queues a path, unless it has been named before.
func (p *planning) add(file *api.FileInfo) error {
	if p.seen[file.GetPath()] {
		return nil
	}
	if len(p.seen) == p.MaxSplits {
		return fmt.Errorf("%w: the plan is over the limit of %d files and folders: name fewer partitions", lake.ErrInvalid, p.MaxSplits)
	}
	p.seen[file.GetPath()] = true
	p.files = append(p.files, file)
	return nil
}

// round makes the calls that are queued. They may queue more.
func (p *planning) round(ctx context.Context) error {
	r, folders := p.ring, p.folders
	if len(r.Members()) == 0 {
		return ring.ErrEmpty
	}
	byNode := map[string][]*api.FileInfo{}
	var preferred []string
	for _, file := range p.files {
		// A footer is held with the section of its file's last byte.
		length := max(file.GetVersion().GetLength(), p.live[file.GetPath()].GetLength(), 1)
		preferred = r.Preferred(preferred[:0], file.GetPath(), lake.Section(length-1))
		byNode[preferred[0]] = append(byNode[preferred[0]], file)
	}
	p.files, p.folders = nil, nil

	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(parallelCalls)
	for _, folder := range folders {
		calls.Go(func() error { return p.list(ctx, r.Preferred(nil, folder, 0)[0], folder) })
	}
	for len(byNode) > 0 { // a batch for each node in turn, to keep them all busy
		for id, files := range byNode {
			n := min(len(files), batchFiles)
			calls.Go(func() error { return p.prune(ctx, id, files[:n]) })
			if byNode[id] = files[n:]; n == len(files) {
				delete(byNode, id)
			}
		}
	}
	return calls.Wait()
}

func (p *planning) list(ctx context.Context, id, folder string) error {
	entries, err := p.Nodes.List(ctx, id, folder)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.folders = append(p.folders, folder)
		return p.failed(ctx, id, err)
	}
	if err := p.checkFolder(folder, entries); err != nil {
		return err
	}
	for _, entry := range entries {
		if !isData(entry) {
			continue
		}
		if entry.GetFolder() {
			entry.Version = nil
		}
		if err := p.add(entry); err != nil {
			return err
		}
	}
	return nil
}

func (p *planning) prune(ctx context.Context, id string, files []*api.FileInfo) error {
	request := proto.CloneOf(p.pruning)
	request.Files = files
	answer, err := p.Nodes.Prune(ctx, id, request)
	if err == nil && len(answer.GetFiles()) != len(files) {
		err = fmt.Errorf("%d answers for %d files", len(answer.GetFiles()), len(files))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.files = append(p.files, files...)
		return p.failed(ctx, id, err)
	}
	p.response.OriginFetchedBytes += answer.GetOriginFetchedBytes()
	p.warn(answer.GetWarnings()...)
	for i, file := range answer.GetFiles() {
		if err := p.accept(files[i].GetPath(), file); err != nil {
			return err
		}
	}
	if len(p.response.Splits) > p.MaxSplits {
		return fmt.Errorf("%w: the plan is over the limit of %d splits: name fewer partitions; StreamPlan has the highest limit", lake.ErrInvalid, p.MaxSplits)
	}
	return nil
}

func (p *planning) accept(path string, file *api.PrunedFile) error {
	// The nodes answer to the router, who may read everything.
	if file.GetTarget() != "" {
		if _, err := p.Resolve(file.GetTarget()); err != nil {
			return fmt.Errorf("%w: %q leads to a path that the caller may not read", lake.ErrDenied, path)
		}
	}
	if err := p.checkLive(path, file); err != nil {
		return err
	}
	switch {
	case file.GetFolder():
		p.folders = append(p.folders, path)
		return nil
	case file.GetUnreadable() == "":
	case p.request.GetKeepUnreadable():
		p.warn(file.GetUnreadable())
	default:
		return unreadableError(file.GetUnreadable() + " (keepUnreadable plans such a file as one split)")
	}
	p.response.Files++
	p.response.Groups += int64(file.GetGroups())
	p.response.PrunedGroups += int64(file.GetGroups())
	for _, split := range file.GetSplits() {
		split.Path, split.Version, split.HasDeletes = path, file.GetVersion(), p.live[path].GetHasDeletes()
		p.response.PrunedGroups -= int64(len(split.GetGroups()))
	}
	p.response.Splits = append(p.response.Splits, file.GetSplits()...)
	return nil
}

// An unreadableError is a node's own words, which already name their kind.
type unreadableError string

func (e unreadableError) Error() string { return string(e) }
func (unreadableError) Unwrap() error   { return lake.ErrUnsupported }

func (p *planning) warn(warnings ...string) {
	for _, warning := range warnings {
		if len(p.response.Warnings) < maxWarnings && !slices.Contains(p.response.Warnings, warning) {
			p.response.Warnings = append(p.response.Warnings, warning)
		}
	}
}

// failed returns the error that ends the plan, or nil if the next round should do without the node.
func (p *planning) failed(ctx context.Context, id string, err error) error {
	for _, answer := range [...]error{
		ctx.Err(), lake.ErrInvalid, lake.ErrNotFound, lake.ErrDenied, lake.ErrUnauthenticated,
		lake.ErrUnknownMount, lake.ErrChanged, lake.ErrOrigin,
	} {
		if errors.Is(err, answer) {
			return err
		}
	}
	if p.ring = p.ring.Without(id); len(p.ring.Members()) == 0 {
		return fmt.Errorf("%w: %s", ErrNodes, err.Error())
	}
	return nil
}
