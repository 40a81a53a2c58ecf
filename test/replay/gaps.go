package main

import (
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"
)

// A gap is the share of the bytes that each policy missed on one trace, in points.
type gap struct {
	lru, node, belady float64
	written           float64 // by the node, over the bytes that it missed, after the trace's first quarter
}

func measureGap(t *trace, s setup) gap {
	missed := func(r result) float64 { return 100 * (1 - r.hitRate()) }
	node := replay(t, newNodeCache, s)
	return gap{
		lru: missed(replay(t, newLRU, s)), node: missed(node), belady: missed(replay(t, newBelady, s)),
		written: float64(node.lateWrittenBytes) / float64(max(node.lateMissedBytes, 1)),
	}
}

// closed returns the share of the way from LRU to Belady that the node went, if they are apart.
func (g gap) closed() (share float64, apart bool) {
	return (g.lru - g.node) / (g.lru - g.belady), g.lru-g.belady >= 0.5
}

// meanClosed returns the mean share of the gaps that the node closed, and its worst lead over LRU.
func meanClosed(gaps []gap) (share, leastLead float64) {
	counted := 0
	leastLead = 100
	for _, g := range gaps {
		if closed, apart := g.closed(); apart {
			share, counted = share+closed, counted+1
		}
		leastLead = min(leastLead, g.lru-g.node)
	}
	return share / float64(max(counted, 1)), leastLead
}

// A gapTable prints gaps as they are measured.
type gapTable struct {
	out  io.Writer
	gaps []gap
}

func (t *gapTable) add(name string, reads *trace, s setup) {
	if len(t.gaps) == 0 {
		fmt.Fprint(t.out, "| trace | pages | LRU misses | the node | Belady | gap closed | written ÷ missed |\n|---|--:|--:|--:|--:|--:|--:|\n")
	}
	g, closed := measureGap(reads, s), ""
	if share, apart := g.closed(); apart {
		closed = fmt.Sprintf("%.0f%%", 100*share)
	}
	fmt.Fprintf(t.out, "| %s | %d | %.1f%% | %.1f%% | %.1f%% | %s | %.2f |\n", name, s.capacityBytes/pageBytes, g.lru, g.node, g.belady, closed, g.written)
	t.gaps = append(t.gaps, g)
}

// addFile replays a trace that is named as FILE, or as FILE@PAGES,PAGES with the sizes to try.
func (t *gapTable) addFile(argument string, limit uint, s setup) error {
	path, capacities := argument, []int64{s.capacityBytes}
	if at := strings.LastIndexByte(argument, '@'); at >= 0 {
		path, capacities = argument[:at], nil
		for size := range strings.SplitSeq(argument[at+1:], ",") {
			pages, err := strconv.ParseInt(size, 10, 32)
			if err != nil || pages < 1 {
				return fmt.Errorf("%s: %q is not a number of pages", argument, size)
			}
			capacities = append(capacities, pages*pageBytes)
		}
	}
	reads, err := loadTrace(path, limit)
	if err != nil {
		return err
	}
	name, _, _ := strings.Cut(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), ".trace")
	for _, s.capacityBytes = range capacities {
		t.add(name, reads, s)
	}
	return nil
}

func (t *gapTable) finish() {
	share, leastLead := meanClosed(t.gaps)
	fmt.Fprintf(t.out, "\nMean gap closed: %.1f%%. Most points behind LRU: %.1f.\n", 100*share, max(-leastLead, 0))
}
