package node_test

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// faultyProbes are peers whose probes may block or fail first.
type faultyProbes struct {
	footerPeers
	before func() error
}

func (p faultyProbes) Read(ctx context.Context, id, uri string, r lake.Request, off, n int64, dst io.Writer) (lake.Tally, error) {
	if r.Purpose == lake.Probe {
		if err := p.before(); err != nil {
			return lake.Tally{}, err
		}
	}
	return p.footerPeers.Read(ctx, id, uri, r, off, n, dst)
}

// handOverFooter returns the footer that node a holds, and a new owner that calls before for each probe.
func handOverFooter(l *footerLake, before func() error) (x node.Extent, to *node.Node) {
	l.order = []string{"a"}
	from, _ := l.start(node.Config{ID: "a"})
	l.wantRows(from, 300_000)
	for x = range from.Extents() {
		equal(l.t, "the extent is a footer", x.Footer, true)
	}
	l.order = []string{"b"}
	to, _ = l.start(node.Config{ID: "b", Peers: faultyProbes{footerPeers{l}, before}})
	return x, to
}

func TestAFooterCallOutlivesTheFailedAdoptionThatItJoined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, reset, errReset := newFooterLake(t, footerFile(t, 300_000)), make(chan struct{}), errors.New("connection reset")
		x, to := handOverFooter(l, func() error { <-reset; return errReset })
		var calls sync.WaitGroup
		var adoptErr, footerErr error
		calls.Go(func() { _, adoptErr = to.Adopt(t.Context(), "a", x) })
		synctest.Wait()
		calls.Go(func() { _, footerErr = l.footer(to) })
		synctest.Wait()
		close(reset)
		calls.Wait()
		fails(t, adoptErr, errReset)
		equal(t, "the footer call's error", footerErr, nil)
	})
}

// A peer's refusal says nothing about the file.
func TestAFailedAdoptionLeavesNoVerdictOnTheFooter(t *testing.T) {
	l := newFooterLake(t, footerFile(t, 300_000))
	x, to := handOverFooter(l, func() error { return lake.ErrUnsupported })
	_, err := to.Adopt(t.Context(), "a", x)
	fails(t, err, node.ErrDeclined)
	l.wantRows(to, 300_000)
}

func TestAPurgeBetweenAnAdoptionsTriesDropsTheFooter(t *testing.T) {
	l := newFooterLake(t, footerFile(t, 300_000))
	var x node.Extent
	var to *node.Node
	purged := 0
	x, to = handOverFooter(l, func() error {
		if purged > 0 {
			return nil
		}
		purged = must(to.Purge(footerPath, ""))
		return lake.ErrNotCached // as if the other node's footer were lean
	})
	_, err := to.Adopt(t.Context(), "a", x)
	equal(t, "files purged", purged, 1)
	equal(t, "files held after the purge", to.Status().Files, 0)
	fails(t, err, node.ErrDeclined)
}

func TestAnEvictedFooterIsGone(t *testing.T) {
	l := newFooterLake(t, footerFile(t, 300_000))
	x, to := handOverFooter(l, func() error { return nil })
	must(to.Adopt(t.Context(), "a", x))
	equal(t, "footers after the hand-over", len(to.FooterOf(x.Path)), 1)
	to.Evict(x)
	equal(t, "footers after the eviction", len(to.FooterOf(x.Path)), 0)
}
