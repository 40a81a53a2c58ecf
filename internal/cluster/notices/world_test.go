package notices_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/notices"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/membership"
)

const (
	root = "s3://lake"
	// oneWay is how long a message takes.
	oneWay = time.Millisecond
)

// A world is nodes, their network and an origin, on a synctest bubble's clock.
type world struct {
	t       *testing.T
	running sync.WaitGroup

	mu       sync.Mutex
	machines map[string]*machine
	origin   map[string]int // each URI's version
	calls    int
	bytes    int
}

// A machine outlasts its processes. The world's lock guards it.
type machine struct {
	id       string
	writes   membership.Writes
	disk     map[string][]byte
	diskFull bool
	cut      bool // from all that aren't; messages wait
	process  *process
	view     *membership.Snapshot
	changed  chan struct{}
}

// A process is one run of a node, and its [notices.Cache]. Its checks are notes, so they outlast it.
type process struct {
	*machine
	world    *world
	listener *notices.Listener
	writer   *notices.Writer
	stop     func()

	dead      bool
	notes     map[string][]byte // what the disk will have after the next flush
	forgotten []string
	roots     []string
	limit     time.Duration
	until     time.Time
}

// inWorld runs a test among nodes that write, once they have settled.
func inWorld(t *testing.T, ids []string, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, machines: map[string]*machine{}, origin: map[string]int{}}
		defer w.running.Wait()
		defer func() {
			for _, m := range w.machines {
				if m.process != nil {
					w.kill(m.id)
				}
			}
		}()
		for _, id := range ids {
			w.start(id, membership.WritesNumbered)
		}
		w.gossip()
		time.Sleep(time.Second)
		test(w)
	})
}

func (w *world) start(id string, writes membership.Writes) *process {
	w.mu.Lock()
	if w.machines[id] == nil {
		w.machines[id] = &machine{id: id, disk: map[string][]byte{}}
	}
	m := w.machines[id]
	p := &process{machine: m, world: w, notes: maps.Clone(m.disk)}
	m.writes = writes
	w.show(m, nil)
	w.mu.Unlock()

	joined := make(chan struct{})
	close(joined)
	p.listener = notices.NewListener(notices.Config{
		Cache: p, Snapshot: p.snapshot, Joined: joined, Seeded: func() bool { return true }, Call: p.call,
		Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
	})
	if p.writer = notices.NewWriter(p.listener); writes == membership.WritesNumbered {
		p.writer.AddRoots([]string{root})
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	p.stop = func() { cancel(); <-stopped }
	w.locked(func() { m.process = p })
	w.running.Go(func() { _ = p.listener.Run(ctx) })
	w.running.Go(func() { _ = p.writer.Run(ctx); close(stopped) })
	return p
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) node(id string) (p *process) {
	w.locked(func() { p = w.machines[id].process })
	return p
}

// kill loses what has not been flushed.
func (w *world) kill(id string) {
	p := w.node(id)
	w.locked(func() { p.dead, p.process = true, nil })
	w.running.Go(p.stop)
}

// leave stops a node in good order. The others see that at once.
func (w *world) leave(id string) {
	p := w.node(id)
	w.locked(func() {
		for _, m := range w.machines {
			if !m.cut && m != p.machine {
				w.setView(m, slices.DeleteFunc(slices.Clone(m.view.Nodes), func(n membership.Member) bool { return n.ID == id }), m.view.Lost)
			}
		}
	})
	p.stop()
	_ = p.Flush(context.Background())
	w.kill(id)
}

func (w *world) setCut(id string, cut bool) { w.locked(func() { w.machines[id].cut = cut }) }

// gossip brings the views of some nodes up to date, or with none named, of all.
func (w *world) gossip(ids ...string) {
	w.locked(func() {
		for _, m := range w.machines {
			if len(ids) == 0 || slices.Contains(ids, m.id) {
				w.show(m, slices.Concat(m.view.Nodes, m.view.Lost))
			}
		}
	})
}

// show gives m a view of the nodes within its reach. Other known ones are lost.
func (w *world) show(m *machine, known []membership.Member) {
	var live []membership.Member
	for _, id := range slices.Sorted(maps.Keys(w.machines)) {
		if other := w.machines[id]; other == m || other.process != nil && other.cut == m.cut {
			live = append(live, membership.Member{ID: id, Writes: other.writes})
		}
	}
	w.setView(m, live, slices.DeleteFunc(known, func(k membership.Member) bool {
		return slices.ContainsFunc(live, func(l membership.Member) bool { return l.ID == k.ID })
	}))
}

func (w *world) setView(m *machine, live, lost []membership.Member) {
	if m.changed != nil {
		close(m.changed)
	}
	m.changed = make(chan struct{})
	m.view = &membership.Snapshot{Nodes: live, Lost: lost, Changed: m.changed}
}

func (p *process) snapshot() (view *membership.Snapshot) {
	p.world.locked(func() { view = p.view })
	return view
}

// call holds a message up while the way is cut, and delivers it afterwards even if the caller has left.
func (p *process) call(ctx context.Context, id string, request *api.ForgetRequest) (*api.ForgetResponse, error) {
	w := p.world
	if _, live := p.snapshot().Node(id); !live {
		return nil, errors.New("not a live node")
	}
	answered := make(chan *api.ForgetResponse, 1)
	w.locked(func() { w.calls, w.bytes = w.calls+1, w.bytes+proto.Size(request) })
	w.running.Go(func() {
		to := p.reach(id)
		if to == nil {
			return
		}
		answer := new(api.ForgetResponse)
		if to.writes != membership.WritesUnsaid {
			answer.Receipt = to.listener.Hear(request.GetNotice(), request.GetPaths())
		} else {
			for _, uri := range request.GetPaths() {
				to.ForgetURI(uri)
			}
		}
		if to.reach(p.id) != nil {
			answered <- answer
		}
	})
	select {
	case answer := <-answered:
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// reach waits until a message from p has arrived, and returns nil if it never does.
func (p *process) reach(id string) (to *process) {
	for pause := oneWay; ; pause = 50 * time.Millisecond {
		time.Sleep(pause)
		var dead, cut bool
		p.world.locked(func() { to, dead, cut = p.world.machines[id].process, p.dead, p.cut != p.world.machines[id].cut })
		if dead || to == nil {
			return nil
		} else if !cut {
			return to
		}
	}
}

func (p *process) ID() string { return p.id }

func (p *process) ForgetURI(uri string) {
	p.world.locked(func() {
		p.forgotten = append(p.forgotten, uri)
		maps.DeleteFunc(p.notes, func(name string, _ []byte) bool {
			return strings.HasPrefix(name, "s3:") && lake.Path(name).Within(lake.Path(uri))
		})
	})
}

func (p *process) LimitTrust(roots []string, limit time.Duration, until time.Time) {
	p.world.locked(func() { p.roots, p.limit, p.until = roots, limit, until })
}

func (p *process) SetNote(name string, value []byte) {
	p.world.locked(func() {
		if p.notes[name] = value; value == nil {
			delete(p.notes, name)
		}
	})
}

func (p *process) TakeNotes(prefix string) map[string][]byte {
	taken := map[string][]byte{}
	p.world.locked(func() {
		for name, value := range p.notes {
			if rest, ok := strings.CutPrefix(name, prefix); ok {
				taken[rest] = value
			}
		}
	})
	return taken
}

func (p *process) Flush(context.Context) (err error) {
	p.world.locked(func() {
		if p.diskFull {
			err = errors.New("no space")
		} else if !p.dead {
			p.disk = maps.Clone(p.notes)
		}
	})
	return err
}

// read returns the version of a URI that the node serves, and whether it asked the origin.
func (p *process) read(uri string) (version int, asked bool) {
	p.world.locked(func() {
		limit, now := lake.Never, time.Now()
		if slices.ContainsFunc(p.roots, func(root string) bool { return lake.Path(uri).Within(lake.Path(root)) }) {
			if limit = p.limit; !now.Before(p.until) {
				limit = 0
			}
		}
		var check api.WriterMark // any message with a time and a number
		if proto.Unmarshal(p.notes[uri], &check) != nil || check.GetRun() == 0 || now.Sub(time.Unix(0, check.GetRun())) >= limit {
			asked, check.Run, check.Number = true, now.UnixNano(), uint64(p.world.origin[uri])
			p.notes[uri], _ = proto.Marshal(&check)
		}
		version = int(check.GetNumber())
	})
	return version, asked
}

// commit begins a write, and has the origin store it.
func (p *process) commit(uri string) (version int, end func()) {
	end = p.writer.Begin([]string{uri})
	p.world.locked(func() {
		if !p.dead {
			p.world.origin[uri]++
		}
		version = p.world.origin[uri]
	})
	return version, end
}

// write returns how long a write waited for the other nodes.
func (p *process) write(uri string) time.Duration {
	began := time.Now()
	_, end := p.commit(uri)
	end()
	return time.Since(began)
}

// expect reads a URI at a node, which must give the origin's version, by asking or not.
func (w *world) expect(id, uri string, asks bool) {
	w.t.Helper()
	version, asked := w.node(id).read(uri)
	w.locked(func() {
		if version != w.origin[uri] || asked != asks {
			w.t.Errorf("%s gives version %d of %s, want %d; it asked the origin: %v, want %v", id, version, uri, w.origin[uri], asked, asks)
		}
	})
}

// warm has the nodes check the URIs, and puts that on their disks.
func (w *world) warm(uris ...string) {
	for _, m := range w.machines {
		if p := w.node(m.id); p != nil {
			for _, uri := range uris {
				p.read(uri)
			}
			_ = p.Flush(context.Background())
		}
	}
}
