package versions

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/traffic"
)

const latency = 20 * time.Millisecond

var errHang = errors.New("no answer")

// A site is a table before an origin whose files all have one tag and the same terms.
type site struct {
	*Table
	t     *testing.T
	terms Terms
	pace  traffic.Pace

	mu             sync.Mutex
	tag            string
	fault          error
	stats, hanging int
	doubts         map[string]time.Time
	saved          map[lake.Path]time.Time
}

func newSite(t *testing.T, terms Terms) *site {
	s := &site{t: t, terms: terms, tag: "a", doubts: map[string]time.Time{}, saved: map[lake.Path]time.Time{}}
	s.restart()
	return s
}

func (s *site) restart() {
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait)
	s.Table = New(Config{
		Go: func(work func(context.Context)) { running.Go(func() { work(s.t.Context()) }) },
		Refresh: func(ctx context.Context, f *File, _ time.Duration) (*File, time.Duration, error) {
			return s.stat(ctx, f.Path)
		},
		Learned: func(lake.Path, *File) {},
		Refused: func(*File) {},
		Saved: func(p lake.Path) (*File, time.Time) {
			if s.saved[p].IsZero() {
				return nil, time.Time{}
			}
			return s.file(p, "saved"), s.saved[p]
		},
		SaveDoubt: func(uri string, at time.Time) {
			if s.doubts[uri] = at; at.IsZero() {
				delete(s.doubts, uri)
			}
		},
	})
	for uri, at := range s.doubts {
		s.RecallDoubt(uri, at)
	}
}

func (s *site) file(p lake.Path, tag string) *File {
	return &File{Path: p, URI: uri(p), Terms: s.terms, Info: lake.Info{Version: lake.Version{Tag: tag, Length: 100}}}
}

func (s *site) set(tag string, fault error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tag, s.fault = tag, fault
}

func (s *site) count(n *int, by int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	*n += by
	return *n
}

func (s *site) sent() int { return s.count(&s.stats, 0) }

func (s *site) stat(ctx context.Context, p lake.Path) (*File, time.Duration, error) {
	s.mu.Lock()
	s.stats++
	tag, fault := s.tag, s.fault
	s.mu.Unlock()
	if errors.Is(fault, errHang) {
		s.count(&s.hanging, 1)
		defer s.count(&s.hanging, -1)
		<-ctx.Done()
		return nil, 0, ctx.Err()
	}
	time.Sleep(latency)
	if s.pace.Ended(latency, fault); fault != nil {
		return nil, 0, fault
	}
	return s.file(p, tag), 0, nil
}

// get returns the tag that a client is given, whether it is stale, and how long that took.
func (s *site) get(p lake.Path, changes ...func(*Question)) string {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	q := &Question{Path: p, URI: uri(p), Need: Need{Within: s.terms.MaxAge, MayBeStale: true}, Pace: &s.pace}
	q.Ways = []Way{{Find: func(ctx context.Context, _ time.Duration) (*File, time.Duration, error) { return s.stat(ctx, p) }}}
	for _, change := range changes {
		change(q)
	}
	began := time.Now()
	switch f, err := s.Check(ctx, q); {
	case err != nil:
		return err.Error()
	case !f.StaleSince.IsZero():
		return fmt.Sprint("stale-", f.Info.Tag, "/", time.Since(began))
	default:
		return fmt.Sprint(f.Info.Tag, "/", time.Since(began))
	}
}

func head(q *Question) { q.Head = true }

// owner makes a question go first to a node that checked a tag so long ago.
func (s *site) owner(tag string, age time.Duration) func(*Question) {
	return func(q *Question) {
		find := func(context.Context, time.Duration) (*File, time.Duration, error) {
			return s.file(q.Path, tag), age, nil
		}
		q.Ways = append([]Way{{Find: find}}, q.Ways...)
	}
}

func inBubble(t *testing.T, terms Terms, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) { test(t, newSite(t, terms)) })
}

var (
	immutable = Terms{MaxAge: time.Hour, Immutable: true}
	brief     = Terms{MaxAge: time.Second, StaleFor: time.Hour}
)

func TestAFileInUseIsNeverWaitedFor(t *testing.T) {
	inBubble(t, immutable, func(t *testing.T, s *site) {
		s.get("m/f")
		for range 5 * 60 {
			time.Sleep(time.Minute)
			expect(t, "a/0s", s.get("m/f"))
		}
		synctest.Wait()
		expect(t, "11", s.sent())
		s.set("b", nil)
		time.Sleep(time.Hour + time.Second)
		expect(t, "b/20ms", s.get("m/f"))
	})
}

func TestAnotherNodesAnswerKeepsItsAge(t *testing.T) {
	inBubble(t, immutable, func(t *testing.T, s *site) {
		expect(t, "o/0s 10m0s 0", s.get("m/f", s.owner("o", 10*time.Minute)), time.Since(s.Checked(s.file("m/f", "o"))), s.sent())
		expect(t, "a/20ms", s.get("m/old", s.owner("o", 2*time.Hour)))

		s.Doubt(uri("m/written"))
		time.Sleep(time.Second)
		expect(t, "1s 1h0m0s", s.Allowance(uri("m/written"), time.Hour), s.Allowance(uri("m/f"), time.Hour))
		expect(t, "a/20ms", s.get("m/written", s.owner("o", time.Minute)))

		s.Listed("m/listed", 0, &s.file("m/listed", "a").Info, s.Now(), true)
		expect(t, "a/20ms", s.get("m/listed", s.owner("o", time.Minute)))
	})
}

func TestStaleAnswersArePrompt(t *testing.T) {
	for fault, waits := range map[error]string{
		errHang:        "stale-a/1s stale-a/0s stale-a/50ms",
		lake.ErrOrigin: "stale-a/20ms stale-a/0s stale-a/20ms",
	} {
		inBubble(t, brief, func(t *testing.T, s *site) {
			s.get("m/f")
			s.get("m/g")
			s.set("b", fault)
			time.Sleep(time.Minute)
			expect(t, waits, s.get("m/f"), s.get("m/f"), s.get("m/g"))

			s.set("b", nil)
			time.Sleep(staleSpellFor)
			expect(t, "b/20ms", s.get("m/f"))
			time.Sleep(LingerFor)
			expect(t, "0", s.count(&s.hanging, 0))
		})
	}
}

func TestAMissThatSharesAFailingStatIsServedStale(t *testing.T) {
	inBubble(t, brief, func(t *testing.T, s *site) {
		s.get("m/f")
		s.set("b", lake.ErrOrigin)
		time.Sleep(time.Minute)
		var first sync.WaitGroup
		defer first.Wait()
		first.Go(func() { s.get("m/f") })
		time.Sleep(latency / 2)
		expect(t, "stale-a/10ms", s.get("m/f", func(q *Question) { q.Ways[0].Fetches = true }))
	})
}

func TestWhatIsNeverServedStale(t *testing.T) {
	answer := func(err error) func(*site) {
		return func(s *site) {
			s.set("a", err)
			expect(s.t, err.Error(), s.get("m/d/f"))
		}
	}
	for name, before := range map[string]func(*site){
		"too old":   func(*site) { time.Sleep(time.Hour) },
		"not found": answer(lake.ErrNotFound),
		"denied":    answer(lake.ErrDenied),
		"written":   func(s *site) { s.Doubt(uri("m/d")) },
		"unlisted":  func(s *site) { s.Unlisted("m/d", func(lake.Path) bool { return true }) },
		"behind":    func(s *site) { s.Limit([]string{uri("m")}, lake.Never, time.Now()) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, brief, func(t *testing.T, s *site) {
				s.saved["m/d/f"] = time.Now()
				s.set("a", lake.ErrOrigin)
				expect(t, "stale-saved/20ms", s.get("m/d/f"))
				time.Sleep(time.Minute)
				before(s)
				s.set("a", lake.ErrOrigin)
				expect(t, "origin unavailable", s.get("m/d/f"))
				expect(t, "origin unavailable", s.get("m/d/f", s.owner("o", 61*time.Minute)))
				if name != "behind" {
					s.restart()
					expect(t, "origin unavailable", s.get("m/d/f"))
				}
			})
		})
	}
}

func TestOnlyImmutableFilesAreTrustedAcrossARestart(t *testing.T) {
	for terms, want := range map[Terms]string{immutable: "saved/0s", {MaxAge: lake.Never}: "a/20ms"} {
		inBubble(t, terms, func(t *testing.T, s *site) {
			s.saved["m/f"], s.saved["m/written"], s.saved["m/future"] = time.Now(), time.Now(), time.Now().Add(time.Hour)
			s.Doubt(uri("m/written"))
			time.Sleep(time.Minute)
			s.restart()
			expect(t, want+" a/20ms a/20ms", s.get("m/f"), s.get("m/written"), s.get("m/future"))
		})
	}
}

func TestALimitSuspendsTrustWithinItsRoots(t *testing.T) {
	inBubble(t, immutable, func(t *testing.T, s *site) {
		s.get("w/f")
		s.get("w/g")
		s.get("r/f")
		s.Limit([]string{uri("w")}, lake.Never, time.Now().Add(time.Second))
		expect(t, "a/0s", s.get("w/f"))
		time.Sleep(time.Second)
		expect(t, "a/20ms a/20ms a/0s 0s", s.get("w/f"), s.get("w/f"), s.get("r/f"), s.Allowance(uri("w/f"), time.Hour))
		s.Limit([]string{uri("w")}, lake.Never, time.Now().Add(time.Second))
		expect(t, "a/0s", s.get("w/g"))
	})
}

func TestAListingChecksTheVersionButNotTheMetadata(t *testing.T) {
	inBubble(t, Terms{MaxAge: time.Second}, func(t *testing.T, s *site) {
		list := func(change func(*lake.Info)) {
			time.Sleep(2 * time.Second)
			info, began := s.file("m/f", "a").Info, s.Now()
			change(&info)
			s.Listed("m/f", 0, &info, began, true)
		}
		s.get("m/f")
		list(func(*lake.Info) {})
		expect(t, "a/0s a/20ms", s.get("m/f"), s.get("m/f", head))
		list(func(info *lake.Info) { info.ModTime = time.Now() })
		expect(t, "a/20ms", s.get("m/f"))
		list(func(*lake.Info) { s.Doubt(uri("m/f")) })
		expect(t, "a/20ms", s.get("m/f"))

		before := s.sent()
		for range 45 {
			list(func(*lake.Info) {})
			expect(t, "a/0s", s.get("m/f"))
		}
		expect(t, "1", s.sent()-before) // which renewed the metadata
	})
}

func TestAListingOverrulesTheOwnerAlsoAfterADoubt(t *testing.T) {
	inBubble(t, immutable, func(t *testing.T, s *site) {
		s.get("m/f")
		s.Doubt(uri("m/f"))
		time.Sleep(time.Minute)
		s.set("c", nil)
		s.Listed("m/f", 0, &s.file("m/f", "c").Info, s.Now(), true)
		expect(t, "c/20ms", s.get("m/f", s.owner("b", time.Second)))
	})
}

func TestAWaitingReadGoesStaleOnceALimitIsLifted(t *testing.T) {
	inBubble(t, brief, func(t *testing.T, s *site) {
		s.get("m/f")
		s.set("a", errHang)
		s.Limit([]string{uri("m")}, 0, time.Now())
		time.AfterFunc(4950*time.Millisecond, func() { s.Limit(nil, lake.Never, time.Now()) })
		expect(t, "stale-a/5s", s.get("m/f"))
	})
}

func TestARangePastTheEnd(t *testing.T) {
	inBubble(t, immutable, func(t *testing.T, s *site) {
		read := func(off, end int64) string {
			return s.get("m/f", func(q *Question) { q.Range, q.End = lake.Range{Offset: off, Length: end - off}, end })
		}
		s.get("m/f")
		expect(t, "a/0s a/0s a/0s", read(0, 100), read(50, math.MaxInt64), read(0, 8<<20))
		expect(t, "a/20ms a/0s a/20ms", read(50, 150), read(50, 150), read(50, 151))
		expect(t, "a/20ms a/20ms", read(100, math.MaxInt64), read(100, math.MaxInt64))
	})
}

func TestAStatEndsWithItsLastCaller(t *testing.T) {
	inBubble(t, brief, func(t *testing.T, s *site) {
		s.set("a", errHang)
		s.terms.MaxAge = time.Hour
		var callers sync.WaitGroup
		callers.Go(func() { s.get("m/f") })
		time.Sleep(time.Second)
		callers.Go(func() { s.get("m/f") })
		time.Sleep(time.Minute - time.Millisecond)
		expect(t, "1 1", s.sent(), s.count(&s.hanging, 0))
		callers.Wait()
		synctest.Wait()
		expect(t, "0 0", s.count(&s.hanging, 0), len(s.folders.paths))
	})
}

func TestAnAnswerOfAnotherEraIsNone(t *testing.T) {
	inBubble(t, immutable, func(t *testing.T, s *site) {
		s.get("m/f")
		s.set("b", nil)
		expect(t, "b/20ms", s.get("m/f", func(q *Question) { q.Era = 1 }))
	})
}

func TestManyWritesCostOtherTablesNothing(t *testing.T) {
	inBubble(t, immutable, func(t *testing.T, s *site) {
		s.get("m/quiet/f")
		s.get("m/busy/d=0/0")
		for i := range 2 * doubtsKept {
			time.Sleep(time.Millisecond)
			s.Doubt(uri(lake.Path(fmt.Sprintf("m/busy/d=%d/%d", i/100, i))))
		}
		expect(t, "a/0s a/20ms", s.get("m/quiet/f"), s.get("m/busy/d=0/0"))
		expect(t, "true true", len(s.Table.doubts.byURI) <= doubtsKept, len(s.Table.doubts.byURI) == len(s.doubts))
	})
}
