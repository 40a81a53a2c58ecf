//go:build real && linux

package faults

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// The states of a sickDisk.
const (
	well = iota
	failing
	hanging
	flaky // one read in flakeEvery fails, and so does the kernel's own retry of it
	readsHanging
)

// A sickDisk is a FUSE file system over a folder, whose calls can be made to fail with EIO, or hang.
type sickDisk struct {
	fuse.RawFileSystem
	dir        string
	state      atomic.Int32
	fired      atomic.Int64
	reads      atomic.Int64
	flakeEvery atomic.Int64
	retries    sync.Map // of place

	uncached atomic.Bool // the kernel keeps no bytes of the files opened from now on
}

// A place is where a read starts.
type place struct{ node, offset uint64 }

func newSickDisk(t *testing.T) *sickDisk {
	root, err := fs.NewLoopbackRoot(t.TempDir())
	check(t, err)
	d := &sickDisk{RawFileSystem: fs.NewNodeFS(root, &fs.Options{}), dir: t.TempDir()} // the kernel caches no attribute
	server, err := fuse.NewServer(d, d.dir, &fuse.MountOptions{DirectMountStrict: true, DisabledCapabilities: fuse.CAP_PASSTHROUGH})
	check(t, err)
	go server.Serve()
	check(t, server.WaitMount())
	t.Cleanup(func() { check(t, server.Unmount()) })
	return d
}

// ext4 returns a folder that is a file system on a block device, which d stands behind.
func (d *sickDisk) ext4(t *testing.T) string {
	image, dir := filepath.Join(d.dir, "image"), t.TempDir()
	run := func(args ...string) {
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v: %s", args, err, out)
		}
	}
	check(t, os.WriteFile(image, nil, 0o600))
	check(t, os.Truncate(image, 128<<20))
	run("mkfs.ext4", "-q", "-b", "4096", "-E", "nodiscard,assume_storage_prezeroed=1", image)
	d.uncached.Store(true)
	run("mount", "-o", "loop", image, dir)
	t.Cleanup(func() { run("umount", dir) })
	return dir
}

// sicken puts the disk in a state until heal is called, or the test ends.
func (d *sickDisk) sicken(t *testing.T, state int32) (heal func()) {
	d.state.Store(state)
	heal = func() { d.state.Store(well) }
	t.Cleanup(heal) // a file system can't be unmounted while the disk holds one of its calls
	return heal
}

// suffer returns how a call ends, if not as usual. A hang ends when its process is killed, as one on a
// real device does.
func (d *sickDisk) suffer(cancel <-chan struct{}, read bool) fuse.Status {
	state := d.state.Load()
	if state == well || state == flaky || state == readsHanging && !read {
		return fuse.OK
	}
	d.fired.Add(1)
	if state == failing {
		return fuse.EIO
	}
	for d.state.Load() == state {
		select {
		case <-cancel:
			return fuse.EINTR
		case <-time.After(10 * time.Millisecond):
		}
	}
	return fuse.OK
}

func (d *sickDisk) call(cancel <-chan struct{}, do func() fuse.Status) fuse.Status {
	if status := d.suffer(cancel, false); !status.Ok() {
		return status
	}
	return do()
}

func (d *sickDisk) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	status := d.RawFileSystem.Open(cancel, in, out)
	if d.uncached.Load() {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
	}
	return status
}

func (d *sickDisk) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	return d.call(cancel, func() fuse.Status { return d.RawFileSystem.Lookup(cancel, in, name, out) })
}

func (d *sickDisk) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	return d.call(cancel, func() fuse.Status { return d.RawFileSystem.GetAttr(cancel, in, out) })
}

func (d *sickDisk) Read(cancel <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	if d.state.Load() == flaky && d.flakes(place{in.NodeId, in.Offset}) {
		d.fired.Add(1)
		return nil, fuse.EIO
	}
	if status := d.suffer(cancel, true); !status.Ok() {
		return nil, status
	}
	return d.RawFileSystem.Read(cancel, in, buf)
}

func (d *sickDisk) flakes(at place) bool {
	if _, retry := d.retries.LoadAndDelete(at); retry {
		return true
	}
	if d.reads.Add(1)%d.flakeEvery.Load() != 0 {
		return false
	}
	d.retries.Store(at, true)
	return true
}

func (d *sickDisk) Write(cancel <-chan struct{}, in *fuse.WriteIn, data []byte) (written uint32, status fuse.Status) {
	status = d.call(cancel, func() fuse.Status {
		written, status = d.RawFileSystem.Write(cancel, in, data)
		return status
	})
	return written, status
}
