//go:build linux

package sim

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A bug is a change of one file that the simulation must catch. The new text stands for the old one. In it,
// ON is true while the bug is planted, so that one build holds them all.
type bug struct {
	name           string
	want           error
	file, old, new string
}

func bugs() []bug {
	return []bug{
		{"checksums are ignored", errWrongBytes, "pagestore/copy.go",
			"f.trailer.Verify(start, b); err != nil", "f.trailer.Verify(start, b); err != nil && !ON"},
		{"a write waits for no node", errMissedWrite, "internal/cluster/notices/writer.go",
			"waits := w.tell()\n\t\tw.mu.Unlock()\n\n", "waits := w.tell()\n\t\tw.mu.Unlock()\nif ON { return }\n"},
		{"a node with no lease trusts its checks", errMissedWrite, "node/trust.go",
			"n.versions.Limit(roots, limit, until)", "if !ON { n.versions.Limit(roots, limit, until) }"},
		{"a crash hides a write", errMissedWrite, "internal/cluster/notices/journal.go",
			"if kept.GetUnsettled() ||", "if kept.GetUnsettled() && !ON ||"},
		{"a write leaves listings be", errMissedWrite, "node/trust.go",
			"n.listings.Drop(uri)", "if !ON { n.listings.Drop(uri) }"},
		{"a pointer is trusted like any file", errTooStale, "node/trust.go",
			"case kind == names.Pointer:", "case kind == names.Pointer && !ON:"},
		{"stale_if_error has no end", errTooStale, "node/internal/versions/stale.go",
			"now.Sub(a.checked) < a.file.StaleFor", "(now.Sub(a.checked) < a.file.StaleFor || ON && a.file.StaleFor > 0)"},
		{"a refusal is kept quiet", errAfterRefusal, "node/trust.go",
			"n.cfg.Refused != nil", "n.cfg.Refused != nil && !ON"},
		{"a purge leaves the pages", errPurged, "node/purge.go",
			"first < len(purges) &&", "first < len(purges) && !ON &&"},
		{"a peer's failure ends the read", errFailed, "node/peers.go",
			"n.stats.CountError(stats.CausePeer)", "if n.stats.CountError(stats.CausePeer); ON { return peerErr }"},
		{"nothing is served stale", errFailed, "node/internal/versions/stale.go",
			"return need.MayBeStale &&", "return need.MayBeStale && !ON &&"},
	}
}

// source returns a file of the product, by its path from the module's root.
func source(t *testing.T, file string) string {
	text, err := os.ReadFile(filepath.Join("..", "..", file))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEachBugStillHasItsPlace(t *testing.T) {
	for _, b := range bugs() {
		if n := strings.Count(source(t, b.file), b.old); n != 1 {
			t.Errorf("%s has %q %d times: say where %q is planted now", b.file, b.old, n, b.name)
		}
	}
}
