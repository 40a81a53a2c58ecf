package node_test

import (
	"fmt"
	"testing"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

func TestAPinnedTableOutlastsHotterReadsAndARestart(t *testing.T) {
	const capacity, pageBytes, fileBytes = 4 << 20, 64 << 10, 256 << 10
	w := newWorld(t)
	m := w.start("a", rules("rules: [{scope: lake/db/pinned, pin: true}]"), func(c *node.Config) { c.CapacityBytes, c.PageBytes = capacity, pageBytes })
	files := map[lake.Path][]byte{}
	for i := range 4 {
		for _, table := range []string{"pinned", "plain"} {
			p := lake.Path(fmt.Sprint("lake/db/", table, "/f", i))
			files[p] = w.write(p.Key(), fileBytes)
			m.expect(t, at(p), files[p], lake.MissCold)
		}
	}
	const hotFiles = 2 * capacity / fileBytes
	for i := range hotFiles {
		w.write(fmt.Sprint("db/hot/f", i), fileBytes)
	}
	// It goes round the hot files until so many bytes have been written. Warming them is never declined.
	churn := func(bytes int64) {
		for i, before := 0, m.Status().WrittenBytes; m.Status().WrittenBytes-before < bytes; i++ {
			for _, purpose := range []lake.Purpose{lake.Upkeep, lake.ForClient} {
				r := lake.Request{Path: lake.Path(fmt.Sprint("lake/db/hot/f", i%hotFiles)), Purpose: purpose}
				if _, _, err := m.try(t.Context(), r, 0, -1); err != nil || i > 1000*hotFiles {
					t.Fatalf("in round %d: %v", i/hotFiles, err)
				}
			}
		}
	}
	churn(10 * capacity)
	m = w.restart(m)
	churn(capacity)
	if plain, pinned := m.used("lake/db/plain"), m.used("lake/db/pinned"); plain >= pinned || m.Pins().UsedBytes != pinned || m.Pins().Overflowed {
		t.Fatalf("the plain table has %d bytes and the pinned one %d, and the pins are %+v", plain, pinned, m.Pins())
	}
	for p, data := range files {
		if p.Within("lake/db/pinned") {
			m.expect(t, at(p), data, lake.FromCache)
		}
	}
	m.SetPolicy(parsePolicy("pin_share: 10%\nrules: [{scope: lake/db/pinned, pin: true}]"))
	if pins := m.Pins(); !pins.Overflowed || pins.UsedBytes == 0 || pins.UsedBytes > capacity/10 {
		t.Errorf("past their share, the pins are %+v", pins)
	}
}

func TestATableIsRecognisedFromWhatIsReadAnyway(t *testing.T) {
	w := newWorld(t)
	m := w.start("a")
	orders, items := w.write("w/mart/orders/data/f", page), w.write("w/mart/items/f", page)
	metadata := w.write("w/mart/orders/metadata/v1.metadata.json", 10)
	w.write("w/mart/items/_delta_log/0.json", 10)
	m.expect(t, at("lake/w/mart/orders/data/f"), orders, lake.MissCold)
	m.expect(t, at("lake/w/mart/orders/metadata/v1.metadata.json"), metadata, lake.MissCold)
	must(m.ReadDir(t.Context(), at("lake/w/mart/items")))
	m.expect(t, at("lake/w/mart/items/f"), items, lake.MissCold)
	equal(t, "origin calls for three files", w.stats.Load()+w.reads.Load(), 6)

	m = w.restart(m, rules("rules: [{scope: lake/w, quota: 1MiB}, {scope: lake/mart/*, pin: true}]"))
	eventually(t, "the file that was read first has moved to its table", func() bool {
		tables := m.used("lake/w:mart/orders") + m.used("lake/w:mart/items")
		return m.used("lake/w:mart/items") > 0 && tables == m.used("lake/w") && tables == m.Pins().UsedBytes
	})
	m.expect(t, at("lake/w/mart/orders/data/f"), orders, lake.FromCache)
	equal(t, "files purged by the table's name", m.PurgeURI("", "lake/mart/items"), 1)
	equal(t, "files purged by position", m.PurgeURI("", "lake/w/mart"), 2)
}

func TestAForbiddenTableIsNotCachedBeforeItIsRecognised(t *testing.T) {
	w := newWorld(t)
	m := w.start("a")
	held, opened, staff := w.write("w/hr/pay/data/held", page), w.write("w/hr/pay/data/opened", page), w.write("w/hr/staff/data/f", page)
	m.expect(t, at("lake/w/hr/pay/data/held"), held, lake.MissCold)
	must(m.Stat(t.Context(), at("lake/w/hr/pay/data/opened")))
	m.SetPolicy(parsePolicy("rules: [{scope: '*/*/pay', admit: false}, {scope: lake/hr/staf, ttl: 1d}]"))
	m.expect(t, at("lake/w/hr/pay/data/opened"), opened, lake.MissFiltered)
	m.expect(t, at("lake/w/hr/pay/data/held"), held, lake.MissFiltered)
	equal(t, "page files", m.Status().Pages, 0)
	m.expect(t, at("lake/w/hr/staff/data/f"), staff, lake.MissCold)
	if rules := m.UnmatchedRules(); len(rules) != 1 || rules[0].Scope != "lake/hr/staf" {
		t.Errorf("the unmatched rules are %v", rules)
	}
}

func TestAPurgeByPositionFindsARecognisedTable(t *testing.T) {
	const suffixed = "s/pay-8f3a1c0de5b74a2f9c6d0e1f2a3b4c5d"
	w := newWorld(t)
	m := w.start("a", rules("rules: [{scope: lake/"+suffixed+", ttl: 1d}]"))
	metadata := w.write("orders/metadata/v1.metadata.json", 10)
	m.expect(t, at("lake/orders/metadata/v1.metadata.json"), metadata, lake.MissCold)
	for _, c := range []struct {
		key               string
		scope, positional lake.Scope
	}{
		{"orders/data/day=1/f", "lake/orders/_", "lake/orders/data/day=1"},
		{"orders/data/f", "lake/orders/_", "lake/orders/data"},
		{"env=prod/hr.db/pay/f", "lake/hr/pay", "lake/_/_/env=prod"},
		{suffixed + "/f", "lake/" + suffixed, "lake/s/pay"},
	} {
		data, before := w.write(c.key, page), m.used(string(c.scope))
		m.expect(t, at(lake.Path("lake/"+c.key)), data, lake.MissCold)
		if m.used(string(c.scope)) == before {
			t.Errorf("%s isn't held as %s", c.key, c.scope)
		}
		equal(t, "files purged as "+string(c.positional), m.PurgeURI("", c.positional), 1)
	}
	named := at("lake/orders/data/named")
	named.Scope = "team/s/t"
	m.expect(t, named, w.write(named.Path.Key(), page), lake.MissCold)
	equal(t, "files purged by position, whose reader named their scope", m.PurgeURI("", "lake/orders/data"), 0)
}
