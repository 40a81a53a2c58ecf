package footers_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/table"
)

func TestWarmFailsUnlessAllIsKept(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	size := table.Write(t, filepath.Join(dir, "s/t"), table.Shape{Files: 16, Groups: 1, Rows: 200, NoteBytes: 10_000})
	for name, c := range map[string]struct {
		flags    []string
		from, to int64 // bytes kept
	}{
		"more than the capacity": {[]string{"--capacity", "14MiB", "--footer-space", "2MiB"}, 4 << 20, 14 << 20},
		"a full disk":            {[]string{"--min-free", "1000TB"}, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r, message := failWarm(t, start(t, dir, 1, c.flags...), "lake/s/t")
			said := fmt.Sprintf("the nodes have %v of %v", lake.Size(r.KeptBytes), lake.Size(size))
			if r.WantedBytes != size || r.KeptBytes < c.from || r.KeptBytes > c.to || !strings.Contains(message, said) {
				t.Errorf("got %+v and %q", r, message)
			}
			t.Log(message)
		})
	}
	t.Run("more footers than their space", func(t *testing.T) {
		r, message := failWarm(t, start(t, dir, 1, "--footer-space", "400KiB"), "lake/s/t", "--footers-only")
		if r.Footers == 0 || !strings.Contains(message, fmt.Sprintf("have %d of 16 footers", r.Footers)) {
			t.Errorf("got %+v and %q", r, message)
		}
	})
}

func TestAKeyWarmsItsOwnPrefixes(t *testing.T) {
	t.Parallel()
	dir, files := t.TempDir(), t.TempDir()
	for _, name := range []string{"sales/orders", "sales/items", "hr/pay"} {
		table.Write(t, filepath.Join(dir, name), table.Shape{Files: 1, Groups: 1, Rows: 1})
	}
	if err := os.Symlink("../items/part-00000", filepath.Join(dir, "sales/orders/link")); err != nil {
		t.Fatal(err)
	}
	const secret = "0123456789abcdef0123456789abcdef"
	table.Put(t, filepath.Join(files, "secret"), []byte(secret))
	table.Put(t, filepath.Join(files, "keys"), []byte(`keys:
  - {id: all, secret: s1, read: [lake/sales], warm: true}
  - {id: some, secret: s2, read: [lake/sales], warm: [lake/sales/orders]}
  - {id: none, secret: s3, read: [lake/sales]}`))
	c := cluster.New(t, "--mount", "lake="+dir)
	c.Flags, c.Token = []string{"--secret-file", filepath.Join(files, "secret"), "--keys", filepath.Join(files, "keys")}, secret
	c.Start("a")

	const refused = `a key whose warm field covers it`
	wantOutput(t, cachectl(c, "--token", "none:s3", "warm", "lake/sales/items"), 1, refused)
	wantOutput(t, cachectl(c, "--token", "some:s2", "warm", "lake/sales/items"), 1, refused)
	wantOutput(t, cachectl(c, "--token", "some:s2", "warm", "lake/sales/orders/link"), 1, `a symlink that the caller's key may not follow`)
	wantOutput(t, cachectl(c, "--token", "all:s1", "warm", "lake/hr/pay"), 1, `may not read`)
	if used := c.Totals().GetPages(); used != 0 {
		t.Errorf("the refusals left %d pages", used)
	}
	wantOutput(t, cachectl(c, "--token", "some:s2", "warm", "lake/sales/orders/part-00000"), 0, `Warmed 1 of 1`)
	wantOutput(t, cachectl(c, "--token", "all:s1", "warm", "lake/sales"), 0, `Warmed 3 of 3`)
}
