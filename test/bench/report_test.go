//go:build bench

package bench

import (
	"path"
	"testing"
)

// A report prints what each way cost in a benchmark's cases, and how lakecache stands to the targets.
type report struct{ costs, goals *table }

// goalsTitle goes after a benchmark's own.
const goalsTitle = ": beside the targets, with misses in bold"

func newReport(b *testing.B, title string) report {
	goals := newTable(b, title+goalsTitle, "case", "figure", "target", "one node", "three nodes")
	return report{newTable(b, title, "case", "way", "ms", "origin MB", "GET", "HEAD", "LIST", "disk MB"), goals}
}

// A goal is a figure that is worked out from a way's cost, and its target.
type goal struct {
	figure string
	target target
	of     func(cost) float64
}

// add takes a case's costs, of which the last two are those of one node and of three.
func (r report) add(b *testing.B, costs []cost, goals ...goal) {
	name := path.Base(b.Name())
	for _, c := range costs {
		r.costs.row(name, c.way.name, c.ms, c.originMB, c.gets, c.heads, c.lists, figure(c.diskMB.median()))
	}
	one, three := costs[len(costs)-2], costs[len(costs)-1]
	for _, g := range goals {
		r.goals.row(name, g.figure, g.target, g.target.judge(g.of(one)), g.target.judge(g.of(three)))
	}
}

func timeBeside(peer cost, t target) goal {
	return goal{"time ÷ " + peer.way.name, t, func(c cost) float64 { return c.ms.median() / peer.ms.median() }}
}

func bytesBeside(peer cost, t target) goal {
	return goal{"origin bytes ÷ " + peer.way.name, t, func(c cost) float64 { return c.originMB.median() / peer.originMB.median() }}
}

func requestsBeside(peer cost, t target) goal {
	return goal{"origin requests ÷ " + peer.way.name, t, func(c cost) float64 { return c.requests.median() / peer.requests.median() }}
}

func originRequests(t target) goal {
	return goal{"origin requests", t, func(c cost) float64 { return c.requests.median() }}
}

// diskBeside takes the cost with no cache, whose origin bytes are the bytes that the client reads.
func diskBeside(direct cost, t target) goal {
	return goal{"disk used ÷ bytes read", t, func(c cost) float64 { return c.diskMB.median() / direct.originMB.median() }}
}

// requestsPerFile leaves out listings, which are of the folder.
func requestsPerFile(files int, t target) goal {
	return goal{"origin requests for a file", t, func(c cost) float64 { return (c.requests.median() - c.lists.median()) / float64(files) }}
}

// checkCold fails unless each cache fetched and kept a fair share of what the first way, with no cache, read.
func checkCold(b *testing.B, costs []cost) {
	for _, c := range costs[1:] {
		if least := costs[0].originMB.median() / 4; c.originMB.median() < least || c.diskMB.median() < least {
			b.Errorf("%s fetched %v MB and kept %v, of %v", c.way.name, c.originMB, c.diskMB, costs[0].originMB)
		}
	}
}
