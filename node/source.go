package node

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/fill"
)

// probeTimeout bounds the time spent taking a copy from peers that answer, but slowly.
const probeTimeout = 2 * time.Second

// A source gets the missing bytes of one version: from the caches of nodes that may hold a copy, and
// then from the origin, which is step 5.
type source struct {
	File
	scope   lake.Scope
	holders []string
}

func (s source) Fetch(ctx context.Context, x *fill.Fetch) error {
	for holders := slices.Clone(s.holders); len(holders) > 0; {
		due := x.Due()
		if due.Len() == 0 {
			return nil
		}
		switch sender, err := s.copyFromFirst(ctx, holders, due, x); {
		case sender < 0:
			holders = nil
		case err != nil: // it has no more, and another may have the rest
			holders = slices.Delete(holders, sender, sender+1)
		}
	}
	return s.mount.gate.Fetch(s.node.billed(ctx, s.scope), s.version.Path.Key(), s.Info().Version, x)
}

// copyHolders returns the nodes to ask for a copy of the bytes at pos.
func (r *read) copyHolders(verdict admission) []string {
	if !verdict.keep && (r.bypass || verdict.reason != lake.MissDiskUnavailable && !r.aside) {
		return nil // what isn't kept here isn't kept elsewhere, but for footers
	}
	switch r.missReason(verdict) {
	case lake.MissExpired: // or two nodes could keep a file alive between them for ever
		return nil
	case lake.MissDamaged, lake.MissDiskUnavailable: // which is what replicas are for, however new
		return r.node.otherChoices(r.version.Path, r.section())
	}
	return r.node.mayHold(r.version.Path, r.version.URI, r.section())
}

// mayHold returns the other nodes that may hold bytes of a section. On a stable ring its owner has none.
func (n *Node) mayHold(p lake.Path, uri string, section int64) []string {
	others := n.otherChoices(p, section)
	if n.cfg.MayHold == nil || n.owner(p, section) != n.cfg.ID || n.sought.has(uri) {
		return others
	}
	return slices.DeleteFunc(others, func(id string) bool { return !n.cfg.MayHold(id, uri) })
}

// sought remembers the files that other nodes have asked this one for, and so now hold, though
// [Config.MayHold] may not know it yet. A new one may displace an old. It is safe for concurrent use.
type sought [1 << 16]atomic.Uint32

func (s *sought) slot(uri string) (slot *atomic.Uint32, fingerprint uint32) {
	hash := xxhash.Sum64String(uri)
	return &s[hash%uint64(len(s))], uint32(hash>>32) | 1
}

func (s *sought) add(uri string) {
	slot, fingerprint := s.slot(uri)
	slot.Store(fingerprint)
}

func (s *sought) has(uri string) bool {
	slot, fingerprint := s.slot(uri)
	return slot.Load() == fingerprint
}

func (n *Node) otherChoices(p lake.Path, section int64) []string {
	if n.cfg.Peers == nil {
		return nil
	}
	return slices.DeleteFunc(n.cfg.Peers.Preferred(nil, p, section), func(id string) bool { return id == n.cfg.ID })
}

// copyFromFirst asks nodes side by side for a span, and takes what the first to answer has of it. It
// returns that node's index and why it stopped short, or -1 if none has the first byte.
func (s source) copyFromFirst(ctx context.Context, ids []string, span fill.Span, x *fill.Fetch) (sender int, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var first atomic.Int32 // the index, plus one
	var probes sync.WaitGroup
	s.node.probes.Add(int64(len(ids)))
	for i, id := range ids {
		probes.Go(func() {
			dst := writerFunc(func(data []byte) (int, error) {
				if first.CompareAndSwap(0, int32(i+1)); first.Load() != int32(i+1) {
					return 0, errOvertaken
				}
				return x.WriteCopy(data)
			})
			if failure := s.probe(ctx, id, span, dst); first.Load() == int32(i+1) {
				err = failure
				cancel()
			}
		})
	}
	probes.Wait()
	return int(first.Load()) - 1, err
}

var errOvertaken = errors.New("another node answered first")

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

// probe copies a span of f's version from the cache of one node, as far as that holds it.
func (f *File) probe(ctx context.Context, id string, s fill.Span, dst writerFunc) error {
	request := lake.Request{Path: f.version.Path, Want: f.Info().Want(), Purpose: lake.Probe}
	_, err := f.node.cfg.Peers.Read(ctx, id, f.version.URI, request, s.Off, s.Len(), dst)
	return err
}
