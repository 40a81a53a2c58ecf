package upkeep

import (
	"math/rand/v2"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
)

// A member is a log, and a cache with one page for each purge in the world, which that purge is for.
type member struct {
	log       purgeLog
	applied   map[purgeID]int
	wipedUpTo int // pages made before this were dropped with everything else
	wipes     int
}

func newMember() *member { return &member{log: purgeLog{marks: marks{}}, applied: map[purgeID]int{}} }

func (m *member) take(offer *api.PurgeLog, pages int) {
	fresh, gap := m.log.merge(offer)
	for _, purge := range fresh {
		m.applied[idOf(purge.GetMark())]++
	}
	if gap {
		m.wipedUpTo = pages
		m.wipes++
	}
}

func (m *member) issue(issuer uint64, all *[]purgeID) {
	mark := &api.PurgeMark{Issuer: issuer, Number: m.log.marks[issuer].GetNumber() + 1, Time: timestamppb.New(time.Unix(int64(len(*all)), 0))}
	*all = append(*all, idOf(mark))
	m.take(&api.PurgeLog{Purges: []*api.LoggedPurge{{Mark: mark}}}, len(*all))
}

func (m *member) syncWith(other *member, pages int) {
	m.take(other.log.offer(m.log.marks), pages)
	other.take(m.log.offer(other.log.marks), pages)
}

func TestNoPurgeIsMissedOrAppliedTwice(t *testing.T) {
	for name, c := range map[string]struct {
		purges, perIssuer int
		overflows         bool
	}{
		"within the log":        {purgesKept, 50, false},
		"more than it keeps":    {3 * purgesKept, 500, true},
		"more issuers than too": {issuersKept + 300, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			members := []*member{newMember(), newMember(), newMember(), newMember()}
			away, present := members[0], members[1:]
			var all []purgeID
			for i := range c.purges - 1 {
				who := random.IntN(len(present))
				present[who].issue(uint64(i/c.perIssuer*len(present)+who+1), &all)
				if random.IntN(20) == 0 {
					present[who].syncWith(present[random.IntN(len(present))], len(all))
				}
			}
			away.issue(1<<40, &all) // on its own side of a partition
			for _, m := range append(present, members...) {
				present[0].syncWith(m, len(all))
			}
			wipes := away.wipes
			for _, m := range members {
				m.syncWith(away, len(all))
			}

			if (wipes == 1) != c.overflows || away.wipes != wipes {
				t.Errorf("the member that was away dropped everything %d times, and then %d more", wipes, away.wipes-wipes)
			}
			for i, m := range members {
				if m != away && m.wipes > 0 || len(m.log.purges) > purgesKept || len(m.log.marks) > issuersKept {
					t.Errorf("member %d: %d wipes, %d purges and %d marks", i, m.wipes, len(m.log.purges), len(m.log.marks))
				}
				for page, id := range all {
					if n := m.applied[id]; n > 1 || n == 0 && page >= m.wipedUpTo {
						t.Fatalf("member %d applied purge %d %d times", i, page, n)
					}
				}
			}
		})
	}
}
