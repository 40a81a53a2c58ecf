//go:build chaos && linux

package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/sandbox"
)

// A kind of fault makes it, keeps it up for about its time, and mends it. It fails unless it has seen
// the proof that the fault took effect.
type kind struct {
	name, proof string
	victims     int // the nodes that it has to itself
	apply       func(*fault) error
}

var kinds = []kind{
	{"kill -9", "its port refused a connection", 1, killNode},
	{"SIGSTOP", "its health check hung", 1, freeze},
	{"restart at a new address", "the router listed the new address", 1, move},
	{"join and leave", "the router listed the new node", 0, join},
	{"partition of one node", "nftables counted drops", 1, partition},
	{"partition of two nodes", "nftables counted drops", 2, partition},
	{"one-way partition", "nftables counted drops", 1, deafen},
	{"upgrade or rollback", "its metrics were the other release's", 0, changeRelease},
	{"overwritten origin file", "a read gave the new version", 0, overwrite},
	{"S3 origin down", "it refused a request", 0, breakOrigin},
	{"damaged pages", "the node counted damage", 1, damage},
	{"full disk", "ENOSPC, and the node saw no free space", 1, fillDisk},
	{"drain and put back", "it reported drained, and went unready", 1, drain},
	{"purge", "a node confirmed", 1, purge},
	{"kill -9 of the router", "its port refused a connection", 0, killRouter},
}

// A fault is one entry of the schedule.
type fault struct {
	*kind
	at, lasts time.Duration
	victims   []*machine
	random    *rand.Rand
	load      *load
}

func (f *fault) world() *world { return f.load.world }

func (f *fault) crash(m *machine) error {
	if err := m.kill(); err != nil {
		return err
	}
	_, err := m.fetch(patience, "/healthz", nil)
	if !errors.Is(err, syscall.ECONNREFUSED) {
		return errors.Join(errors.New("its port didn't refuse"), err)
	}
	time.Sleep(f.lasts)
	return m.start()
}

func killNode(f *fault) error { return f.crash(f.victims[0]) }

func killRouter(f *fault) error {
	router := f.world().router
	router.busy.Lock()
	defer router.busy.Unlock()
	return f.crash(router)
}

func freeze(f *fault) error {
	m := f.victims[0]
	m.outages.Add(1)
	defer m.outages.Add(1)
	if err := m.daemon.Load().Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	// The signal takes a moment to reach every thread.
	err := f.world().until("its health check hangs", func() bool {
		_, err := m.fetch(f.lasts, "/healthz", nil)
		return errors.Is(err, context.DeadlineExceeded)
	})
	return errors.Join(err, m.daemon.Load().Signal(syscall.SIGCONT))
}

func (w *world) untilListed(m *machine) error {
	return w.until("the router lists it", func() bool { return slices.Contains(w.router.ring(), m.daemon.Load().GRPC) })
}

// move takes the old address away, so that what is sent there gets no answer at all.
func move(f *fault) error {
	w, m := f.world(), f.victims[0]
	end := m.kill
	if f.random.IntN(2) == 0 {
		end = m.stop
	}
	if err := end(); err != nil {
		return err
	}
	m.host = firstHost + (m.host-firstHost+nodes)%(40*nodes) // each node has addresses of its own
	if err := run("ip -n %[1]s addr flush dev eth0; ip -n %[1]s addr add %[2]s/24 dev eth0", m.name, w.address(m.host)); err != nil {
		return err
	}
	time.Sleep(f.lasts / 4)
	if err := m.start(); err != nil {
		return err
	}
	return w.untilListed(m)
}

func join(f *fault) error {
	w, m := f.world(), f.world().spare
	m.busy.Lock()
	defer m.busy.Unlock()
	m.id = fmt.Sprint("guest", f.random.IntN(1000))
	m.released.Store(w.mixed && f.random.IntN(2) == 0)
	if err := errors.Join(os.RemoveAll(m.dir()), m.start()); err != nil {
		return err
	}
	err := w.untilListed(m)
	time.Sleep(f.lasts)
	return errors.Join(err, m.stop())
}

func partition(f *fault) error { return f.cut(false) }
func deafen(f *fault) error    { return f.cut(true) }

func (f *fault) cut(oneWay bool) error {
	heal, err := f.world().cut(oneWay, f.victims...)
	time.Sleep(f.lasts + time.Second)
	return errors.Join(err, heal())
}

// changeRelease leaves the first node new and the last one released, so that the cluster stays mixed.
func changeRelease(f *fault) error {
	m := f.world().nodes[nodes-2-f.random.IntN(2)]
	m.busy.Lock()
	defer m.busy.Unlock()
	err := m.stop()
	if m.released.Store(f.world().mixed && !m.released.Load()); m.released.Load() {
		err = errors.Join(err, os.RemoveAll(m.dir())) // the release can't open a newer folder
	}
	if err = errors.Join(err, m.start()); err != nil {
		return err
	}
	page, err := m.fetch(patience, "/metrics", nil)
	if err == nil && bytes.Contains(page, []byte("lakecache_silent_writers")) == m.released.Load() {
		return errors.New("it runs the same release as before")
	}
	return err
}

func overwrite(f *fault) error {
	w := f.world()
	file := w.lake.files[f.random.IntN(smallFiles/4)]
	generation, err := file.overwrite(w.lake.dir)
	return errors.Join(err, w.until("a read gives the new version", func() bool {
		r := &read{file: file, n: file.size, began: time.Now()}
		f.load.readWithClient(r, true)
		return r.err == nil && r.generation >= generation
	}))
}

// readAllAt reads every small file through a node.
func (f *fault) readAllAt(m *machine) {
	for _, file := range f.world().lake.files[:smallFiles] {
		f.load.readOverHTTP(&read{file: file, n: file.size, began: time.Now()}, m)
	}
}

func damage(f *fault) error {
	w, m := f.world(), f.victims[0]
	count := func() int64 {
		page, err := m.fetch(patience, "/metrics", nil)
		if err != nil {
			return -1
		}
		return cluster.Series(w.t, page, `lakecache_evictions_total{cause="damaged"}`)
	}
	before := count()
	var failure error
	err := w.until("the node counts damage", func() bool {
		if pages := sandbox.PageFiles(m.dir()); len(pages) > 1 {
			for _, damage := range slices.Repeat(sandbox.Damages(), 3) {
				// The node may evict a page at any time.
				if err := damage.Apply(pages[f.random.IntN(len(pages))], pages[f.random.IntN(len(pages))]); !errors.Is(err, fs.ErrNotExist) {
					failure = errors.Join(failure, err)
				}
			}
		}
		f.readAllAt(m)
		return before >= 0 && count() > before
	})
	return errors.Join(err, failure)
}

func fillDisk(f *fault) error {
	m, seen := f.victims[0], false
	filler := filepath.Join(m.disk, "filler")
	var failure error
	// The filler takes all that the node frees, again and again.
	end := time.Now().Add(f.lasts)
	err := f.world().until("the node sees no free space", func() bool {
		failure = sandbox.Fill(filler)
		var status api.StatusResponse
		seen = seen || m.call("/v1/status", nil, &status) == nil && status.GetDisks()[0].GetFreeBytes() < 1<<20
		return failure != nil || seen && time.Now().After(end)
	})
	return errors.Join(err, failure, os.Remove(filler))
}

func drain(f *fault) error {
	m := f.victims[0]
	var progress api.DrainResponse
	ask := func(action api.DrainAction) error {
		return m.call("/v1/drain", &api.DrainRequest{Action: action}, &progress)
	}
	err := f.world().until("it is drained", func() bool {
		if m.call("/v1/drain", &api.DrainRequest{}, &progress) == nil && progress.GetState() == api.DrainState_DRAIN_STATE_DRAINED {
			return true
		}
		// It rightly fails while its heirs are away or full, and is then forced. The release can only start again.
		switch state := progress.GetState(); {
		case state == api.DrainState_DRAIN_STATE_FAILED && ask(api.DrainAction_DRAIN_ACTION_FORCE) == nil:
		case state == api.DrainState_DRAIN_STATE_FAILED, state == api.DrainState_DRAIN_STATE_SERVING:
			_ = ask(api.DrainAction_DRAIN_ACTION_START)
		}
		return false
	})
	if _, unready := m.fetch(patience, "/readyz", nil); err != nil || unready == nil {
		return errors.Join(err, fmt.Errorf("it is still ready, at %v", &progress))
	}
	return ask(api.DrainAction_DRAIN_ACTION_CANCEL)
}

func purge(f *fault) error {
	request := &api.PurgeRequest{Scope: fmt.Sprint("lake/db/t", f.random.IntN(6))}
	return f.world().until("a node confirms", func() bool {
		var answer api.PurgeResponse
		return f.victims[0].call("/v1/purge", request, &answer) == nil && len(answer.GetConfirmed()) > 0
	})
}
