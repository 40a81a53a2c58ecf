package node

import (
	"strings"
	"sync"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/fill"
	"github.com/lakecache/lakecache/node/internal/footer"
)

const (
	// A file of up to a page, and up to maxSmallBytes, comes whole in its first request.
	maxSmallBytes = 1 << 20
	// The first request for a footer takes this part of the file, up to maxTailBytes, which holds
	// the footer of a table of 100 columns in groups of 8 MB.
	tailDivisor  = 512
	maxTailBytes = 1 << 20

	// A file of unknown length is taken to be small, until so many in a row of its table were not.
	largeInARow = 2
	maxHabits   = 4096
)

// widen has the read's first request take bytes that are sure to be wanted next: the rest of a small
// file, or of a footer.
func (r *read) widen(reader *fill.Reader, keep bool) {
	length := r.Info().Length
	around, tail := fill.Span{}, fill.Span{}
	if r.seeksFooter() && r.lacksFooter() {
		tail = r.node.tail(length, r.node.habits.of(r.scope).footerBytes)
		around = tail
	}
	if keep && length <= r.node.smallBytes() {
		around = fill.Span{End: length}
	}
	switch {
	case tail.Len() > 0:
		r.keepFooterBehind(tail.Off, reader, around)
	case around.Len() > 0:
		reader.Widen(around).Release()
	}
}

func (n *Node) smallBytes() int64 { return min(n.cfg.PageBytes, maxSmallBytes) }

// tail returns the end of a file that probably holds its footer, given the size of one like it. It
// lies in one section.
func (n *Node) tail(length, likeBytes int64) fill.Span {
	lastSection := lake.Section(max(length-1, 0)) * lake.SectionBytes
	return n.filler.Round(fill.Span{Off: max(length-tailBytes(length, likeBytes), lastSection), End: length}, length)
}

func tailBytes(length, likeBytes int64) int64 {
	return max(footer.TailBytes(length), min(max(length/tailDivisor, min(likeBytes, length/16)), maxTailBytes))
}

// seeksFooter reports whether the read is how an engine starts on a Parquet or ORC file: it wants
// the last bytes. Some take the footer's length without the magic.
func (r *read) seeksFooter() bool {
	length := r.Info().Length
	return r.end >= length-footer.MagicBytes && r.pos >= r.node.tail(length, 0).Off && r.tally.Delivered() == 0
}

// firstRange returns what to ask for when a read must stand in for a stat, and its bytes will be kept.
// With a likely length that is what any miss would fetch. Without one it goes by the table's other files.
func (n *Node) firstRange(asked lake.Range, scope lake.Scope, length int64, known bool) lake.Range {
	habit, chunk := n.habits.of(scope), n.ChunkBytes()
	small := habit.large < largeInARow
	switch {
	case known:
		small = length <= n.smallBytes()
	case asked.Offset < 0:
		// The first chunk is cut short, and so can't be kept.
		size := max(-asked.Offset, footer.TailBytes(maxSmallBytes), habit.footerBytes) + chunk
		if small {
			size = max(size, n.smallBytes())
		}
		return lake.Range{Offset: -size, Length: size}
	default:
		length = unknownLength
	}

	off, end := asked.In(length)
	switch {
	case small && off < n.smallBytes():
		off, end = 0, max(end, n.smallBytes())
	case known && end >= length-footer.MagicBytes && off >= n.tail(length, 0).Off:
		off, end = min(off, n.tail(length, habit.footerBytes).Off), length
	case !known && end-off <= footer.TailBytes(unknownLength): // the first read of such a file is of its tail
		off = max(min(off, end-habit.footerBytes), 0)
	}
	s := n.filler.Round(fill.Span{Off: off, End: end}, unknownLength)
	return lake.Range{Offset: s.Off, Length: s.Len()}
}

// unknownLength is longer than any file.
const unknownLength = 1 << 60

// habits remembers what the files of each table have been like. It is safe for concurrent use.
type habits struct {
	mu      sync.Mutex // leaf lock
	byTable map[lake.Scope]habit
}

type habit struct {
	large       int   // how many files in a row were not small
	footerBytes int64 // enough for the last footer that needed a second request
}

func (h *habits) of(scope lake.Scope) habit {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byTable[scope.Table()]
}

func (h *habits) change(scope lake.Scope, change func(*habit)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	known := h.byTable[scope.Table()]
	if change(&known); h.byTable == nil || len(h.byTable) > maxHabits {
		h.byTable = map[lake.Scope]habit{}
	}
	h.byTable[lake.Scope(strings.Clone(string(scope.Table())))] = known
}

func (h *habits) sawFile(scope lake.Scope, small bool) {
	h.change(scope, func(known *habit) {
		if known.large++; small {
			known.large = 0
		}
	})
}

func (h *habits) sawFooter(scope lake.Scope, bytes int64) {
	h.change(scope, func(known *habit) { known.footerBytes = min(bytes+bytes/8, maxTailBytes) })
}
