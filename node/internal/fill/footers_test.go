package fill

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/footer"
	"github.com/lakecache/lakecache/pagestore"
)

func objectOf(i int) pagestore.Object {
	return pagestore.ObjectOf(pagestore.FileIDOf("file:///f"), lake.Version{Length: int64(i)})
}

// A badJob finds no usable footer, once its read has returned.
type badJob struct {
	read     func(ctx context.Context, large func(context.Context) error)
	finished *atomic.Int64
}

func (j badJob) Read(ctx context.Context, large func(context.Context) error) (*footer.Footer, error) {
	if j.read != nil {
		j.read(ctx, large)
	}
	return nil, lake.ErrUnsupported
}
func (badJob) Settled() bool     { return true }
func (badJob) Keep([]byte) error { return ErrNotKept }
func (j badJob) Finish()         { j.finished.Add(1) }

func load(t *testing.T, f *Footers, i int, mount string, job FooterJob) {
	l, err := f.Start(t.Context(), nil, objectOf(i), mount, job)
	if err == nil {
		<-l.Done
		err = l.Err
	}
	if !errors.Is(err, lake.ErrUnsupported) {
		t.Errorf("load %d: %v", i, err)
	}
}

// Many files that each claim a long footer take their turns, and hold up no other mount.
func TestFooterLoadsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := NewFooters(func(work func(context.Context)) { go work(t.Context()) })
		var begun, long, finished atomic.Int64
		proceed := make(chan struct{})
		liar := badJob{finished: &finished, read: func(ctx context.Context, large func(context.Context) error) {
			begun.Add(1)
			_ = large(ctx)
			long.Add(1)
			<-proceed
		}}
		const files = loadsPerMount + 5
		var wg sync.WaitGroup
		for i := range 2 * files {
			wg.Go(func() { load(t, f, i%files, "liars", liar) })
		}
		if synctest.Wait(); begun.Load() != loadsPerMount || long.Load() != largeLoads {
			t.Errorf("%d loads have begun, and %d hold a long footer", begun.Load(), long.Load())
		}
		f.TryStart(objectOf(files), "liars", liar)
		load(t, f, files, "other", badJob{finished: &finished})
		close(proceed)
		if wg.Wait(); finished.Load() != 2*files+2 {
			t.Errorf("%d jobs were finished", finished.Load())
		}
	})
}

func TestOldVerdictsAreForgotten(t *testing.T) {
	f := NewFooters(func(work func(context.Context)) { go work(t.Context()) })
	for i := range 2*maxVerdicts + 1 {
		load(t, f, i, "", badJob{finished: new(atomic.Int64)})
	}
	if oldest, recent := f.Verdict(objectOf(0)), f.Verdict(objectOf(maxVerdicts)); oldest != nil || recent == nil {
		t.Errorf("the oldest verdict is %v, and a recent one %v", oldest, recent)
	}
}
