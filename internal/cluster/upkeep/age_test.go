package upkeep_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/meta"
	"github.com/lakecache/lakecache/test/cluster"
)

// records stops a node and opens its metadata.
func (m *member) records() (db *meta.DB, records []meta.Record) {
	path := filepath.Join(m.site.dir, m.Self().ID, "meta.db")
	m.stop()
	db = meta.Open(path, nil, func(r meta.Record) { records = append(records, r) })
	return db, records
}

func TestACopyDoesNotRestartTheTTL(t *testing.T) {
	const age = 24 * time.Hour
	for name, send := range map[string]func(*member){
		"replica":   func(a *member) { a.pass() },
		"hand-over": func(a *member) { a.drainFully("", func() {}); a.drain("", api.DrainAction_DRAIN_ACTION_CANCEL) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "--replica-hits=1")
			a := s.node("a")
			a.warm()
			db, records := a.records()
			for _, r := range records {
				r.AdmittedAt = r.AdmittedAt.Add(-age)
				db.Put(r)
			}
			s.check(db.Close())

			a = s.node("a")
			b := s.node("b")
			send(a)
			cluster.Eventually(t, "b has a copy", func() bool { return b.status().GetPages() >= 3 })
			db, records = b.records()
			s.check(db.Close())
			if len(records) == 0 {
				t.Error("b has no record")
			}
			for _, r := range records {
				if got := time.Since(r.AdmittedAt); (got - age).Abs() > time.Hour {
					t.Fatalf("the copy of %s is %v old, want %v", r.URI, got, age)
				}
			}
		})
	}
}
