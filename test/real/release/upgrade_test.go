//go:build real

package release_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/lakecache/lakecache/test/cluster"
)

// An upgrade is node b's folder as the release wrote it, with its own pages, replicas of all of node
// a's, and a footer. Node a stays on the release.
type upgrade struct {
	*site
	a, b  *cluster.Member
	saved string // a copy of the folder
	want  contents
}

type contents struct {
	pages, files  int64
	whole, sparse holding
}

func (u *upgrade) contents() contents {
	cluster.Eventually(u.t, "b has found its pages", func() bool { return !u.b.Status().GetRestoring() })
	status := u.b.Status()
	return contents{status.GetPages(), status.GetFiles(), u.holding(u.b, wholeKey), u.holding(u.b, sparseKey)}
}

func newUpgrade(t *testing.T) *upgrade {
	u := &upgrade{site: newOrigin(t).newSite(t, "--replica-hits=1", "--replica-rate=1GiB"), saved: t.TempDir()}
	u.b = u.AddReleasedNode("b")
	u.readFooter(u.b) // while it is alone, since footers aren't replicated
	u.a = u.AddReleasedNode("a")
	u.Settle()
	cluster.Eventually(t, "each node has every page", func() bool {
		u.readWhole(u.b)
		u.readSparse(u.b)
		u.want = u.contents()
		return u.want.pages == files*(3+3)+1 && u.a.Status().GetPages() == files*(3+3) &&
			u.a.Series("lakecache_replica_backlog_sections")+u.b.Series("lakecache_replica_backlog_sections") == 0
	})
	if u.want = u.contents(); u.want.whole.replicaBytes == 0 || u.want.whole.replicaBytes == u.want.whole.bytes {
		t.Fatalf("b should have both replicas and pages of its own: %+v", u.want)
	}
	u.a.Kill()
	check(t, errors.Join(u.b.Stop(), os.CopyFS(u.saved, os.DirFS(u.b.Dir))))
	u.b.Released = false
	return u
}

func (u *upgrade) putBack() {
	check(u.t, errors.Join(os.RemoveAll(u.b.Dir), os.CopyFS(u.b.Dir, os.DirFS(u.saved))))
}

// begun reports whether the folder has been marked as one of the new format, or is being marked.
func (u *upgrade) begun() bool {
	format, _ := os.ReadFile(filepath.Join(u.b.Dir, "FORMAT")) // which fails only while it is being replaced
	return !bytes.HasPrefix(format, []byte("lakecache format 1\n"))
}

// killWhen starts b, and kills it as soon as a condition holds.
func (u *upgrade) killWhen(condition func() bool) {
	cmd := u.b.Command()
	check(u.t, cmd.Start())
	for deadline := time.Now().Add(time.Minute); !condition() && time.Now().Before(deadline); {
		time.Sleep(20 * time.Microsecond)
	}
	check(u.t, cmd.Process.Kill())
	if err := cmd.Wait(); cmd.ProcessState.Exited() {
		u.t.Fatalf("the node ended by itself: %v", err)
	}
}

// expectWhole starts b on the new program, and has it serve everything from its own disk.
func (u *upgrade) expectWhole(after string) {
	u.t.Helper()
	u.free("the start "+after, func() {
		u.b.Restart()
		u.a.Restart()
		u.Settle()
		var got contents
		defer func() {
			if got != u.want {
				u.t.Errorf("%s, b has %+v, want %+v", after, got, u.want)
			}
		}()
		// Until b's accounts have seen a join, it takes the replicas for its own.
		cluster.Eventually(u.t, "b has what it had", func() bool { got = u.contents(); return got == u.want })
		u.a.Kill()
		u.readAll(u.b)
	})
	u.b.Kill()
}

func TestAFolderOfTheReleaseOpensWhole(t *testing.T) {
	u := newUpgrade(t)
	u.expectWhole("after an upgrade")
	if !u.begun() {
		t.Fatal("the folder's format is still the release's")
	}
	u.expectWhole("after a second start")

	u.putBack()
	u.killWhen(func() bool { return true })
	u.expectWhole("after a kill at once")
	// From the marking of the folder, through reading its records, to restoring its pages.
	for _, delay := range []time.Duration{0, time.Millisecond, 4 * time.Millisecond, 16 * time.Millisecond, 200 * time.Millisecond} {
		u.putBack()
		u.killWhen(func() bool {
			begun := u.begun()
			if begun {
				time.Sleep(delay)
			}
			return begun
		})
		if !u.begun() {
			t.Fatal("the upgrade never began")
		}
		u.expectWhole(fmt.Sprint("after a kill ", delay, " into the upgrade"))
	}

	u.putBack()
	check(t, os.Truncate(filepath.Join(u.b.Dir, "FORMAT"), 0))
	u.expectWhole("after a power cut that lost the mark")
}
