// Package plugin is what a node's S3 port adds for the engine plug-ins in plugins/: a read's counts
// after its body, and a check-in by which a scheduler learns which workers sit beside the node.
//
// A plug-in's read is an S3 GET with a range and the read context's headers. If it has "X-Tally: true", the
// answer's "X-Tally: N" says that N more bytes follow the file's, within Content-Length. They start with six
// big-endian 64-bit counts: hit, peer, miss and fetched bytes, and the read's and the origin's nanoseconds.
// [Desk] describes the check-in.
package plugin

import (
	"encoding/binary"
	"strconv"

	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
)

// tallyBytes is the size of the counts. A later release may append more of them.
const tallyBytes = 6 * 8

// WantsTally reports whether a GET asks for its counts. They follow the file's bytes, since a header
// leaves before the node knows what is a hit, and a trailer would need chunks, which rule out sendfile.
func WantsTally(x *http1.Exchange) bool {
	return x.Request.IsGet() && len(x.Request.Peek("X-Tally")) > 0
}

// AnnounceTally returns the fields and the length of an answer that has counts after n bytes of a file.
// It also gives the file's time to the millisecond, if that is known, by which a plug-in proves that
// the origin has the same version.
func AnnounceTally(fields http1.Fields, info *lake.Info, n int64) (http1.Fields, int64) {
	if !info.CoarseTime {
		fields = append(fields, "X-Version-Mtime: "...)
		fields = append(strconv.AppendInt(fields, info.ModTime.UnixMilli(), 10), "\r\n"...)
	}
	return fields.Add("X-Tally", strconv.Itoa(tallyBytes)), n + tallyBytes
}

// WriteTally ends such an answer.
func WriteTally(x *http1.Exchange, t lake.Tally) error {
	counts := make([]byte, 0, tallyBytes)
	for _, n := range [...]int64{t.CacheBytes(), t.PeerBytes(), t.OriginBytes(), t.FetchedBytes, int64(t.Elapsed), int64(t.OriginTime)} {
		counts = binary.BigEndian.AppendUint64(counts, uint64(n))
	}
	_, err := x.Write(counts)
	return err
}
