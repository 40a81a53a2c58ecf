package workload

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
)

func TestFrozenAndWellFormed(t *testing.T) {
	sum := xxhash.New()
	var last time.Time
	var record []byte
	for r := range Reads(1) {
		if r.At.Before(last) || r.Offset < 0 || r.Length <= 0 || r.Offset+r.Length > r.FileBytes {
			t.Fatalf("read %+v follows one at %v", r, last)
		}
		last, record = r.At, append(record[:0], r.Path...)
		for _, n := range []int64{r.At.UnixNano(), int64(r.Version), r.FileBytes, r.Offset, r.Length} {
			record = binary.BigEndian.AppendUint64(record, uint64(n))
		}
		_, _ = sum.Write(record)
	}
	if got, want := sum.Sum64(), uint64(0xcdb12e92a0b256f7); got != want {
		t.Errorf("checksum %#x, want %#x: the figures in docs/benchmarks.md rest on this workload", got, want)
	}
}
