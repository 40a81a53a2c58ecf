package stats

import (
	"strings"
	"sync"
	"time"
)

// failureMinutes is how far back failures are counted, beside the present minute.
const failureMinutes = 5

// A Failure sums the recent requests of clients for one mount that its origin failed, or else refused.
type Failure struct {
	Mount     string
	Denied    bool
	Count     int64
	Last      time.Time
	LastError string
}

// failures holds the counts of the mounts that failed most recently.
type failures struct {
	mu             sync.Mutex // leaf lock
	failed, denied *recent[failureCounts]
}

type failureCounts struct {
	byMinute  [failureMinutes + 1]struct{ minute, n int64 }
	last      time.Time
	lastError string
}

// CountFailure counts a client's request that ended in err.
func (r *Recorder) CountFailure(mount string, err error) {
	cause := CauseOf(err)
	r.CountError(cause)
	table := r.failures.failed
	if cause == "denied" {
		table = r.failures.denied
	} else if cause != "origin" && cause != "deadline" {
		return
	}
	now, text := time.Now(), strings.Clone(err.Error())
	r.failures.mu.Lock()
	defer r.failures.mu.Unlock()
	counts, minute := table.use(mount), minuteOf(now)
	slot := &counts.byMinute[minute%int64(len(counts.byMinute))]
	if slot.minute != minute {
		slot.minute, slot.n = minute, 0
	}
	slot.n++
	counts.last, counts.lastError = now, text
}

// Failures returns those of about the last five minutes.
func (r *Recorder) Failures() (list []Failure) {
	r.failures.mu.Lock()
	defer r.failures.mu.Unlock()
	first := minuteOf(time.Now()) - failureMinutes
	for _, table := range []*recent[failureCounts]{r.failures.failed, r.failures.denied} {
		for mount, counts := range table.all {
			f := Failure{Mount: mount, Denied: table == r.failures.denied, Last: counts.last, LastError: counts.lastError}
			for _, slot := range counts.byMinute {
				if slot.minute >= first {
					f.Count += slot.n
				}
			}
			if f.Count > 0 {
				list = append(list, f)
			}
		}
	}
	return list
}
