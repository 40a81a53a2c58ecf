package meta

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.uber.org/goleak"

	"github.com/lakecache/lakecache/lake"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func record(i int) Record {
	return Record{
		URI: fmt.Sprintf("hdfs://nn/warehouse/sales.db/orders/\xff%d.parquet", i),
		Info: lake.Info{
			Version: lake.Version{Tag: fmt.Sprint("tag-", i), Length: int64(i) << 20},
			ModTime: time.Unix(-int64(i), 7), CoarseTime: true, Mode: 0o640, Owner: "hive", Group: "etl",
			Target: "elsewhere", SettlesAt: time.Unix(0, 0), Uncacheable: true,
		},
		Scope:      "lake/sales/orders",
		AdmittedAt: time.Unix(1<<40, 999_999_999),
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// load opens the file, and returns it with its records and its log.
func load(path string) (*DB, map[string]Record, *bytes.Buffer) {
	var log bytes.Buffer
	records := map[string]Record{}
	db := Open(path, slog.New(slog.NewTextHandler(&log, nil)), func(r Record) { records[r.URI] = r })
	return db, records, &log
}

func saved(t testing.TB, path string) map[string]Record {
	t.Helper()
	db, records, _ := load(path)
	must(t, db.Close())
	return records
}

func create(t testing.TB, n int) (path string, want map[string]Record) {
	t.Helper()
	path, want = filepath.Join(t.TempDir(), "meta.db"), map[string]Record{}
	db, _, _ := load(path)
	for i := range n {
		r := record(i)
		db.Put(r)
		want[r.URI] = r
	}
	must(t, db.Close())
	return path, want
}

// afterCrash returns the records that a process killed now would find.
func afterCrash(t *testing.T, path string) map[string]Record {
	t.Helper()
	synctest.Wait()
	b, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path+".copy", b, 0o600))
	return saved(t, path+".copy")
}

func run(t *testing.T, db *DB) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- db.Run(ctx) }()
	t.Cleanup(func() {
		cancel()
		must(t, <-done)
		must(t, db.Close())
	})
}

func TestEveryFieldIsKept(t *testing.T) {
	full := record(1)
	full.note = "text"
	full.Info.Headers = "Content-Type: text/csv\r\n"
	full.CheckedAt = full.AdmittedAt.Add(time.Hour)
	for _, v := range []reflect.Value{reflect.ValueOf(full), reflect.ValueOf(full.Info), reflect.ValueOf(full.Info.Version)} {
		for i := range v.NumField() {
			if v.Field(i).IsZero() {
				t.Errorf("set %s in this test, and see that it is encoded", v.Type().Field(i).Name)
			}
		}
	}
	for _, want := range []Record{full, {URI: "u"}} {
		if got, err := (decoder{}).decode(want.encode()); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}

func TestNotesSurviveACrashOnceFlushed(t *testing.T) {
	path, want := create(t, 2)
	db, _, _ := load(path)
	db.PutNote("a/kept", []byte("\x00\xff"))
	db.PutNote("a/deleted", []byte("x"))
	db.PutNote("a/deleted", nil)
	db.PutNote("other", []byte("y"))
	must(t, db.Flush(t.Context()))
	b, err := os.ReadFile(path)
	must(t, errors.Join(err, os.WriteFile(path+".copy", b, 0o600), db.Close()))

	db, records, _ := load(path + ".copy")
	defer db.Close()
	if !reflect.DeepEqual(records, want) {
		t.Errorf("the records are %v", records)
	}
	if notes := db.TakeNotes("a/"); len(notes) != 1 || string(notes["kept"]) != "\x00\xff" || len(db.TakeNotes("")) != 1 {
		t.Errorf("the notes are %q", notes)
	}
}

func TestTheLastChangeWins(t *testing.T) {
	path, want := create(t, 3)
	db, got, _ := load(path)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("loaded %v", got)
	}
	changed := record(0)
	changed.Info.Tag = "new"
	db.Delete(changed.URI)
	db.Put(changed)
	db.Put(record(1))
	db.Delete(record(1).URI)
	db.Delete("never there")
	must(t, db.Close())
	db.Put(record(9))
	must(t, db.Close())
	if got := saved(t, path); len(got) != 2 || got[changed.URI] != changed || got[record(2).URI] != record(2) {
		t.Fatalf("loaded %v", got)
	}
}

func TestChangesReachTheDiskSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, _ := create(t, 0)
		db, _, _ := load(path)
		run(t, db)
		for i := range 3 {
			db.Put(record(i))
			time.Sleep(gatherFor)
			if got := afterCrash(t, path); len(got) != i+1 {
				t.Fatalf("%d records on disk, want %d", len(got), i+1)
			}
		}
	})
}

func TestUnusableDiskIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "away")
		path := filepath.Join(dir, "meta.db")
		db, _, log := load(path)
		run(t, db)
		db.Put(record(1))
		time.Sleep(5 * retryAfter)
		must(t, os.Mkdir(dir, 0o700))
		time.Sleep(retryAfter)
		if got := afterCrash(t, path); len(got) != 1 {
			t.Fatalf("%d records on disk", len(got))
		}

		must(t, os.Remove(path))
		db.Put(record(2))
		time.Sleep(gatherFor)
		if got := afterCrash(t, path); got[record(2).URI] != record(2) {
			t.Fatalf("a deleted file wasn't made again: %v", got)
		}
		if n := strings.Count(log.String(), "can't write"); n != 1 {
			t.Fatalf("want one complaint about writing, got:\n%s", log)
		}
	})
}

func TestHungDiskBlocksNoOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, _ := create(t, 0)
		db, _, _ := load(path)
		db.turn <- struct{}{} // as a write that never returns
		big := record(0)
		big.Info.Target = strings.Repeat("x", 4<<20)
		for i := range 20 {
			big.URI = fmt.Sprint(i)
			db.Put(big)
		}
		if db.mu.losses != 4 || db.mu.pending.bytes > maxPutBytes+5<<20 {
			t.Errorf("dropped %d changes and holds %d bytes", db.mu.losses, db.mu.pending.bytes)
		}
		db.mu.pending = backlog{}
		if err := db.Close(); err == nil {
			t.Error("Close hid the hang")
		}
		<-db.turn
	})
}

func TestLockedFileIsLeftAlone(t *testing.T) {
	path, want := create(t, 3)
	holder, _, _ := load(path)
	db, got, log := load(path)
	if len(got) != 0 || !strings.Contains(log.String(), "timeout") {
		t.Errorf("loaded %d records, and logged %s", len(got), log)
	}
	must(t, db.Close())
	must(t, holder.Close())
	if got := saved(t, path); !reflect.DeepEqual(got, want) {
		t.Errorf("the file now has %v", got)
	}
}

// survives opens a damaged file, and checks that it gives no wrong record and then works.
func survives(t *testing.T, damaged []byte, want map[string]Record) (kept int, log string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "meta.db")
	must(t, os.WriteFile(path, damaged, 0o600))
	db, got, logged := load(path)
	for uri, r := range got {
		if r != want[uri] {
			t.Fatalf("wrong record %+v", r)
		}
	}
	db.Put(record(-1))
	must(t, db.Close())
	if after := saved(t, path); after[record(-1).URI] != record(-1) {
		t.Fatalf("a new record was lost; the log says %s", logged)
	}
	return len(got), logged.String()
}

// pageOffset finds a page of the given type that is in use.
func pageOffset(t *testing.T, path, kind string) (id, offset int) {
	db, err := bolt.Open(path, 0o600, nil)
	must(t, err)
	defer db.Close()
	must(t, db.View(func(tx *bolt.Tx) error {
		for id = 2; ; id++ {
			if page, err := tx.Page(id); err != nil || page.Type == kind {
				return err
			}
		}
	}))
	return id, id * db.Info().PageSize
}

func TestDamagedFile(t *testing.T) {
	path, want := create(t, 300)
	good, err := os.ReadFile(path)
	must(t, err)
	branchID, branch := pageOffset(t, path, "branch")
	_, freelist := pageOffset(t, path, "freelist")
	for name, damage := range map[string]func(b []byte) []byte{
		"cut in the header": func(b []byte) []byte { return b[:100] },
		"cut in the tree":   func(b []byte) []byte { return b[:branch] },
		"zeroed":            func(b []byte) []byte { clear(b); return b },
		"zeroed tree":       func(b []byte) []byte { clear(b[2*os.Getpagesize():]); return b },
		"zeroed branch":     func(b []byte) []byte { clear(b[branch : branch+512]); return b },
		"text":              func([]byte) []byte { return bytes.Repeat([]byte("not a database\n"), 9000) },
		"endless page":      func(b []byte) []byte { binary.NativeEndian.PutUint32(b[freelist+12:], 1<<31); return b },
		"loop":              func(b []byte) []byte { binary.NativeEndian.PutUint64(b[branch+24:], uint64(branchID)); return b },
	} {
		t.Run(name, func(t *testing.T) {
			if _, log := survives(t, damage(bytes.Clone(good)), want); !strings.Contains(log, "damaged") {
				t.Errorf("the damage went unnoticed: %s", log)
			}
		})
	}
	t.Run("a flipped bit costs one record", func(t *testing.T) {
		b := bytes.Clone(good)
		b[bytes.Index(b, []byte("tag-123"))] ^= 1
		must(t, os.WriteFile(path, b, 0o600))
		for range 2 {
			if got := saved(t, path); len(got) != len(want)-1 {
				t.Fatalf("%d records left of %d", len(got), len(want))
			}
		}
	})
	t.Run("bits flipped in page headers", func(t *testing.T) {
		random, noticed := rand.New(rand.NewPCG(1, 2)), 0
		for range 60 {
			b, pageBytes := bytes.Clone(good), os.Getpagesize()
			b[random.IntN(freelist/pageBytes+1)*pageBytes+random.IntN(48)] ^= 1 << random.IntN(8)
			if _, log := survives(t, b, want); log != "" {
				noticed++
			}
		}
		if noticed == 0 {
			t.Error("no flip did any harm")
		}
	})
}

func TestNoOffsetInASmallFileIsFollowedIntoTheHeap(t *testing.T) {
	path, want := create(t, 2)
	good, err := os.ReadFile(path)
	must(t, err)
	element := bytes.LastIndex(good, bucket) + len(bucket) + bucketBytes + headerBytes
	for _, field := range []int{4, 8, 12} { // the key's offset and length, and the value's length
		b := bytes.Clone(good)
		binary.NativeEndian.PutUint32(b[element+field:], 1<<28)
		if _, log := survives(t, b, want); !strings.Contains(log, "points beyond itself") {
			t.Errorf("with the field at %d damaged, the log says %s", field, log)
		}
	}
}

func FuzzLeafValues(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x10\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00kv"))
	f.Fuzz(func(t *testing.T, page []byte) {
		values, _ := leafValues(slices.Clip(page))
		for _, value := range values {
			if !bytes.Contains(page, value) {
				t.Errorf("%q is not in the page", value)
			}
		}
	})
}

func TestNoCheckOutlivesALostNote(t *testing.T) {
	path, _ := create(t, 0)
	db, _, _ := load(path)
	checked := record(0)
	checked.CheckedAt = time.Unix(1, 0)
	db.Put(checked)
	db.PutNote("changed", []byte("since that check"))
	must(t, db.Close())
	b, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, bytes.ReplaceAll(b, []byte("since"), []byte("sXnce")), 0o600))
	for range 2 {
		if got := saved(t, path)[checked.URI]; got != record(0) {
			t.Errorf("the record is %+v", got)
		}
	}
}

func FuzzDecode(f *testing.F) {
	r := record(1)
	seed := r.encode()
	f.Add(seed[:len(seed)-sumBytes])
	f.Fuzz(func(t *testing.T, message []byte) {
		r, err := decoder{}.decode(binary.LittleEndian.AppendUint32(bytes.Clone(message), crc32.Checksum(message, castagnoli)))
		if err != nil {
			return
		}
		if again, err := (decoder{}).decode(r.encode()); err != nil || !bytes.Equal(again.encode(), r.encode()) {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
	})
}

func BenchmarkOpen100kRecords(b *testing.B) {
	path, _ := create(b, 100_000)
	for b.Loop() {
		n := 0
		must(b, Open(path, nil, func(Record) { n++ }).Close())
		if n != 100_000 {
			b.Fatalf("loaded %d records", n)
		}
	}
}
