package pagestore

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// A system call on a hung disk can't be interrupted. So a reader itself makes only the calls that
// the kernel can answer from memory. Any other goes to a goroutine that the reader can leave behind,
// which costs little beside a wait for the device.

var (
	// errWouldWait is the result of a call that might have had to wait, and so was not made.
	errWouldWait = errors.New("the call might wait for the disk")
	// errNotInMemory says that it surely would have.
	errNotInMemory = fmt.Errorf("%w: the bytes are not in memory", errWouldWait)
)

// A medium says how far a file system can be trusted not to wait.
type medium uint32

const (
	remote   medium = iota // any call may wait, as with NFS or FUSE
	local                  // a call waits only for what is not in memory
	inMemory               // no call waits
)

func (d *disk) medium() medium { return medium(d.kind.Load()) }

// atOnce runs an operation that asks only for what is in memory, if d can be asked so.
func (d *disk) atOnce(f func() error) error {
	if d.medium() == remote {
		return errWouldWait
	}
	return d.do(opRead, f)
}

// await runs an operation that may wait for the device, and gives up with errHung after DiskTimeout.
// f may then still be running, so the caller must leave alone all that it uses.
func (d *disk) await(f func() error) error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	// Like watch, it counts ticks, so that a process that was frozen doesn't blame its disk.
	tick := time.NewTicker(max(d.cfg.DiskTimeout/watchTicks, 1))
	defer tick.Stop()
	for ticks := 0; ticks < watchTicks && (ticks == 0 || d.inService()); ticks++ {
		select {
		case err := <-done:
			return err
		case <-tick.C:
		}
	}
	d.fail(errHung)
	return errHung
}

// await keeps the file open for as long as the operation runs.
func (f *pageFile) await(op op, do func() error) error {
	f.refs.Add(1)
	return f.disk.await(func() error {
		defer f.release()
		return f.disk.do(op, do)
	})
}

// An aborter is a sink whose transfer another goroutine can break off, so that its client retries.
type aborter interface{ Abort() }

// A sendWatch looks after one call of a sink's WriteFile. The bytes were in memory when that began,
// but may leave it while a slow client reads, and then the sink waits for the disk. From outside
// that looks just like the slow client, so the watch tells them apart by reading the bytes too.
type sendWatch struct {
	mu    sync.Mutex
	timer *time.Timer // runs look; it is left running between sends, which then cost no timer
	armed bool
	send  send   // zero between sends
	sends uint64 // how many it has had
	seen  uint64 // sends, at the last look
}

type send struct {
	f      *pageFile
	dst    lake.Sink
	off, n int64
}

func (s *Store) watchSend(job send) *sendWatch {
	w, _ := s.sendWatches.Get().(*sendWatch)
	if w == nil {
		w = new(sendWatch)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.send = job
	w.sends++
	if !w.armed {
		w.arm()
	}
	return w
}

func (s *Store) endSend(w *sendWatch) {
	w.mu.Lock()
	w.send = send{}
	w.mu.Unlock()
	s.sendWatches.Put(w)
}

// arm needs mu, and a send.
func (w *sendWatch) arm() {
	period := w.send.f.s.cfg.DiskTimeout / watchTicks
	if w.armed = true; w.timer == nil {
		w.timer = time.AfterFunc(period, w.look)
	} else {
		w.timer.Reset(period)
	}
}

// look checks the bytes of a send that was under way at the last look too.
func (w *sendWatch) look() {
	w.mu.Lock()
	w.armed = false
	job, number, lasting := w.send, w.sends, w.seen == w.sends
	w.seen = w.sends
	if job.f == nil || !lasting {
		if job.f != nil {
			w.arm()
		}
		w.mu.Unlock()
		return
	}
	job.f.refs.Add(1)
	w.mu.Unlock()
	defer job.f.release()

	err := job.f.check(job.off, job.n)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sends != number || w.send.f == nil {
		return
	}
	if err == nil {
		w.seen = 0 // so a slow client costs a check only at every other look
		w.arm()
	} else if dst, ok := job.dst.(aborter); ok {
		dst.Abort() // also after damage, since the sink is sending those very bytes
	}
}
