package footer

import "testing"

func TestEntryHoldsEveryPiece(t *testing.T) {
	f := (&source{data: orcSpec{stripes: 60, dataBytes: 20_000}.craft()}).mustRead(t) // whose layout is longer than a glance
	entry := f.Entry()
	readAt := func(p []byte, off int64) error { copy(p, entry[off:]); return nil }
	layout, err := ReadLayout(int64(len(entry)), readAt)
	if err != nil || string(entry[layout.Digest.Offset:layout.Digest.End()]) != string(f.Digest.Bytes()) {
		t.Fatalf("the digest is at %v: %v", layout.Digest, err)
	}
	for _, p := range f.Pieces {
		kept, at, ok := layout.Find(p.end() - 1)
		if _, _, beyond := layout.Find(p.end()); !ok || beyond || kept.Offset != p.Offset || string(entry[at:at+kept.Length]) != string(p.Data) {
			t.Fatalf("the piece at %d was found as %v at %d", p.Offset, kept, at)
		}
	}
	for _, length := range []int64{0, 100, int64(len(entry)) - 1} {
		if _, err := ReadLayout(length, readAt); err == nil {
			t.Errorf("an entry cut to %d bytes passed", length)
		}
	}
}
