package versions

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// A script is an origin whose nth stat takes the nth delay, and answers with the tag "n".
type script struct {
	*Table
	stat    func(lake.Path) (*File, time.Duration, error)
	mu      sync.Mutex
	stats   int
	learned []string
}

func newScript(err error, delays ...time.Duration) *script {
	s := new(script)
	s.stat = func(p lake.Path) (*File, time.Duration, error) {
		s.mu.Lock()
		n := s.stats
		s.stats++
		s.mu.Unlock()
		time.Sleep(delays[min(n, len(delays)-1)])
		if err != nil {
			return nil, 0, err
		}
		return &File{Path: p, URI: uri(p), Terms: Terms{MaxAge: time.Second}, Info: lake.Info{Version: lake.Version{Tag: fmt.Sprint(n)}}}, 0, nil
	}
	s.Table = New(Config{
		Saved:     func(lake.Path) (*File, time.Time) { return nil, time.Time{} },
		SaveDoubt: func(string, time.Time) {},
		Go:        func(work func(context.Context)) { go work(context.Background()) },
		Refused:   func(*File) {},
		Learned: func(_ lake.Path, f *File) {
			s.mu.Lock()
			defer s.mu.Unlock()
			if f != nil {
				s.learned = append(s.learned, f.Info.Tag)
			}
		},
	})
	return s
}

func uri(p lake.Path) string { return "file:///" + string(p) }

// ask starts a question, and returns a function that waits for its answer's tag.
func (s *script) ask(p lake.Path, maxAge time.Duration) func() string {
	tag := make(chan string, 1)
	go func() {
		find := func(context.Context, time.Duration) (*File, time.Duration, error) { return s.stat(p) }
		f, err := s.Check(context.Background(), &Question{Path: p, URI: uri(p), Need: Need{Within: maxAge}, Ways: []Way{{Find: find}}})
		if err != nil {
			tag <- err.Error()
			return
		}
		tag <- f.Info.Tag
	}()
	synctest.Wait()
	return func() string { return <-tag }
}

func (s *script) trusts(p lake.Path) bool {
	return s.Serve(p, time.Now(), &Need{Within: lake.Never}) != nil
}

func expect(t *testing.T, want string, got ...any) {
	t.Helper()
	if text := fmt.Sprintln(got...); text != want+"\n" {
		t.Fatalf("got %swant %s", text, want)
	}
}

func TestAnAnswerAgesFromTheStartOfItsStat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript(nil, 600*time.Millisecond)
		a, b := s.ask("m/f", time.Second), s.ask("m/f", time.Second)
		expect(t, "0 0 true", a(), b(), s.trusts("m/f"))
		time.Sleep(400 * time.Millisecond)
		expect(t, "false", s.trusts("m/f"))
	})
}

func TestAtZeroOnlyLaterStatsAreShared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript(nil, 10*time.Millisecond)
		a, b, c := s.ask("m/f", 0), s.ask("m/f", 0), s.ask("m/f", 0)
		expect(t, "0 1 1", a(), b(), c())
	})
}

func TestAnAnswerThatBeganEarlierIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript(nil, 500*time.Millisecond, time.Millisecond)
		slow, fast := s.ask("m/f", 0), s.ask("m/f", 0)
		expect(t, "1 0", fast(), slow())
		last, _ := s.Last("m/f", 0)
		expect(t, "1 [1]", last.Info.Tag, s.learned)
	})
}

func TestADoubtCoversStatsUnderWayAndWholeFolders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScript(nil, time.Millisecond)
		s.ask("m/dir/f", time.Second)()
		s.ask("m/dir2/f", time.Second)()
		early := s.ask("m/dir/g", time.Second)
		s.Doubt(uri("m/dir"))
		late := s.ask("m/dir/g", time.Second)
		expect(t, "2 false", early(), s.trusts("m/dir/g"))
		expect(t, "3 true false true", late(), s.trusts("m/dir/g"), s.trusts("m/dir/f"), s.trusts("m/dir2/f"))
	})
}

func TestFailuresAreNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, err := range []error{lake.ErrNotFound, errors.New("down")} {
			s := newScript(err, 0)
			s.ask("m/f", time.Hour)()
			expect(t, err.Error()+" 2 0", s.ask("m/f", time.Hour)(), s.stats, len(s.shard("m/f").paths))
		}
	})
}

func TestTheTableIsBounded(t *testing.T) {
	s := newScript(nil, 0)
	one := s.shard("m/0")
	for i, added := 0, 0; added < 2*pathsPerShard; i++ {
		if p := lake.Path(fmt.Sprint("m/", i)); s.shard(p) == one {
			s.Recall(&File{Path: p, Terms: Terms{MaxAge: lake.Never}}, time.Now())
			expect(t, "false", s.trusts(p))
			added++
		}
	}
	expect(t, fmt.Sprint(pathsPerShard), len(one.paths))
}
