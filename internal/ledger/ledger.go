// Package ledger keeps what one node has served, and what that cost the origin, by table and by key.
//
// It has a sheet for each UTC day of the last 35, and for each hour of the last 8 days. A sheet has a fixed
// size: its quietest rows are summed in one, so totals stay exact. A restart keeps all that was entered.
package ledger

import (
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/lakecache/lakecache/internal/saved"
	"github.com/lakecache/lakecache/lake"
)

const (
	day = 24 * time.Hour
	// Kept is how far back a ledger goes, and hoursKept how far it tells hours apart.
	Kept      = 35 * day
	hoursKept = 8 * day

	// A sheet may take one part in sheetShare of the node's capacity, within these bounds. There are at
	// most 36 + 193 sheets, so under 15 MiB in all.
	sheetShare                   = 4096
	minSheetBytes, maxSheetBytes = 1 << 10, 64 << 10
	// summaryBytes bounds a sum of sheets, which a router collects from every node.
	summaryBytes = 256 << 10

	notePrefix = "ledger/"
	periodName = "%dh/%d"
)

// Notes is where a ledger is saved. Its calls don't wait for a disk.
type Notes interface {
	// PutNote deletes if the value is empty.
	PutNote(name string, value []byte)
	TakeNotes(prefix string) map[string][]byte
}

// A period is an hour or a day.
type period struct{ hours, startUnix int64 }

func periodAt(t time.Time, length time.Duration) period {
	return period{int64(length / time.Hour), t.Truncate(length).Unix()}
}

func (p period) note() string { return notePrefix + fmt.Sprintf(periodName, p.hours, p.startUnix) }

func (p period) expired(now time.Time) bool {
	if p.hours == 1 {
		return p.startUnix < periodAt(now.Add(-hoursKept), time.Hour).startUnix
	}
	return p.startUnix < periodAt(now.Add(-Kept), day).startUnix
}

// Floor returns the last moment, at or before since, from which a ledger can count now.
func Floor(since, now time.Time) time.Time {
	if now.Sub(since) < hoursKept-time.Hour { // with an hour to spare for the nodes' clocks
		return since.Truncate(time.Hour)
	}
	return since.Truncate(day)
}

// A Ledger is safe for concurrent use.
type Ledger struct {
	notes      Notes
	sheetBytes int

	spentMu sync.Mutex // leaf lock, so that a fetch never waits for a sum
	spent   Book       // since the last Enter

	mu     sync.Mutex
	sheets map[period][]byte
	roster roster
}

// Open returns the ledger that the notes hold, for a node of some capacity.
func Open(notes Notes, capacityBytes int64, now time.Time, log *slog.Logger) *Ledger {
	l := &Ledger{
		notes: notes, sheetBytes: int(min(max(capacityBytes/sheetShare, minSheetBytes), maxSheetBytes)),
		spent: Book{}, sheets: map[period][]byte{}, roster: newRoster(now),
	}
	for name, data := range notes.TakeNotes(notePrefix) {
		if err := l.load(name, data); err != nil {
			log.Warn("can't use a part of the report's history", "part", name, "error", err)
			notes.PutNote(notePrefix+name, nil)
		}
	}
	return l
}

func (l *Ledger) load(name string, data []byte) error {
	if name == rosterName {
		return l.roster.load(data)
	}
	var p period
	if _, err := fmt.Sscanf(name, periodName, &p.hours, &p.startUnix); err != nil {
		return err
	}
	if err := saved.Decode(sheetFormat, data, NewSheet().code); err != nil {
		return err
	}
	l.sheets[p] = data
	return nil
}

// Spend counts what the node has taken from an origin for a table.
func (l *Ledger) Spend(table lake.Scope, t Traffic) {
	l.spentMu.Lock()
	defer l.spentMu.Unlock()
	l.spent.Add(string(table), Counts{Sent: t})
}

// Enter saves what was served and spent since the last call as the traffic of now, and forgets what is too old.
func (l *Ledger) Enter(served Sheet, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spentMu.Lock()
	spent := Sheet{Tables: l.spent}
	l.spent = Book{}
	l.spentMu.Unlock()

	for p := range l.sheets {
		if p.expired(now) {
			delete(l.sheets, p)
			l.notes.PutNote(p.note(), nil)
		}
	}
	if len(served.Tables)+len(spent.Tables) == 0 {
		return
	}
	for _, p := range []period{periodAt(now, time.Hour), periodAt(now, day)} {
		sheet := NewSheet()
		l.addTo(sheet, p)
		sheet.Add(served)
		sheet.Add(spent)
		sheet.trim(l.sheetBytes)
		l.sheets[p] = saved.Encode(sheetFormat, sheet.code)
		l.notes.PutNote(p.note(), l.sheets[p])
	}
	l.roster.save(l.notes)
}

func (l *Ledger) addTo(sum Sheet, p period) {
	if data := l.sheets[p]; data != nil {
		_ = saved.Decode(sheetFormat, data, sum.code) // it was checked when it was loaded
	}
}

// A Summary is what a node knows of the time since some moment.
type Summary struct {
	Sheet
	// Began is when the ledger did.
	Began time.Time
	// Members has the nodes that were seen in that time, and when each was first seen.
	Members map[string]time.Time
}

// Since sums what has been entered from a moment that [Floor] gave.
func (l *Ledger) Since(from time.Time) Summary {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := Summary{Sheet: NewSheet(), Began: time.Unix(l.roster.beganUnix, 0), Members: maps.Collect(l.roster.since(from))}
	midnight := periodAt(from.Add(day-1), day).startUnix
	for p := range l.sheets {
		if wholeDay := p.startUnix >= midnight; p.startUnix >= from.Unix() && wholeDay == (p.hours > 1) {
			l.addTo(s.Sheet, p)
		}
	}
	s.trim(summaryBytes)
	return s
}

// Saw notes the cluster's nodes, so that a report can name those that have gone with their ledgers.
func (l *Ledger) Saw(ids []string, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.roster.saw(ids, now)
	l.roster.save(l.notes)
}
