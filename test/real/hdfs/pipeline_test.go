//go:build real

package hdfs_test

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/hdfs"
	"github.com/lakecache/lakecache/origin/origintest"
)

// drops counts the datanodes that writes have left behind, by the lines that say so.
type drops struct{ atomic.Int64 }

func (d *drops) Write(line []byte) (int, error) {
	d.Add(int64(bytes.Count(line, []byte("datanode failed in a write"))))
	return len(line), nil
}

// wantStored reads with another client than the origin's.
func (f folder) wantStored(key string, want []byte) {
	f.t.Helper()
	if got, err := f.Client.ReadFile(f.Root + "/" + key); err != nil || !bytes.Equal(got, want) {
		f.t.Errorf("%s holds %d bytes, which aren't the %d that were written; %v", key, len(got), len(want), err)
	}
}

// This one isn't parallel, since it kills a datanode of the shared cluster. Every file is on all three.
func TestADatanodeIsKilled(t *testing.T) {
	f := newFolder(t, shared)
	var dropped drops
	o := f.open("?writable", hdfs.Config{Log: slog.New(slog.NewTextHandler(&dropped, nil))})
	data := origintest.Bytes(1, 2*blockBytes+5000)
	everywhere := origin.CreateOptions{Replication: 3}
	must(t, o.Create(t.Context(), "appended", bytes.NewReader(data[:700]), everywhere))
	store, striped := newStriped(t, shared, xorRoot)
	files := putEdgeCases(t, store)

	const open, later = 6, 10
	var halfway, done sync.WaitGroup
	killed := make(chan struct{})
	for i := range open {
		halfway.Add(1)
		done.Go(func() {
			arrived := sync.OnceFunc(halfway.Done)
			defer arrived()
			cut := 200_000 + i*130_000
			body := io.MultiReader(bytes.NewReader(data[:cut]), during(func() { arrived(); <-killed }), bytes.NewReader(data[cut:]))
			wantKind(t, "a write under way", o.Create(t.Context(), fmt.Sprint(i), body, everywhere), nil)
		})
	}
	halfway.Wait()
	shared.KillDatanode(0)
	defer func() { must(t, shared.RestartDatanode(0)) }()
	close(killed)
	done.Wait()

	for i := range later {
		must(t, o.Create(t.Context(), fmt.Sprint(open+i), bytes.NewReader(data), everywhere))
	}
	must(t, o.Append(t.Context(), "appended", bytes.NewReader(data[700:])))
	if got := dropped.Load(); got != open+later+1 {
		t.Errorf("the dead datanode was dropped %d times, want once by each of %d writes", got, open+later+1)
	}
	for i := range open + later {
		f.wantStored(fmt.Sprint(i), data)
	}
	f.wantStored("appended", data)
	checkRanges(t, striped.open("", hdfs.Config{}), files)
}

func TestAPipelineBreaksAtEachStage(t *testing.T) {
	t.Parallel()
	data := origintest.Bytes(1, 700_000)
	for name, breaks := range map[string]func(c *link, p []byte) bool{
		"first packet":   func(_ *link, p []byte) bool { return bytes.Contains(p, data[:16]) },
		"last bytes":     func(_ *link, p []byte) bool { return bytes.HasSuffix(p, data[len(data)-16:]) },
		"closing packet": func(_ *link, p []byte) bool { return bytes.HasPrefix(p, []byte{0, 0, 0, 4}) },
	} {
		f := newFolder(t, shared)
		var fired atomic.Bool
		n := &network{cluster: shared, sending: func(c *link, p []byte) {
			if c.datanode && breaks(c, p) && fired.CompareAndSwap(false, true) {
				c.Conn.Close()
			}
		}}
		o := f.open("?writable", hdfs.Config{Dial: n.dial})
		wantKind(t, name, o.Create(t.Context(), "file", bytes.NewReader(data), overwrite), nil)
		if f.wantStored("file", data); !fired.Load() {
			t.Errorf("%s: nothing broke", name)
		}
	}
}

func TestAWriterThatPausesSendsHeartbeats(t *testing.T) {
	t.Parallel()
	f := newFolder(t, shared)
	var beats atomic.Int64
	var dropped drops
	n := &network{cluster: shared, sending: func(c *link, p []byte) {
		if c.datanode && bytes.HasPrefix(p, []byte{0, 0, 0, 4}) { // a packet with no bytes
			beats.Add(1)
		}
	}}
	o := f.open("?writable", hdfs.Config{Dial: n.dial, Timeout: 2 * time.Second, RetryFor: time.Minute, Log: slog.New(slog.NewTextHandler(&dropped, nil))})
	data := origintest.Bytes(1, 200_000)
	pause := during(func() { eventually(t, "a heartbeat", func() bool { return beats.Load() > 0 }) })
	must(t, o.Create(t.Context(), "file", io.MultiReader(bytes.NewReader(data[:100_000]), pause, bytes.NewReader(data[100_000:])), overwrite))
	if f.wantStored("file", data); dropped.Load() > 0 {
		t.Error("a datanode didn't take the heartbeat")
	}
}
