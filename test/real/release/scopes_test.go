//go:build real

package release_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/pattern"
)

// The release takes warehouse/mart for a table. A rule and a purge that are written so must go on working.
func TestTheReleasesScopesOutlastRecognition(t *testing.T) {
	const fileBytes = 50_000
	o, rules := newOrigin(t), filepath.Join(t.TempDir(), "policy.yaml")
	check(t, os.WriteFile(rules, []byte("default: skip\nrules: [{scope: lake/warehouse/mart, quota: 100MiB}]"), 0o600))
	var keys []string
	for i := range 2 * files {
		keys = append(keys, fmt.Sprintf("warehouse/mart/orders/_delta_log/%d.json", i), fmt.Sprint("warehouse/mart/orders/f", i))
	}
	for _, key := range keys {
		check(t, o.bucket.Put(key, pattern.Bytes(key, 0, 0, fileBytes)))
	}
	s := o.newSite(t, "--policy", rules, "--replica-percent=0")
	old, upgraded := s.AddReleasedNode("old"), s.AddReleasedNode("upgraded")
	s.Settle()
	read := func(m *cluster.Member) {
		for _, key := range keys {
			s.get(m, key, 0, fileBytes)
		}
	}
	usage := func(m *cluster.Member, scope string) *api.ScopeUsage {
		for _, row := range m.Status().GetScopes() {
			if row.GetScope() == scope {
				return row
			}
		}
		return nil
	}
	read(old)
	s.waitForPages(int64(len(keys)))
	held := usage(upgraded, "lake/warehouse/mart").GetUsedBytes()

	check(t, upgraded.Stop())
	upgraded.Released = false
	upgraded.Restart()
	s.Settle()
	cluster.Eventually(t, "the stored pages are the table's", func() bool {
		return usage(upgraded, "lake/warehouse:mart/orders").GetUsedBytes() == held && upgraded.Series("lakecache_purge_bypass") == 0
	})
	if row := usage(upgraded, "lake/warehouse/mart"); held == 0 || row.GetUsedBytes() != held || row.GetQuotaBytes() != 100<<20 {
		t.Errorf("the old scope is %v, and had %d bytes", row, held)
	}
	s.free("reading again", func() { read(old); read(upgraded) })

	upgraded.Call("/v1/purge", &api.PurgeRequest{Scope: "lake/warehouse/mart"}, new(api.PurgeResponse))
	if pages := s.Totals().GetPages(); pages != 0 {
		t.Errorf("the purge left %d pages", pages)
	}
}
