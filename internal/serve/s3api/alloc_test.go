//go:build !race

package s3api

import "testing"

// The race detector empties pools at random, so this can't run under it.
func TestHitAllocatesOnlyItsPath(t *testing.T) {
	for _, sizeBytes := range []int{4 << 10, 2 * pageBytes} {
		for _, signed := range []bool{false, true} {
			if allocations := testing.AllocsPerRun(500, hitter(t, sizeBytes, signed)); allocations > 1 {
				t.Errorf("%d bytes, signed %v: %v allocations", sizeBytes, signed, allocations)
			}
		}
	}
}
