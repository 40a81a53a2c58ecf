package pagestore

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
)

func (f *fixture) learntFiles() []string {
	names, err := filepath.Glob(filepath.Join(f.metaDisk.dir, learntPrefix+"*"))
	must(f.t, err)
	return names
}

func (f *fixture) forgetLearnt() {
	for _, name := range f.learntFiles() {
		must(f.t, os.Remove(name))
	}
}

// notes is a Learner.
type notes struct{ text string }

func (n *notes) Save() []byte           { return []byte(n.text) }
func (n *notes) Load(data []byte) error { n.text = string(data); return nil }

// hits reads a page, and returns its count of hits.
func (f *fixture) hits(key Key) int {
	p, ok := f.Get(key, 0, small)
	if !ok {
		f.t.Fatalf("page %d is gone", key.Index)
	}
	defer p.Release()
	return p.Hits()
}

func TestWhatWasLearntOutlastsARestart(t *testing.T) {
	f, key, after := open(t, Config{Learner: &notes{"seen"}}), pageKey("a", 0), new(notes)
	f.fill("a", "", 3)
	f.hits(key)
	f.hits(key)
	f = f.restart(func(c *Config) { c.Learner = after }).run()
	if hits, u := f.hits(key), f.Usage(); hits != 3 || u.DayWrittenBytes != 3*small || after.text != "seen" {
		t.Errorf("%d hits, %d bytes written today, and the learner has %q", hits, u.DayWrittenBytes, after.text)
	}

	var log bytes.Buffer
	f = f.restart(func(c *Config) {
		c.Log = slog.New(slog.NewTextHandler(&log, nil))
		for _, name := range f.learntFiles() {
			must(t, os.Truncate(name, 9))
		}
	})
	warnings := strings.Count(log.String(), "learnt again")
	if hits := f.run().hits(key); hits != 1 || f.held("a") != 3 || warnings != 3 {
		t.Errorf("with damaged files: %d hits, %d pages and %d warnings", hits, f.held("a"), warnings)
	}
}

func TestARunningStoreSavesWhatItHasLearnt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, Config{WriteBudgetBytes: 1 << 30}).run()
		f.fill("a", "", 3)
		wait(2 * saveWearEvery)
		soon := len(f.learntFiles())
		if wait(saveEvery); soon != 1 || len(f.learntFiles()) != 3 {
			t.Errorf("it saved %d files at first, and then %v", soon, f.learntFiles())
		}
	})
}

func TestNothingIsSavedInAFolderThatHasLostItsMark(t *testing.T) {
	f := open(t, Config{})
	format := filepath.Join(f.cfg.Dirs[0], formatName)
	must(t, os.Rename(format, format+tempSuffix))
	if f.saveLearnt(); len(f.learntFiles()) > 0 {
		t.Errorf("it saved %v", f.learntFiles())
	}
	must(t, os.Rename(format+tempSuffix, format))
}
