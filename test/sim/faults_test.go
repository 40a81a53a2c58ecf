//go:build linux

package sim

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/sandbox"
)

// A kind of fault makes it, keeps it up for about its time, and mends it. It returns errUnfelt unless it
// has seen that the fault took effect.
type kind struct {
	group, name string
	apply       func(*fault) error
}

// errUnfelt is a fault that other faults have hidden, as when the node that it cuts off is dead. It isn't counted.
var errUnfelt = errors.New("nothing felt it")

func kinds() []kind {
	return []kind{
		{"network", "partition", partition},
		{"network", "one link cut", cutLink},
		{"network", "a node heard but deaf, or the reverse", cutOneWay},
		{"network", "a node cut off from everything", silence},
		{"network", "delay", delay},
		{"network", "packet loss", losePackets},
		{"network", "connections reset", resetConnections},
		{"origin", "503 to every request", refuseAll},
		{"origin", "hang", hang},
		{"origin", "out of one node's reach", cutOrigin},
		{"origin", "answers cut short or lost", cutAnswers},
		{"origin", "late answers", answerLate},
		{"origin", "403 or 404, and then an outage", refuseFile},
		{"process", "kill -9", crash},
		{"process", "kill -9 as a write commits", crashInWrite},
		{"process", "kill -9 of every node", crashAll},
		{"process", "kill -9 of the router", crashRouter},
		{"process", "stop and start", restart},
		{"process", "restart at a new address", move},
		{"process", "join and leave", join},
		{"disk", "damaged pages", damagePages},
		{"disk", "damaged records", damageRecords},
		{"disk", "cache folder deleted", deleteFolder},
		{"disk", "disk unplugged and put back", unplug},
		{"operator", "purge", purgeFiles},
		{"operator", "purge, and kill -9", purgeAndCrash},
		{"operator", "drain", drain},
		{"operator", "mount change", changeMount},
	}
}

// A fault is one entry of a plan, under way.
type fault struct {
	*world
	lasts         time.Duration
	victim, other *machine
	random        *rand.Rand
}

func felt(ok bool) error {
	if !ok {
		return errUnfelt
	}
	return nil
}

func isMember(name string) bool { return name != clientName && name != originName }

// onLinks keeps a rule in force for the fault's time.
func (f *fault) onLinks(r *rule, h harm, machines ...string) error {
	defer f.model.trouble(h, machines...)()
	defer f.fabric.impose(r)()
	time.Sleep(f.lasts)
	return felt(r.touched.Load() > 0)
}

func between(a, b string) func(from, to string) bool {
	return func(from, to string) bool { return from == a && to == b || from == b && to == a }
}

func (f *fault) touchesVictim(from, to string) bool {
	return from == f.victim.name || to == f.victim.name
}

func partition(f *fault) error {
	side := []string{f.victim.name, pick(f.random, f.victim, f.other).name}
	return f.onLinks(&rule{cuts: true, matches: func(from, to string) bool {
		return isMember(from) && isMember(to) && slices.Contains(side, from) != slices.Contains(side, to)
	}}, noPeers)
}

func cutLink(f *fault) error {
	return f.onLinks(&rule{cuts: true, matches: between(f.victim.name, f.other.name)}, noPeers)
}

func cutOneWay(f *fault) error {
	deaf := f.random.IntN(2) == 0
	return f.onLinks(&rule{cuts: true, matches: func(from, to string) bool {
		return isMember(from) && isMember(to) && f.touchesVictim(from, to) && deaf == (to == f.victim.name)
	}}, noPeers)
}

func silence(f *fault) error {
	return f.onLinks(&rule{cuts: true, matches: f.touchesVictim}, unreachable|noOrigin|noPeers, f.victim.name)
}

func delay(f *fault) error {
	return f.onLinks(&rule{delay: pick[time.Duration](f.random, 20, 80, 300) * time.Millisecond, matches: f.touchesVictim}, noPeers|slowOrigin)
}

func losePackets(f *fault) error {
	return f.onLinks(&rule{loss: 0.3, matches: f.touchesVictim}, noPeers|slowOrigin)
}

func resetConnections(f *fault) error {
	defer f.model.trouble(noPeers)()
	return felt(f.fabric.reset(func(from, to string) bool { return from == f.victim.name && to != clientName }) > 0)
}

func cutOrigin(f *fault) error {
	return f.onLinks(&rule{cuts: true, matches: between(f.victim.name, originName)}, noOrigin, f.victim.name)
}

func anyRequest(string, *http.Request) bool { return true }

// atOrigin keeps a mishap in force for the fault's time.
func (f *fault) atOrigin(m *mishap, h harm) error {
	defer f.model.trouble(h)()
	defer f.store.impose(m)()
	time.Sleep(f.lasts)
	return felt(m.touched.Load() > 0)
}

func slowDown(w http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
	refuse(w, http.StatusServiceUnavailable, "SlowDown")
}

func refuseAll(f *fault) error {
	return f.atOrigin(&mishap{matches: anyRequest, spoil: slowDown}, noOrigin)
}

// hang acts on the requests in the end, also on writes whose senders have left.
func hang(f *fault) error {
	end := time.Now().Add(f.lasts)
	return f.atOrigin(&mishap{matches: anyRequest, spoil: func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		time.Sleep(time.Until(end))
		serve(w, r)
	}}, noOrigin)
}

// withhold has the origin act at once, and returns how to send the first so many bytes of its answer.
func withhold(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) (size int, send func(n int)) {
	kept := httptest.NewRecorder()
	serve(kept, r)
	return kept.Body.Len(), func(n int) {
		maps.Copy(w.Header(), kept.Header())
		w.WriteHeader(kept.Code)
		_, _ = io.CopyN(w, kept.Body, int64(n)) // the node may have left
	}
}

func cutAnswers(f *fault) error {
	sometimes := func(string, *http.Request) bool { return rand.IntN(2) == 0 }
	return f.atOrigin(&mishap{matches: sometimes, spoil: func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		size, send := withhold(w, r, serve)
		send(size / 2) // which stays in a buffer if it is small
		panic(http.ErrAbortHandler)
	}}, noOrigin)
}

// answerLate lets newer answers overtake older ones. It excuses no failure.
func answerLate(f *fault) error {
	return f.atOrigin(&mishap{matches: anyRequest, spoil: func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
		size, send := withhold(w, r, serve)
		time.Sleep(rand.N(700 * time.Millisecond))
		send(size)
	}}, slowOrigin)
}

func (f *fault) readAtEach(c call) {
	_ = each(f.nodes, func(m *machine) error { f.read(c, m); return nil })
}

// refuseFile takes away a file that every node has read, lets one find that out, and has all read it in an outage.
func refuseFile(f *fault) error {
	c := call{mount: f.random.IntN(len(mounts{})), key: pick(f.random, "db/t/a.csv", "db/t/c.orc"), n: wholeFile}
	file := f.model.files[buckets()[c.mount]+"/"+c.key]
	f.readAtEach(c)
	refusal := f.model.current(file).state
	if refusal.status != http.StatusOK || f.random.IntN(2) == 0 {
		refusal = state{status: http.StatusNotFound}
	} else {
		refusal.status = http.StatusForbidden
	}
	f.model.commit(file, refusal, "")
	defer func() { f.model.commit(file, f.newContent(f.random), "") }()
	time.Sleep(1100 * time.Millisecond)
	f.read(c, f.victim)
	time.Sleep(spreadWithin + inFlight)
	f.lasts += 2 * time.Second
	var reading sync.WaitGroup
	defer reading.Wait()
	reading.Go(func() { f.readAtEach(c) })
	return refuseAll(f)
}

// bounce ends a daemon, and starts it again after the fault's time and anything else that is to be done.
// The caller has the machine's turn.
func (f *fault) bounce(m *machine, end func() error, meanwhile ...func() error) error {
	old := m.process.Load()
	err := end()
	if conn, _, refusal := f.client.connect(old.Self().GRPC); conn != nil {
		err = errors.Join(err, fmt.Errorf("%s still answers", m.name), refusal)
	}
	for _, do := range meanwhile {
		err = errors.Join(err, do())
	}
	time.Sleep(f.lasts / 2)
	f.check(m.start())
	return err
}

func crash(f *fault) error {
	defer f.victim.busy.take()()
	return f.bounce(f.victim, f.victim.kill)
}

func restart(f *fault) error {
	defer f.victim.busy.take()()
	return f.bounce(f.victim, f.victim.stop)
}

func crashRouter(f *fault) error {
	defer f.router.busy.take()()
	return f.bounce(f.router, f.router.kill)
}

func crashAll(f *fault) error {
	for _, m := range f.nodes {
		defer m.busy.take()()
	}
	return each(f.nodes, func(m *machine) error {
		time.Sleep(time.Duration(m.number%3) * f.lasts / 8)
		return f.bounce(m, m.kill)
	})
}

// crashInWrite kills a node when the origin has a write of its, before the answer comes or just after.
func crashInWrite(f *fault) error {
	m, committed := f.victim, make(chan time.Time, 1)
	defer m.busy.take()()
	lift := f.store.impose(&mishap{
		matches: func(machine string, r *http.Request) bool {
			return machine == m.name && (r.Method == http.MethodPut || r.Method == http.MethodDelete)
		},
		spoil: func(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
			began := time.Now()
			serve(w, r)
			select {
			case committed <- began:
			default:
			}
		},
	})
	defer lift()
	var writing sync.WaitGroup
	defer writing.Wait()
	after := pick(f.random, 0, time.Millisecond, 20*time.Millisecond)
	c := call{key: pick(f.random, "db/t/b.csv", keys()[5]), n: wholeFile}
	writing.Go(func() { f.readAtEach(c); f.write(c, m, f.random) })
	select {
	case since := <-committed:
		time.Sleep(after)
		return f.bounce(m, m.kill, func() error { f.model.orphan(m.name, since); return nil })
	case <-time.After(5 * time.Second):
		return errUnfelt
	}
}

func move(f *fault) error {
	m := f.victim
	defer m.busy.take()()
	return f.bounce(m, pick(f.random, m.kill, m.stop), func() error {
		f.fabric.vacate(m.ip())
		m.moves++
		return nil
	})
}

func join(f *fault) error {
	m := f.guest
	defer m.busy.take()()
	defer f.model.trouble(noPeers | forgetful)()
	if err := m.start(); err != nil {
		return err
	}
	var status api.StatusResponse
	joined := until(f.lasts, func() bool { return m.call("/v1/status", nil, &status) == nil && len(status.GetMembers()) > 1 })
	f.write(call{key: "db/t/b.csv"}, m, f.random)
	time.Sleep(f.lasts)
	err := m.stop()
	m.back()
	m.back = f.model.trouble(unreachable, m.name)
	return errors.Join(err, felt(joined))
}

func damagePages(f *fault) error {
	defer f.victim.busy.take()()
	defer f.model.trouble(forgetful, f.victim.name)()
	return f.whileStill(func() (err error) {
		pages := sandbox.PageFiles(f.victim.dir())
		if len(pages) < 2 {
			return errUnfelt
		}
		for _, damage := range sandbox.Damages() {
			i := f.random.IntN(len(pages))
			if failure := damage.Apply(pages[i], pages[(i+1)%len(pages)]); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
		return err
	})
}

// damageRecords cuts meta.db short, or flips some of its bytes, while the node is down.
func damageRecords(f *fault) error {
	m := f.victim
	defer m.busy.take()()
	return f.bounce(m, m.kill, func() error {
		name := filepath.Join(m.dir(), "meta.db")
		data, err := os.ReadFile(name)
		if err != nil || len(data) == 0 {
			return errUnfelt
		}
		if f.random.IntN(3) == 0 {
			return os.Truncate(name, int64(f.random.IntN(len(data))))
		}
		for range 20 {
			data[f.random.IntN(len(data))] ^= 0x10
		}
		return os.WriteFile(name, data, 0o600)
	})
}

func deleteFolder(f *fault) error {
	defer f.victim.busy.take()()
	defer f.model.trouble(forgetful|noPeers, f.victim.name)()
	return f.whileStill(func() error {
		held := len(sandbox.PageFiles(f.victim.dir()))
		return errors.Join(os.RemoveAll(f.victim.dir()), felt(held > 0))
	})
}

// unplug leaves a plain file where the cache folder was, so that every path into it fails, and then puts
// the folder back. The node may crash at that moment, with nothing saved since.
func unplug(f *fault) error {
	m := f.victim
	defer m.busy.take()()
	defer f.model.trouble(forgetful|noPeers, m.name)()
	dir, aside := m.dir(), m.dir()+".aside"
	if f.whileStill(func() error { return errors.Join(os.Rename(dir, aside), os.WriteFile(dir, nil, 0o600)) }) != nil {
		return errors.Join(os.Remove(dir), errUnfelt) // it had been deleted
	}
	time.Sleep(f.lasts)
	var status api.StatusResponse
	noticed := until(5*time.Second, func() bool { return m.call("/v1/status", nil, &status) == nil && status.GetDisks()[0].GetFault() != "" })
	err := f.whileStill(func() error { return errors.Join(os.Remove(dir), os.Rename(aside, dir)) })
	if f.random.IntN(2) == 0 {
		err = errors.Join(err, f.bounce(m, m.kill))
	}
	return errors.Join(err, felt(noticed))
}

func purgeFiles(f *fault) error {
	defer f.model.trouble(forgetful)()
	bucket, key := pick(f.random, buckets()[:len(mounts{})]...), pick(f.random, keys()...)
	p := purge{prefix: pick(f.random, bucket, path.Dir(bucket+"/"+key), bucket+"/"+key), began: time.Now()}
	var answer api.PurgeResponse
	if f.victim.call("/v1/purge", &api.PurgeRequest{Path: "s3://" + p.prefix}, &answer) != nil {
		return errUnfelt
	}
	for _, node := range answer.GetConfirmed() {
		p.confirmed = append(p.confirmed, node.GetId())
	}
	p.ended = time.Now()
	f.logf("purged %s at %s", p.prefix, strings.Join(p.confirmed, ","))
	f.model.purged(p)
	return felt(len(p.confirmed) > 0)
}

func purgeAndCrash(f *fault) error {
	defer f.other.busy.take()()
	if err := purgeFiles(f); err != nil {
		return err
	}
	return f.bounce(f.other, f.other.kill)
}

func drain(f *fault) error {
	m := f.victim
	defer m.busy.take()()
	defer f.model.trouble(forgetful)()
	var progress api.DrainResponse
	ask := func(action api.DrainAction) bool {
		return m.call("/v1/drain", &api.DrainRequest{Action: action}, &progress) == nil
	}
	left := ask(api.DrainAction_DRAIN_ACTION_START) && until(10*time.Second, func() bool { return m.process.Load().Self().Draining })
	if time.Sleep(f.lasts); !until(patience, func() bool { return ask(api.DrainAction_DRAIN_ACTION_CANCEL) }) {
		return errors.New("the drain can't be cancelled")
	}
	return felt(left)
}

// changeMount rolls new options out, node by node. The middle mount may also go to another bucket.
func changeMount(f *fault) error {
	defer f.rollout.take()()
	defer f.model.trouble(forgetful)()
	i := f.random.IntN(len(mounts{}))
	next := drawMount(f.random, i)
	if i == 1 {
		next.bucket = pick(f.random, buckets()[1], buckets()[3])
	}
	before := f.victim.process.Load().Self().Settings
	f.mounts[i] = next
	for _, m := range append(slices.Clone(f.nodes), f.guest) {
		if err := m.configure(f.mounts); err != nil {
			return err
		}
		time.Sleep(f.lasts / 8)
	}
	return felt(until(5*time.Second, func() bool { return f.victim.process.Load().Self().Settings != before }))
}
