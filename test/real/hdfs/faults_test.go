//go:build real

package hdfs_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/hdfs"
)

func TestReadBackwardsAcrossBlocks(t *testing.T) {
	f := newFolder(t, shared)
	data := f.put("file", 1, 3*blockBytes)
	o := f.open("", hdfs.Config{})
	v := version(t, o, "file")
	for _, off := range []int{2097152, 4096} {
		got := make([]byte, 4096)
		must(t, o.Read(t.Context(), "file", v, int64(off), [][]byte{got}))
		if !bytes.Equal(got, data[off:off+len(got)]) {
			t.Errorf("wrong bytes at %d", off)
		}
	}
}

// No checksum has covered the first part of a torn packet.
func TestDatanodeDiesInADamagedPacket(t *testing.T) {
	f := newFolder(t, shared)
	data := f.put("file", 1, blockBytes)
	var torn atomic.Bool
	var victim atomic.Pointer[link]
	n := &network{cluster: shared, received: func(c *link, p []byte) (int, error) {
		if !c.datanode || !victim.CompareAndSwap(nil, c) && victim.Load() != c {
			return len(p), nil
		}
		n, fired, err := hangUpAt(c, p, 100_000)
		if fired {
			p[n-1] ^= 1
			torn.Store(true)
		}
		return n, err
	}}
	must(t, check(t, f.open("", hdfs.Config{Dial: n.dial}), "file", data))
	if !torn.Load() {
		t.Error("no packet was torn")
	}
}

func TestDamagedReplica(t *testing.T) {
	// The first offset is in the length of a packet's header, and the second in its data.
	for _, offset := range []int{18, 100_000} {
		f := newFolder(t, shared)
		data := f.put("file", 1, blockBytes)
		var damaged atomic.Bool
		n := &network{cluster: shared, received: func(c *link, p []byte) (int, error) {
			if i := offset - c.offset; c.datanode && i >= 0 && i < len(p) && damaged.CompareAndSwap(false, true) {
				p[i] ^= 0x80
			}
			return len(p), nil
		}}
		o := f.open("", hdfs.Config{Dial: n.dial})
		must(t, check(t, o, "file", data))
		if !damaged.Load() || n.datanodeDials.Load() < 2 {
			t.Errorf("offset %d: damaged %v, with %d connections", offset, damaged.Load(), n.datanodeDials.Load())
		}
		if open := n.open.Load(); open > n.namenodeDials.Load() {
			t.Errorf("offset %d: %d connections are still open", offset, open)
		}
	}
}

// A clean end before the first packet is not the block's end.
func TestDatanodesHangUpEveryTime(t *testing.T) {
	f := newFolder(t, shared)
	data := f.put("file", 1, blockBytes)
	n := &network{cluster: shared, received: func(c *link, p []byte) (int, error) {
		if c.datanode && len(p) == 6 { // the lengths that start a packet
			return 0, io.EOF
		}
		return len(p), nil
	}}
	err := check(t, f.open("", hdfs.Config{Dial: n.dial, RetryFor: 300 * time.Millisecond}), "file", data)
	wantKind(t, "read", err, lake.ErrOrigin)
	if dials := n.datanodeDials.Load(); dials < 4 || dials > 30 {
		t.Errorf("%d connections to datanodes; want both replicas tried a few times", dials)
	}
}

func TestSilenceTimesOutAndIsRetried(t *testing.T) {
	for name, silent := range map[string]func(c *link, p []byte) bool{
		"stat":               func(_ *link, p []byte) bool { return calls(p, "getFileInfo") },
		"block locations":    func(_ *link, p []byte) bool { return calls(p, "getBlockLocations") },
		"datanode handshake": func(c *link, _ []byte) bool { return c.datanode },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFolder(t, shared)
			data := f.put("file", 1, 1000)
			var fired atomic.Bool
			n := &network{cluster: shared, sending: func(c *link, p []byte) {
				if silent(c, p) && fired.CompareAndSwap(false, true) {
					c.mute.Store(true)
				}
			}}
			must(t, check(t, f.open("", hdfs.Config{Dial: n.dial, Timeout: time.Second, RetryFor: time.Minute}), "file", data))
			if !fired.Load() {
				t.Error("nothing fell silent")
			}
		})
	}
}

func TestCancelEndsAStalledReadAndSparesOthers(t *testing.T) {
	f := newFolder(t, shared)
	data := f.put("file", 1, 1000)
	var stalling atomic.Bool
	var stalled atomic.Int64
	n := &network{cluster: shared, sending: func(c *link, _ []byte) {
		if c.datanode && stalling.Load() && c.mute.CompareAndSwap(false, true) {
			stalled.Add(1)
		}
	}}
	o := f.open("", hdfs.Config{Dial: n.dial, Timeout: time.Hour})
	v := version(t, o, "file")

	stalling.Store(true)
	ctx, cancel := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for range 50 {
		readers.Go(func() { wantKind(t, "read", o.Read(ctx, "file", v, 0, [][]byte{make([]byte, 10)}), context.Canceled) })
	}
	eventually(t, "32 reads at once", func() bool { return stalled.Load() >= 32 })
	version(t, o, "file") // a stat doesn't queue behind them
	if got := stalled.Load(); got != 32 {
		t.Errorf("%d reads ran at once, want 32", got)
	}
	cancel()
	readers.Wait()

	stalling.Store(false)
	must(t, check(t, o, "file", data))
	must(t, o.Close())
	eventually(t, "connections to close", func() bool { return n.open.Load() == 0 })
	_, err := o.Stat(t.Context(), "file")
	wantKind(t, "stat after Close", err, lake.ErrOrigin)
}

// Between a read's first stat and its look-up of blocks, the name comes to mean another file.
func TestChangeBetweenOpenAndRead(t *testing.T) {
	for name, c := range map[string]struct {
		before, after func(f folder) error
		want          error
	}{
		"replaced": {before: func(f folder) error { return f.Rename("other", "file") }, want: lake.ErrChanged},
		"deleted":  {before: func(f folder) error { return f.Delete("file") }, want: lake.ErrChanged},
		"appended": {before: func(f folder) error { return f.Append("file", []byte("more")) }, want: lake.ErrChanged},
		"truncated": {
			before: func(f folder) error { _, err := f.Client.Truncate(f.Root+"/file", 0); return err },
			want:   lake.ErrChanged,
		},
		"swapped and swapped back": {
			before: func(f folder) error { return errors.Join(f.Rename("file", "aside"), f.Rename("other", "file")) },
			after:  func(f folder) error { return errors.Join(f.Rename("file", "other"), f.Rename("aside", "file")) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t, shared)
			data := f.put("file", 1, 5000)
			f.put("other", 2, 5000)
			var step atomic.Int64
			n := &network{cluster: shared, sending: func(l *link, p []byte) {
				var err error
				if calls(p, "getBlockLocations") && step.CompareAndSwap(0, 1) {
					err = c.before(f)
				} else if l.datanode && c.after != nil && step.CompareAndSwap(1, 2) {
					err = c.after(f)
				}
				if err != nil {
					t.Error(err)
				}
			}}
			wantKind(t, "read", check(t, f.open("", hdfs.Config{Dial: n.dial, User: "reader"}), "file", data), c.want)
			if step.Load() == 0 {
				t.Error("the file never changed")
			}
		})
	}
}

// After one failure, the library shuns a namenode for 5 s.
func TestBrokenNamenodeConnectionIsReplacedAtOnce(t *testing.T) {
	f := newFolder(t, shared)
	var breaking atomic.Bool
	n := &network{cluster: shared, sending: func(c *link, p []byte) {
		if calls(p, "getFileInfo") && breaking.CompareAndSwap(true, false) {
			c.Conn.Close()
		}
	}}
	o := f.open("", hdfs.Config{Dial: n.dial, RetryFor: time.Nanosecond})
	version(t, o, "")
	breaking.Store(true)
	version(t, o, "")
	if dials := n.namenodeDials.Load(); dials != 2 {
		t.Errorf("%d connections, want 2", dials)
	}
}

func TestSessionsAreReusedRecycledAndClosedWhenIdle(t *testing.T) {
	t.Parallel()
	f := newFolder(t, shared)
	for age, want := range map[time.Duration]int64{time.Hour: 1, time.Nanosecond: 5} {
		n := &network{cluster: shared}
		o := f.open("", hdfs.Config{Dial: n.dial, RecycleAfter: age})
		for range 5 {
			version(t, o, "")
		}
		if dials := n.namenodeDials.Load(); dials != want {
			t.Errorf("recycling after %v: %d connections, want %d", age, dials, want)
		}
		defer eventually(t, "idle connections to close", func() bool { return n.open.Load() == 0 })
	}
}
