//go:build real && engines

package hdfs_test

import (
	"testing"

	"github.com/lakecache/lakecache/origin/hdfs"
	hadoop "github.com/lakecache/lakecache/test/hdfs"
)

// With a single parity block, Hadoop's two Reed-Solomon codes are too simple to prove their decoders.
func TestTwoOfFiveDatanodesKilled(t *testing.T) {
	c := start(t, hadoop.Options{Datanodes: 5})
	must(t, c.ErasureAdmin("-enablePolicy", "-policy", "RS-3-2-1024k"))
	legacy, err := c.AddPolicy("rs-legacy", 3, 2, 64)
	must(t, err)
	var checks []func()
	for _, policy := range []string{"RS-3-2-1024k", legacy} {
		store, f := newStriped(t, c, func() (hadoop.StripedFolder, error) { return stripe(c, policy) })
		defer store.Client.Close()
		files := putEdgeCases(t, store)
		checks = append(checks, func() { checkRanges(t, f.open("", hdfs.Config{}), files) })
	}
	for victim := range 2 {
		c.KillDatanode(victim)
		for _, check := range checks {
			check()
		}
	}
}
