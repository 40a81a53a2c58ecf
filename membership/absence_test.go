package membership

import (
	"fmt"
	"testing"
	"time"
)

// absentAre waits until every member names those absences, as in "[d:lost e:left]".
func (c *cluster) absentAre(want string) {
	c.Helper()
	c.await(time.Minute, "the absences "+want, func() bool {
		return c.all(func(s *Snapshot) bool {
			var got []string
			for _, a := range s.Absent {
				got = append(got, a.ID+map[bool]string{false: ":lost", true: ":left"}[a.Left])
			}
			return fmt.Sprint(got) == want
		})
	})
}

func TestAnAbsenceLastsUntilAReturnOrADismissal(t *testing.T) {
	t.Parallel()
	simulate(t, func(c *cluster) {
		seeds := []string{address(1)}
		nodes := c.startNodes("a b c d", seeds...)
		if err := nodes[3].Leave(c.Context()); err != nil {
			t.Fatal(err)
		}
		c.kill(nodes[1:]...)
		c.absentAre("[b:lost c:lost d:left]")

		time.Sleep(2 * lostFor)
		router := c.start(Config{Self: Member{ID: "r", Role: Router}, Join: seeds})
		<-router.Joined()
		if got := router.Snapshot().Absent; len(got) != 3 {
			t.Errorf("a router that has just joined knows of %v", got)
		}
		if router.Dismiss("a") || !router.Dismiss("b") {
			t.Error("only an absent node can be dismissed")
		}
		c.absentAre("[c:lost d:left]")
		back := c.startNodes("b c", seeds...)
		c.absentAre("[d:left]")
		c.kill(back[0])
		c.absentAre("[b:lost d:left]")
	})
}

func TestADismissalReachesAMemberThatMissedIt(t *testing.T) {
	t.Parallel()
	simulate(t, func(c *cluster) {
		nodes := c.startNodes("a b c", address(1))
		c.kill(nodes[2])
		c.absentAre("[c:lost]")
		c.setFault(func(from, to string, _ bool) bool { return from == address(2) || to == address(2) })
		nodes[0].Dismiss("c")
		time.Sleep(time.Minute)
		if c.dropped.Load() == 0 || len(nodes[1].Snapshot().Absent) != 2 {
			t.Fatalf("b was not cut off: it misses %v", nodes[1].Snapshot().Absent)
		}
		c.setFault(func(string, string, bool) bool { return false })
		c.absentAre("[]")
	})
}

func TestOnlyACrashOutlastsADay(t *testing.T) {
	old := time.Now().Add(-settledFor - time.Minute).UnixMilli()
	crash, leave, dismissal := absence{SinceMillis: old}, absence{Run: process{Leaving: true}, SinceMillis: old}, absence{SinceMillis: old, DismissedMillis: old}
	if crash.expired() || !leave.expired() || !dismissal.expired() {
		t.Errorf("expired: a crash %v, a leave %v, a dismissal %v", crash.expired(), leave.expired(), dismissal.expired())
	}
}

func TestATwinIsToldFromACrashedRun(t *testing.T) {
	t.Parallel()
	simulate(t, func(c *cluster) {
		nodes := c.startNodes("a b", address(1))
		time.Sleep(time.Second)
		later := c.start(Config{Self: Member{ID: "b"}, Join: []string{address(1)}})
		c.await(5*time.Second, "the twin", func() bool { return nodes[1].Snapshot().Ignored && len(nodes[0].Twins()) == 1 })
		if later.Snapshot().Ignored {
			t.Error("the later process is ignored too")
		}
		c.kill(nodes[1])
		if twins := nodes[0].Twins(); len(twins) > 0 || len(nodes[0].roster.outranked()) != 1 {
			t.Errorf("a process that has just crashed should be on file, and no twin: %v", twins)
		}
	})
}
