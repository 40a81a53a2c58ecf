//go:build real

package hdfs_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	library "github.com/colinmarc/hdfs/v2"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/hdfs"
	"github.com/lakecache/lakecache/origin/origintest"
)

var overwrite = origin.CreateOptions{Overwrite: true}

func writable(t *testing.T) (folder, *hdfs.Origin) {
	f := newFolder(t, shared)
	return f, f.open("?writable", hdfs.Config{User: "writer"})
}

func wantException(t *testing.T, what string, err, kind error, class string) {
	t.Helper()
	if e, ok := errors.AsType[*origin.Exception](err); !ok || !errors.Is(err, kind) || !strings.HasSuffix(e.Class, "."+class) {
		t.Errorf("%s: got %v (%#v), want %v as %s", what, err, e, kind, class)
	}
}

func TestCreateAndAppend(t *testing.T) {
	f, o := writable(t)
	ctx := t.Context()
	data := origintest.Bytes(1, 3*blockBytes)
	opts := origin.CreateOptions{Permission: 0o640, Replication: 1, BlockBytes: 2 * blockBytes}
	must(t, o.Create(ctx, "a/b/é %+", bytes.NewReader(data), opts))
	must(t, check(t, o, "a/b/é %+", data))
	file, err := f.Client.Stat(f.Root + "/a/b/é %+")
	must(t, err)
	if got := file.(*library.FileInfo); got.Mode() != 0o640 || got.Replication() != 1 || got.BlockSize() != 2*blockBytes || got.Owner() != "writer" {
		t.Errorf("the file's status is %v", got.Sys())
	}

	for _, n := range []int{0, 1, blockBytes} {
		must(t, o.Create(ctx, "file", bytes.NewReader(data[:n]), overwrite))
		must(t, check(t, o, "file", data[:n]))
		must(t, o.Append(ctx, "file", bytes.NewReader(nil)))
		must(t, o.Append(ctx, "file", bytes.NewReader(data[n:n+blockBytes+7])))
		must(t, check(t, o, "file", data[:n+blockBytes+7]))
	}

	f.put("theirs/file", 1, 1)
	create := func(key string, opts origin.CreateOptions) error {
		return o.Create(ctx, key, strings.NewReader("x"), opts)
	}
	wantException(t, "existing file", create("file", origin.CreateOptions{}), lake.ErrExists, "FileAlreadyExistsException")
	wantException(t, "over a folder", create("a", overwrite), lake.ErrExists, "FileAlreadyExistsException")
	wantException(t, "under a file", create("file/x/y", overwrite), lake.ErrExists, "ParentNotDirectoryException")
	wantException(t, "another's folder", create("theirs/x", overwrite), lake.ErrDenied, "AccessControlException")
	f.chmod("theirs", 0o777)
	wantException(t, "another's file in an open folder", create("theirs/file", overwrite), lake.ErrDenied, "AccessControlException")
	wantKind(t, "a name with a colon", create("a:b", overwrite), lake.ErrInvalid)
	wantException(t, "a tiny block size", create("x", origin.CreateOptions{BlockBytes: 1}), lake.ErrOrigin, "IOException")
	wantException(t, "append to nothing", o.Append(ctx, "none", strings.NewReader("x")), lake.ErrNotFound, "FileNotFoundException")
	wantException(t, "append to another's", o.Append(ctx, "theirs/file", strings.NewReader("x")), lake.ErrDenied, "AccessControlException")
	f.wantOnly("a", "file", "theirs")
}

// during is an empty reader that runs a function when an upload reaches it.
type during func()

func (d during) Read([]byte) (int, error) {
	d()
	return 0, io.EOF
}

func TestWriteThatBreaksOff(t *testing.T) {
	f, o := writable(t)
	old, data := []byte("old"), origintest.Bytes(1, blockBytes+200_000)
	must(t, o.Create(t.Context(), "file", bytes.NewReader(old), overwrite))

	for key, listed := range map[string]int{"file": 1, "new": 2} {
		lookHalfway := during(func() {
			files, err := f.Client.ReadDir(f.Root)
			entries, listErr := o.ReadDir(t.Context(), "")
			if err := errors.Join(err, listErr, check(t, o, "file", old)); err != nil || len(files) != 2 || len(entries) != listed {
				t.Errorf("halfway through %s: HDFS holds %d files and the listing %d; %v", key, len(files), len(entries), err)
			}
		})
		err := o.Create(t.Context(), key, io.MultiReader(bytes.NewReader(data), lookHalfway, iotest.ErrReader(io.ErrUnexpectedEOF)), overwrite)
		wantKind(t, "failing body", err, io.ErrUnexpectedEOF)
		f.wantOnly("file")
	}
	broken := io.MultiReader(bytes.NewReader(data), iotest.ErrReader(io.ErrUnexpectedEOF))
	wantKind(t, "failing body of an exclusive create", o.Create(t.Context(), "new", broken, origin.CreateOptions{}), io.ErrUnexpectedEOF)
	f.wantOnly("file")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := o.Create(ctx, "file", io.MultiReader(bytes.NewReader(data), during(cancel)), overwrite)
	wantKind(t, "cancelled", err, context.Canceled)
	f.wantOnly("file")
	must(t, check(t, o, "file", old))
}

func TestAppendThatBreaksOffFreesTheFile(t *testing.T) {
	t.Parallel()
	f := newFolder(t, shared)
	var recoveries atomic.Int64
	n := &network{cluster: shared, sending: func(_ *link, p []byte) {
		if calls(p, "recoverLease") {
			recoveries.Add(1)
		}
	}}
	o := f.open("?writable", hdfs.Config{Dial: n.dial})
	data := origintest.Bytes(1, 300_000)
	must(t, f.Put("file", data[:10]))

	err := o.Append(t.Context(), "file", io.MultiReader(bytes.NewReader(data[10:20]), iotest.ErrReader(io.ErrUnexpectedEOF)))
	wantKind(t, "failing body", err, io.ErrUnexpectedEOF)
	must(t, o.Append(t.Context(), "file", bytes.NewReader(data[20:30])))
	must(t, check(t, o, "file", data[:30]))

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	hangUp := during(func() {
		cancel()
		eventually(t, "the connections to close", func() bool { return n.open.Load() == 0 })
	})
	wantKind(t, "cancelled", o.Append(ctx, "file", io.MultiReader(bytes.NewReader(data[30:]), hangUp)), context.Canceled)
	eventually(t, "the lease to be free", func() bool { return o.Append(t.Context(), "file", bytes.NewReader(nil)) == nil })
	if recoveries.Load() != 1 {
		t.Errorf("%d lease recoveries, want one", recoveries.Load())
	}
	must(t, check(t, o, "file", data[:version(t, o, "file").Length]))
}

// Table formats commit by these two races.
func TestAnOpenOverwriteUndoesNoOtherWrite(t *testing.T) {
	f, o := writable(t)
	create := func(text string, opts origin.CreateOptions, meanwhile func()) error {
		return o.Create(t.Context(), "file", io.MultiReader(during(meanwhile), strings.NewReader(text)), opts)
	}
	must(t, create("first", overwrite, func() {
		wantException(t, "an exclusive create", create("lost", origin.CreateOptions{}, func() {}), lake.ErrExists, "AlreadyBeingCreatedException")
	}))
	err := create("opened first", overwrite, func() { must(t, create("opened last", overwrite, func() {})) })
	wantException(t, "the earlier of two overwrites", err, lake.ErrNotFound, "FileNotFoundException")
	must(t, check(t, o, "file", []byte("opened last")))
	f.wantOnly("file")
}

func TestOneOfManyWritersWins(t *testing.T) {
	f, o := writable(t)
	const writers = 6
	var tried, done sync.WaitGroup
	var created, renamed atomic.Int64
	tried.Add(writers)
	for i := range writers {
		done.Go(func() {
			mine := fmt.Sprint("commit", i)
			// The first stays open until all the others have been refused.
			stayOpen := during(func() { tried.Done(); tried.Wait() })
			if err := o.Create(t.Context(), "created", io.MultiReader(stayOpen, strings.NewReader(mine)), origin.CreateOptions{}); err == nil {
				created.Add(1)
				wantKind(t, "the winner's file", check(t, o, "created", []byte(mine)), nil)
			} else {
				wantException(t, "a loser", err, lake.ErrExists, "AlreadyBeingCreatedException")
				tried.Done()
			}
			wantKind(t, "create", o.Create(t.Context(), "staged/"+mine, strings.NewReader(mine), overwrite), nil)
			won, err := o.Rename(t.Context(), "staged/"+mine, "renamed")
			wantKind(t, "rename", err, nil)
			if won {
				renamed.Add(1)
			}
		})
	}
	done.Wait()
	if created.Load() != 1 || renamed.Load() != 1 {
		t.Errorf("%d creates and %d renames won, want one of each", created.Load(), renamed.Load())
	}
	f.wantOnly("created", "renamed", "staged")
}

func TestFoldersRenamesAndDeletes(t *testing.T) {
	f, o := writable(t)
	ctx := t.Context()
	must(t, o.Mkdirs(ctx, "d/e", 0o750))
	must(t, o.Mkdirs(ctx, "d/e", 0o700))
	must(t, o.SetPermission(ctx, "d", 0o777|fs.ModeSticky))
	for key, want := range map[string]fs.FileMode{"d/e": 0o750, "d": 0o777 | fs.ModeSticky} {
		if info, err := o.Stat(ctx, key); err != nil || info.Mode != want|fs.ModeDir {
			t.Errorf("%s has mode %v, want %v; %v", key, info.Mode, want, err)
		}
	}
	for _, key := range []string{"a", "b"} {
		must(t, o.Create(ctx, key, strings.NewReader(key), overwrite))
	}
	wantException(t, "folder over a file", o.Mkdirs(ctx, "a", 0o755), lake.ErrExists, "FileAlreadyExistsException")
	wantException(t, "folder under a file", o.Mkdirs(ctx, "a/x", 0o755), lake.ErrExists, "ParentNotDirectoryException")
	wantException(t, "permission of nothing", o.SetPermission(ctx, "none", 0o755), lake.ErrNotFound, "FileNotFoundException")

	for _, c := range []struct {
		from, to string
		want     bool
	}{
		{"a", "b", false}, {"none", "c", false}, {"a", "none/a", false}, {"d", "d/e/f", false},
		{"a", "a", true}, {"a", "d", true}, {"d", "moved", true},
	} {
		if got, err := o.Rename(ctx, c.from, c.to); got != c.want || err != nil {
			t.Errorf("rename %s to %s: %v, %v", c.from, c.to, got, err)
		}
	}
	must(t, check(t, o, "moved/a", []byte("a")))
	must(t, check(t, o, "b", []byte("b")))
	_, err := o.Rename(ctx, "b", "../b")
	wantKind(t, "rename out of the mount", err, lake.ErrInvalid)
	_, err = o.Rename(ctx, "", "x")
	wantKind(t, "rename of the root", err, lake.ErrDenied)

	wantException(t, "move onto a file", o.Move(ctx, "moved/a", "b", false), lake.ErrExists, "FileAlreadyExistsException")
	wantException(t, "move of nothing", o.Move(ctx, "none", "c", true), lake.ErrNotFound, "FileNotFoundException")
	wantKind(t, "move onto the root", o.Move(ctx, "moved", "", true), lake.ErrDenied)
	must(t, o.Move(ctx, "moved/a", "b", true))
	must(t, check(t, o, "b", []byte("a")))

	_, err = o.Delete(ctx, "moved", false)
	wantException(t, "delete of a full folder", err, lake.ErrExists, "PathIsNotEmptyDirectoryException")
	_, err = o.Delete(ctx, "", true)
	wantKind(t, "delete of the root", err, lake.ErrDenied)
	for _, want := range []bool{true, false} {
		if got, err := o.Delete(ctx, "moved", true); got != want || err != nil {
			t.Errorf("delete: %v, %v; want %v", got, err, want)
		}
	}
	f.wantOnly("b")
}

func TestWriteWithALostAnswerIsNotRepeated(t *testing.T) {
	f := newFolder(t, shared)
	f.put("a", 1, 1)
	var renames atomic.Int64
	n := &network{
		cluster: shared,
		sending: func(_ *link, p []byte) {
			if calls(p, "rename") {
				renames.Add(1)
			}
		},
		received: func(_ *link, p []byte) (int, error) {
			if renames.Load() > 0 {
				return 0, io.EOF
			}
			return len(p), nil
		},
	}
	_, err := f.open("?writable", hdfs.Config{Dial: n.dial}).Rename(t.Context(), "a", "b")
	wantKind(t, "rename", err, lake.ErrOrigin)
	if renames.Load() != 1 || n.namenodeDials.Load() != 1 {
		t.Errorf("%d renames over %d connections, want one", renames.Load(), n.namenodeDials.Load())
	}
	f.wantOnly("b")
}

// A task that writes many partitions closes none of its files until it has opened them all.
func TestManyFilesOpenAtOnce(t *testing.T) {
	_, o := writable(t)
	const files = 300
	var open atomic.Int64
	var done sync.WaitGroup
	closing := make(chan struct{})
	defer done.Wait()
	defer close(closing)
	for i := range files {
		done.Go(func() {
			body := io.MultiReader(during(func() { open.Add(1); <-closing }), strings.NewReader("xx"[:i%10/9]))
			wantKind(t, "create", o.Create(t.Context(), fmt.Sprint(i), body, overwrite), nil)
		})
	}
	eventually(t, "all to be open", func() bool { return open.Load() == files })
}
