package ledger

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

type notes map[string][]byte

func (n notes) PutNote(name string, value []byte) {
	if n[name] = value; len(value) == 0 {
		delete(n, name)
	}
}

func (n notes) TakeNotes(prefix string) map[string][]byte {
	taken := map[string][]byte{}
	for name, value := range n {
		taken[strings.TrimPrefix(name, prefix)] = value
	}
	return taken
}

func (n notes) open(now time.Time) *Ledger { return Open(n, 8<<20, now, slog.New(slog.DiscardHandler)) }

func served(bytes int64) Counts { return Counts{Served: Traffic{Bytes: bytes}} }

var start = time.Date(2031, 3, 1, 5, 20, 0, 0, time.UTC)

// Every hour brings one busy table and a flood of names that are never seen again.
func TestFortyDaysFitInBoundedSpaceAndAddUpExactly(t *testing.T) {
	disk, random, now := notes{}, rand.New(rand.NewPCG(1, 2)), start
	l, hourly := disk.open(now), map[time.Time]int64{}
	for hour := range 40 * 24 {
		now = start.Add(time.Duration(hour) * time.Hour)
		sheet := NewSheet()
		sheet.Tables.Add("lake/s/busy", served(1<<30))
		for range 20 {
			name, c := fmt.Sprint(strings.Repeat("x", random.IntN(200)), random.Int()), served(random.Int64N(1<<20))
			sheet.Tables.Add(name, c)
			sheet.Keys.Add(name, c)
		}
		hourly[now] = sheet.Tables.Sum().Served.Bytes
		l.Spend("lake/s/busy", Traffic{Bytes: 7})
		if l.Enter(sheet, now); hour%100 == 0 {
			l = disk.open(now)
		}
	}
	for _, ago := range []time.Duration{time.Minute, 30 * time.Hour, 7 * day, 8 * day, 20 * day, Kept} {
		from := Floor(now.Add(-ago), now)
		if early := now.Add(-ago).Sub(from); early < 0 || early >= day || ago <= 7*day && early >= time.Hour {
			t.Errorf("%v ago is rounded to %v", ago, from)
		}
		var want, hours int64
		for at, bytes := range hourly {
			if !at.Before(from) {
				want, hours = want+bytes, hours+1
			}
		}
		got := disk.open(now).Since(from)
		if busy := got.Tables["lake/s/busy"]; got.Tables.Sum().Served.Bytes != want || busy.Served.Bytes != hours<<30 || busy.Sent.Bytes != 7*hours {
			t.Errorf("%v ago: %d bytes in all, want %d; in %d hours the busy table has %+v", ago, got.Tables.Sum().Served.Bytes, want, hours, busy)
		}
		if got.Keys.Sum().Served.Bytes != want-hours<<30 || !got.Began.Equal(start) {
			t.Errorf("%v ago: the keys have %+v, and the ledger began at %v", ago, got.Keys.Sum(), got.Began)
		}
	}
	if len(disk) > 36+193+1 {
		t.Errorf("there are %d notes", len(disk))
	}
	for name, data := range disk {
		if len(data) > l.sheetBytes+200 {
			t.Errorf("%s takes %d bytes", name, len(data))
		}
	}
}

func TestADamagedSheetCostsOnlyItself(t *testing.T) {
	disk := notes{}
	l := disk.open(start)
	for _, at := range []time.Time{start, start.Add(time.Hour)} {
		l.Enter(Sheet{Tables: Book{"t": new(served(5))}}, at)
	}
	damaged := periodAt(start, time.Hour).note()
	disk[damaged][25]++
	if got := disk.open(start).Since(Floor(start, start)).Tables.Sum(); got != served(5) || disk[damaged] != nil {
		t.Errorf("the sum is %+v, and the damaged note %q", got, disk[damaged])
	}
}

func TestMembersAreThoseOfThePeriod(t *testing.T) {
	disk := notes{}
	l, later := disk.open(start), start.Add(3*time.Hour)
	l.Saw([]string{"gone", "stays"}, start)
	l.Saw([]string{"stays"}, later)
	l = disk.open(later)
	if got := l.Since(Floor(start, later)).Members; len(got) != 2 {
		t.Errorf("since the start: %v", got)
	}
	if got := l.Since(Floor(later, later)).Members; len(got) != 1 || !got["stays"].Equal(start) {
		t.Errorf("in the last hour: %v", got)
	}
	if l.Saw([]string{"stays"}, start.Add(40*day)); len(l.roster.members) != 1 {
		t.Errorf("after 40 days: %v", l.roster.members)
	}
}
