package pagestore

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

func wantRefusal(t *testing.T, cfg Config, words string) {
	t.Helper()
	s, err := Open(cfg)
	if err == nil {
		s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("Open gave %v, want an error with %q", err, words)
	}
}

func TestRefusedFolderIsUntouched(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		words string
	}{
		"someone's files":  {map[string]string{"thesis.tex": "x"}, "name an empty or new folder"},
		"someone's pages":  {map[string]string{"pages/index.html": "x"}, "not a lakecache folder"},
		"someone's FORMAT": {map[string]string{"FORMAT": "A4", "pages/1": "x"}, "not a lakecache folder"},
		"a newer format":   {map[string]string{"FORMAT": "lakecache format 3\nmore\n", "pages/1": "x"}, "run a newer lakecache"},
	} {
		t.Run(name, func(t *testing.T) {
			good, dir := t.TempDir(), t.TempDir()
			writeFiles(t, dir, c.files)
			before := len(walk(t, dir))
			wantRefusal(t, Config{Dirs: []string{good, dir}, CapacityBytes: large, PageBytes: small}, c.words)
			for name, want := range c.files {
				if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want || len(walk(t, dir)) != before {
					t.Errorf("the folder has changed; %s holds %q", name, got)
				}
			}
			open(t, Config{Dirs: []string{good}}) // its lock has been released
		})
	}
}

func TestLockedFolder(t *testing.T) {
	f := open(t, Config{})
	wantRefusal(t, f.cfg, "locked by another cache node")
}

func TestBadConfig(t *testing.T) {
	dirs := []string{t.TempDir()}
	wantRefusal(t, Config{CapacityBytes: large, PageBytes: small}, "cache folders")
	wantRefusal(t, Config{Dirs: dirs, CapacityBytes: large, PageBytes: 5000}, "power of two")
	wantRefusal(t, Config{Dirs: dirs, PageBytes: small}, "capacity")
	wantRefusal(t, Config{Dirs: dirs, CapacityBytes: large, PageBytes: small, FooterBytes: 2 * large}, "footers")
	wantRefusal(t, Config{Dirs: []string{filepath.Join(os.DevNull, "cache")}, CapacityBytes: large, PageBytes: small}, "not a directory")
}

func TestFreshFileSystemIsAccepted(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0o700))
	open(t, Config{Dirs: []string{dir}}).fill("a", "", 1)
}

func TestNodeIDAndMetadataOutliveAChangeOfFolders(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	f := open(t, Config{Dirs: []string{first}})
	want, err := f.NodeID()
	must(t, err)
	meta := f.MetaPath()
	must(t, os.WriteFile(meta, make([]byte, 100_000), 0o600))
	must(t, f.metaDisk.measure()) // as Run does every second
	for _, dirs := range [][]string{{second, first}, {second}} {
		f = f.restart(func(c *Config) { c.Dirs = dirs })
		if got, err := f.NodeID(); err != nil || got != want || want == "" {
			t.Errorf("NodeID gave %q, %v; want %q", got, err, want)
		}
		if len(dirs) == 2 && (f.MetaPath() != meta || f.Usage().UsedBytes < 100_000) {
			t.Errorf("the metadata moved to %s, or isn't counted in %+v", f.MetaPath(), f.Usage())
		}
	}
}

func TestAnotherPageSizeStartsEmpty(t *testing.T) {
	f := open(t, Config{})
	f.fill("a", "", 3)
	var log bytes.Buffer
	f = f.restart(func(c *Config) { c.PageBytes, c.Log = 2*small, slog.New(slog.NewTextHandler(&log, nil)) })
	if !strings.Contains(log.String(), "another page size") || f.run().Usage().Pages != 0 {
		t.Fatalf("%d pages, and the log says %s", f.Usage().Pages, &log)
	}
	eventually(t, "the old pages are deleted", func() bool {
		left, _ := filepath.Glob(filepath.Join(f.cfg.Dirs[0], discardPrefix+"*"))
		_, err := os.Stat(filepath.Join(f.cfg.Dirs[0], pagesName))
		return len(left) == 0 && os.IsNotExist(err)
	})
}

func TestDamagedFormatFile(t *testing.T) {
	for pageBytes, wantHit := range map[int64]bool{small: true, 2 * small: false} {
		f := open(t, Config{})
		_, err := f.NodeID()
		must(t, err)
		f.fill("a", "", 1)
		f = f.restart(func(c *Config) {
			c.PageBytes = pageBytes
			must(t, os.Truncate(filepath.Join(c.Dirs[0], formatName), 5))
		})
		if f.read(pageKey("a", 0)) != wantHit {
			t.Errorf("with pages of %d bytes, the hit should be %v", pageBytes, wantHit)
		}
	}
}

func TestNothingOutsideTheFolderIsDeleted(t *testing.T) {
	outside, key := t.TempDir(), pageKey("a", 0)
	writeFiles(t, outside, map[string]string{"0": string(make([]byte, 1000)), "keep": "x"})
	f := open(t, Config{})
	f.fill("a", "", 1)
	f = f.restart(func(*Config) {
		must(t, os.RemoveAll(filepath.Dir(f.file(key))))
		must(t, os.Symlink(outside, filepath.Dir(f.file(key))))
	}).run()
	if f.read(key) || len(walk(t, outside)) != 3 {
		t.Errorf("the symlink was followed: %v", walk(t, outside))
	}
}

// firstFormatFile returns a page's file as format 1 has it.
func firstFormatFile(key Key, data []byte, pageBytes uint32) string {
	table, le, id := crc32.MakeTable(crc32.Castagnoli), binary.LittleEndian, key.binary()
	var trailer []byte
	for chunk := range slices.Chunk(data, 64<<10) {
		trailer = le.AppendUint32(trailer, crc32.Checksum(chunk, table))
	}
	trailer = le.AppendUint32(le.AppendUint32(append(trailer, id[:]...), uint32(len(data))), pageBytes)
	trailer = append(trailer, "LCP"...)
	return string(data) + string(le.AppendUint32(trailer, crc32.Checksum(trailer, table)))
}

func TestFolderOfFormat1OpensWhole(t *testing.T) {
	dir, key, short := t.TempDir(), pageKey("a", 0), pageKey("a", 1)
	writeFiles(t, dir, map[string]string{
		formatName:          "lakecache format 1\npage size 1048576\n",
		key.folder() + "/0": firstFormatFile(key, content(key, large), large),
		key.folder() + "/1": firstFormatFile(short, content(short, 70_000), large),
	})
	f := open(t, Config{Dirs: []string{dir}, PageBytes: large})
	must(t, f.putChunks(key, "", 0, 1))
	must(t, f.putChunks(pageKey("a", 2), "", 0, 1))
	f = f.restart(nil)
	if !f.readChunks(key, 5, 6) || !f.read(key) || !f.read(short) || f.held("a") != 3 {
		t.Errorf("usage is %+v", f.Usage())
	}
	if text, _ := os.ReadFile(filepath.Join(dir, formatName)); string(text) != "lakecache format 2\npage size 1048576\n" {
		t.Errorf("FORMAT holds %q", text)
	}
	if flipBit(t, f.file(short), 69_999); f.read(short) {
		t.Error("damage went unnoticed")
	}
}
