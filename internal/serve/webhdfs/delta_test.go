package webhdfs_test

import (
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/internal/serve/webhdfs"
)

func TestALogFolderThatItsJobCannotCommitToIsNamed(t *testing.T) {
	var log lockedBuffer
	f := start(t, func(cfg *webhdfs.Config) { cfg.Log = slog.New(slog.NewTextHandler(&log, nil)) })
	for _, c := range []struct {
		folder, user string
		mode         fs.FileMode
		warned       bool
	}{
		{"a/_delta_log", "job", 0o755, true},
		{"b/_delta_log", "job", 0o775, false},
		{"c/_delta_log", strconv.Itoa(os.Getuid()), 0o755, false},
		{"d/data", "job", 0o755, false},
	} {
		name := filepath.Join(f.dir, "rw", c.folder) // the fixture's origin makes no folders
		f.check(os.MkdirAll(name, 0o755))
		f.check(os.Chmod(name, c.mode))
		expect(t, c.folder, f.do("PUT", "/rw/"+c.folder+"?op=MKDIRS&user.name="+c.user, "").field("boolean"), "true")
		if text := log.take(); strings.Contains(text, "Delta commits directly") != c.warned {
			t.Errorf("%+v: the log has %q", c, text)
		}
	}
}
