//go:build real

package hdfs_test

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/hdfs"
	"github.com/lakecache/lakecache/origin/origintest"
)

func TestFileBeingWritten(t *testing.T) {
	f := newFolder(t, shared)
	checkFileBeingWritten(t, f, f.open("", hdfs.Config{}))
}

// checkFileBeingWritten flushes as Hadoop's hsync does, which tells the namenode only of a block's first bytes.
func checkFileBeingWritten(t *testing.T, f folder, o origin.Origin) {
	data := origintest.Bytes(1, 2*blockBytes+9000)
	w, err := f.Client.Create(f.Root + "/log")
	must(t, err)
	defer func() { w.Close() }()
	must(t, check(t, o, "log", nil))
	written := 0
	flushTo := func(end int, flush func() error) {
		t.Helper()
		_, err := w.Write(data[written:end])
		must(t, errors.Join(err, flush()))
		written = end
		must(t, check(t, o, "log", data[:end]))
	}
	flushTo(1000, w.Hsync)
	early, err := o.Stat(t.Context(), "log")
	must(t, err)
	for _, end := range []int{5000, blockBytes, 2*blockBytes + 1, 2*blockBytes + 700} {
		flushTo(end, w.Sync)
	}

	// A reader isn't thrown out by a writer that goes on.
	got := make([]byte, 1000)
	must(t, o.Read(t.Context(), "log", early.Version, 0, [][]byte{got}))
	if !bytes.Equal(got, data[:1000]) || early.SettlesAt.IsZero() {
		t.Errorf("the first version has the wrong bytes, or may be cached: %+v", early)
	}
	wantKind(t, "read past the version", o.Read(t.Context(), "log", early.Version, 999, [][]byte{{0, 0}}), lake.ErrRange)

	eventually(t, "the file to close", func() bool { return w.Close() == nil })
	wantKind(t, "read of an open version", o.Read(t.Context(), "log", early.Version, 0, [][]byte{got}), lake.ErrChanged)
	w, err = f.Client.Append(f.Root + "/log")
	must(t, err)
	flushTo(len(data), w.Sync)
}

func TestSnapshotOutlivesItsFile(t *testing.T) {
	f := newFolder(t, shared)
	data := f.put("file", 1, 5000)
	must(t, f.Client.AllowSnapshots(f.Root))
	_, err := f.Client.CreateSnapshot(f.Root, "s")
	must(t, err)
	f.put("file", 2, 5000)
	must(t, check(t, f.open("", hdfs.Config{}), ".snapshot/s/file", data))
}

func TestRefusals(t *testing.T) {
	f := newFolder(t, shared)
	secret := f.put("private/file", 1, 10)
	f.put("unreadable", 1, 10)
	f.chmod("private", 0o700)
	f.chmod("unreadable", 0o600)
	o := f.open("", hdfs.Config{User: "reader"})
	for key, kind := range map[string]error{
		"private/file": lake.ErrDenied, "unreadable": lake.ErrDenied, "unreadable/a/b": lake.ErrNotFound,
		"a:b": lake.ErrNotFound, strings.Repeat("x", 300): lake.ErrNotFound, "../lake/unreadable": lake.ErrInvalid,
	} {
		wantKind(t, key, check(t, o, key, secret), kind)
	}
	_, err := o.List(t.Context(), origin.Query{Limit: 10})
	wantKind(t, "listing with a closed folder in it", err, lake.ErrDenied)

	whole := mount(t, "hdfs:///", hdfs.Config{ConfDir: shared.ConfDir})
	must(t, check(t, whole, f.Root[1:]+"/private/file", secret))
	wantKind(t, "reserved name", check(t, whole, ".reserved/raw"+f.Root+"/private/file", secret), lake.ErrDenied)

	// A tag holds a file ID, but gives no way to that file.
	other := version(t, whole, f.Root[1:]+"/private/file")
	err = f.open("", hdfs.Config{}).Read(t.Context(), "unreadable", other, 0, [][]byte{make([]byte, 10)})
	wantKind(t, "another file's version", err, lake.ErrChanged)
}

func TestPublicOnly(t *testing.T) {
	f := newFolder(t, shared)
	var data []byte
	for _, key := range []string{"open/file", "open/private", "closed/file", "unlisted/file"} {
		data = f.put(key, 1, 10)
	}
	o := f.open("?public_only&writable", hdfs.Config{}) // as the superuser, whom HDFS refuses nothing
	v := version(t, o, "open/private")
	f.chmod("open/private", 0o640)
	f.chmod("closed", 0o754)
	f.chmod("unlisted", 0o711)

	for key, kind := range map[string]error{
		"open/file": nil, "unlisted/file": nil, "open/missing": lake.ErrNotFound, "open/file/x": lake.ErrNotFound,
		"open/private": lake.ErrDenied, "closed/file": lake.ErrDenied, "closed/missing": lake.ErrDenied,
	} {
		wantKind(t, key, check(t, o, key, data), kind)
	}
	wantKind(t, "read by version", o.Read(t.Context(), "open/private", v, 0, [][]byte{{0}}), lake.ErrDenied)
	page, err := o.List(t.Context(), origin.Query{Limit: 10})
	if got := origintest.Keys(page.Entries); err != nil || !slices.Equal(got, []string{"open/file"}) {
		t.Errorf("listing: %q, %v", got, err)
	}
	_, err = o.ReadDir(t.Context(), "unlisted")
	wantKind(t, "listing a folder that others can't", err, lake.ErrDenied)
	wantKind(t, "making a file public", o.SetPermission(t.Context(), "open/private", 0o644), lake.ErrDenied)
	_, err = o.Rename(t.Context(), "closed/file", "open/moved")
	wantKind(t, "moving a file into the open", err, lake.ErrDenied)

	must(t, f.Client.Chmod(path.Dir(f.Root), 0o750))
	wantKind(t, "under a closed folder above the mount", check(t, o, "open/file", data), lake.ErrDenied)
}

// The namenode sends a folder 1,000 names at a time.
func TestLargeFolder(t *testing.T) {
	t.Parallel()
	f := newFolder(t, shared)
	var want []string
	for i := range 1100 {
		want = append(want, fmt.Sprintf("%c%04d", []rune("aé")[i%2], i))
		must(t, f.Client.Mkdir(f.Root+"/"+want[i], 0o755))
	}
	slices.Sort(want)
	entries, err := f.open("", hdfs.Config{}).ReadDir(t.Context(), "")
	if err != nil || !slices.Equal(origintest.Keys(entries), want) {
		t.Errorf("%d entries, %v; want %d in order", len(entries), err, len(want))
	}
}

func TestEncryptionZone(t *testing.T) {
	t.Parallel()
	f := newFolder(t, shared)
	data := origintest.Bytes(1, blockBytes+5000)
	must(t, shared.Tool("org.apache.hadoop.hdfs.tools.CryptoAdmin", "-createZone", "-keyName", "key", "-path", f.Root))
	must(t, f.open("?writable", hdfs.Config{}).Create(t.Context(), "file", bytes.NewReader(data), origin.CreateOptions{}))

	stored, err := f.Client.ReadFile("/.reserved/raw" + f.Root + "/file")
	must(t, err)
	block, err := aes.NewCipher([]byte(fileKey))
	must(t, err)
	cipher.NewCTR(block, []byte(fileIV)).XORKeyStream(stored, stored)
	if !bytes.Equal(stored, data) {
		t.Error("HDFS doesn't hold the file in AES-CTR under its key")
	}

	for options, uncacheable := range map[string]bool{"": true, "?cache_encrypted": false} {
		o := f.open(options, hdfs.Config{})
		must(t, check(t, o, "file", data))
		info, err := o.Stat(t.Context(), "file")
		must(t, err)
		tail := make([]byte, 5003)
		must(t, o.Read(t.Context(), "file", info.Version, blockBytes-3, [][]byte{tail}))
		page, err := o.List(t.Context(), origin.Query{Prefix: "file", Limit: 1})
		must(t, err)
		if info.Uncacheable != uncacheable || page.Entries[0].Uncacheable != uncacheable || !slices.Equal(tail, data[blockBytes-3:]) {
			t.Errorf("with options %q: stat %+v, listing %+v, or the tail is wrong", options, info, page)
		}
	}

	must(t, f.open("?writable", hdfs.Config{}).Append(t.Context(), "file", bytes.NewReader(data[:77])))
	if plain, err := f.Client.ReadFile(f.Root + "/file"); err != nil || !bytes.Equal(plain, slices.Concat(data, data[:77])) {
		t.Errorf("after an append, another client reads the wrong bytes; %v", err)
	}

	// The library gives no way to interrupt its requests to the key server.
	o := f.open("", hdfs.Config{})
	v := version(t, o, "file")
	keys.stalling.Store(true)
	defer keys.stalling.Store(false)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- o.Read(ctx, "file", v, 0, [][]byte{{0}}) }()
	eventually(t, "the key server to stall", func() bool { return keys.stalled.Load() > 0 })
	cancel()
	wantKind(t, "read", <-result, context.Canceled)
}

// wantOnly waits until the folder holds just these names, hidden ones included.
func (f folder) wantOnly(names ...string) {
	f.t.Helper()
	eventually(f.t, fmt.Sprintf("the folder to hold only %q", names), func() bool {
		files, err := f.Client.ReadDir(f.Root)
		must(f.t, err)
		return slices.EqualFunc(files, names, func(file fs.FileInfo, name string) bool { return file.Name() == name })
	})
}
