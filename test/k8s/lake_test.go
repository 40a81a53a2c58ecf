//go:build k8s && linux

package k8s

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/lakecache/lakecache/client"
)

const (
	filesPerTable = 24
	fileBytes     = 2<<20 + 1234
)

// A table is files of the lake, by path.
type table map[string][]byte

// newTable writes a table into the folder that every machine mounts.
func newTable(t *testing.T, name string) table {
	var seed [32]byte
	copy(seed[:], name)
	random, files := rand.NewChaCha8(seed), table{}
	for i := range filesPerTable {
		path, data := fmt.Sprintf("lake/db/%s/part-%d", name, i), make([]byte, fileBytes)
		_, _ = random.Read(data) // it never fails
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, data, 0o644))
		files[path] = data
	}
	return files
}

// read compares n bytes of a file, as the cluster gives them, with the lake's.
func (files table) read(c *client.Client, query *client.Query, path string, off, n int) error {
	f, err := c.Open(context.Background(), path, client.Options{Query: query})
	if err != nil {
		return err
	}
	defer f.Close()
	got := make([]byte, n)
	if _, err := f.ReadAt(got, int64(off)); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if !bytes.Equal(got, files[path][off:off+n]) {
		return fmt.Errorf("%s: wrong bytes in [%d, %d)", path, off, off+n)
	}
	return nil
}

// scan reads the table once, and returns the hit rate.
func (files table) scan(t *testing.T, c *client.Client) float64 {
	t.Helper()
	query := new(client.Query)
	for path := range files {
		check(t, files.read(c, query, path, 0, fileBytes))
	}
	return query.Tally().HitRate()
}

// readDuring has the Go client read the table at random while do runs.
func (files table) readDuring(t *testing.T, c *client.Client, do func()) {
	query := new(client.Query)
	files.repeatDuring(t, "Go client", 10*time.Millisecond, func(path string) error {
		return files.read(c, query, path, rand.N(fileBytes/2), 1+rand.N(fileBytes/8))
	}, do)
	t.Logf("Go client: %d failovers, %.1f%% hits", query.Failovers(), 100*query.Tally().HitRate())
}

// repeatDuring reads file after file while do runs, with pauses since the kubelets need the processor
// too. Any read that fails, fails the test.
func (files table) repeatDuring(t *testing.T, who string, pause time.Duration, read func(path string) error, do func()) {
	var (
		reads   int
		slowest time.Duration
		reader  sync.WaitGroup
	)
	ctx, stop := context.WithCancel(t.Context())
	reader.Go(func() {
		for ctx.Err() == nil {
			for path := range files {
				start := time.Now()
				if err := read(path); err != nil {
					t.Errorf("%s: a read failed at %s: %v", who, start.Format(time.TimeOnly), err)
				}
				reads, slowest = reads+1, max(slowest, time.Since(start))
				time.Sleep(pause)
			}
		}
	})
	defer func() {
		stop()
		reader.Wait()
		t.Logf("%s: %d reads, the slowest in %v", who, reads, slowest.Round(time.Millisecond))
	}()
	do()
}
