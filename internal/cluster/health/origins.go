package health

import (
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/lakecache/lakecache/api"
)

func (e *examination) origins() {
	for _, id := range e.answered() {
		for _, trial := range e.checks[id].GetOrigins() {
			mount := trial.GetMount()
			if failure := trial.GetRootError(); failure != "" {
				e.note(Problem, "origin_unreachable", mount, fmt.Sprintf("can't reach mount %s: %s", mount, failure),
					"Check the URI in --mount, the network path to the origin, and the node's credentials.", id)
			} else if failure := trial.GetReadError(); failure != "" {
				e.note(Warning, "origin_unreadable", mount, fmt.Sprintf("reaches mount %s, but can't list it or read its first files: %s", mount, failure),
					"Let the node's identity list and read the mount. For HDFS, also check the path to the datanodes.", id)
			}
		}
	}
}

// failedReads sums the nodes' counts. A failure is a problem for a minute, and then a warning.
func (e *examination) failedReads() {
	type key struct {
		mount  string
		denied bool
	}
	sums, nodes := map[key]*api.FailedReads{}, map[key][]string{}
	for _, id := range e.answered() {
		for _, f := range e.checks[id].GetReport().GetFailedReads() {
			k := key{f.GetMount(), f.GetDenied()}
			sum := sums[k]
			if sum == nil {
				sum = &api.FailedReads{LastError: f.GetLastError()}
			}
			sum.Count, sum.Ongoing = sum.GetCount()+f.GetCount(), sum.GetOngoing() || f.GetOngoing()
			sums[k], nodes[k] = sum, append(nodes[k], id)
		}
	}
	for k, sum := range sums {
		severity, kind, verb, remedy := Warning, "reads_failing", "failed", "Check the origin, and the path to it. cachectl query shows whose they were."
		if k.denied {
			kind, verb, remedy = "reads_denied", "refused", "Unless those files are meant to be closed, check the node's credentials and its rights at the origin."
		} else if sum.GetOngoing() {
			severity = Problem
		}
		e.note(severity, kind, k.mount, fmt.Sprintf("the origin of mount %s %s %s in the last 5 minutes: %s",
			k.mount, verb, english.Plural(int(sum.GetCount()), "request", ""), sum.GetLastError()), remedy, nodes[k]...)
	}
}

func (e *examination) staleAnswers() {
	for _, id := range e.answered() {
		if e.checks[id].GetRecent().GetStaleAnswers() > 0 {
			e.note(Warning, "stale", "", fmt.Sprintf("has served stale files in the last %v minutes, because an origin was failing", recentWindow.Minutes()),
				"Check the origin. cachectl doctor tries each mount.", id)
		}
	}
}
