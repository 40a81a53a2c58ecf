//go:build real

package console_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/test/cluster"
)

func choicesAreInTheURL(_ *site, p page) {
	p.choose("#period", "3600")
	p.enter("#tables-filter", "orders")
	p.enter("#path", orders)
	p.click(`#queries [data-key="warm-orders"] a`)
	link := eval[string](p, "location.href")

	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
	p.shows("#query", "warm-orders", "cache 2.0 MiB")
	p.shows("#location", orders)
	p.shows("#advice", "Predicted hit rate")
	p.counts("#tables tbody tr", 1)
	p.until(`period.value === "3600" && document.querySelector("#tables-filter").value === "orders"`)

	p.click(`#queries [data-key="clicks"] a`)
	p.enter("#tables-filter", "logs")
	p.shows("#query", "filtered 2.0 MiB")
	p.shows("#tables", "lake/logs/clicks")
	p.until("history.back(), true") // over the whole word
	p.shows("#tables", "lake/sales/orders")
	p.until("history.back(), true")
	p.shows("#query", "warm-orders")
	p.until(fmt.Sprintf("location.href === %q", link))
}

func findsFiles(_ *site, p page) {
	for path, want := range map[string]string{
		orders:                   "100% is cached",
		"lake/sales/orders/none": "The origin has no such file",
		"lake/sales":             "That is a folder",
		"pond/f":                 "No mount has that path",
		"lake/../f":              "That is not the path of a file",
	} {
		p.enter("#path", path)
		p.shows("#location", want)
	}
}

func copiesTheAdvice(_ *site, p page) {
	p.until(`addEventListener("copy", () => window.copied = getSelection().toString()), true`)
	p.do(chromedp.Click(chromedp.CSS("#copy")))
	p.until(`window.copied?.trim() === policy.textContent.trim() && window.copied.includes("default:")`)
	p.until("getSelection().empty(), true")
}

func showsSavings(s *site, p page) {
	p.click(`nav a[href*="savings"]`)
	p.shows("#savings", "Bytes saved 2.0 MiB of 8.0 MiB served", "lake/sales/orders", "4.0 MiB 50% 2.0 MiB", "By key", "sales",
		"lake/web/<script>", "0.5 × 15 GiB", "4 × 120 GiB", "Tables that earn the least", "As of")
	p.counts("#overview-page", 0)
	p.enter(`[name="priceGib"]`, "5120")
	p.shows("#savings", "Money saved 10.00")
	p.do(chromedp.Reload())
	p.shows("#savings", "Money saved 10.00")
	p.saveAll("savings")
	p.fitsAPhone("savings-390")

	dir := p.t.TempDir()
	_, err := chromedp.Call(p.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir})
	check(p.t, err)
	p.click("#download")
	cluster.Eventually(p.t, "the CSV is saved", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, "lakecache-report.csv"))
		return strings.Contains(string(text), "\ntable,lake/sales/orders,")
	})
	p.enter(`[name="since"]`, "36d")
	p.shows("#savings", "the history covers 35 days")
	p.do(chromedp.Navigate("http://" + s.Router().HTTP))
}

func tablesAgreeWithCachectl(s *site, p page) {
	for _, path := range []string{rootFile, orders, clicks, markup} {
		s.read(p.t, secret, "root", path)
	}
	p.refresh()
	p.shows("#tables", "lake and all in it", "of its quota", "100% 0% 192 KiB 60 GiB")
	cluster.Eventually(p.t, "the page and cachectl have the same rows", func() bool {
		var listed struct {
			Tables []struct {
				Scope       string
				ServedBytes int64 `json:",string"`
			}
		}
		out, _ := s.Command("cachectl", "--router", s.Router().GRPC, "--secret-file", s.secretFile, "--json", "tables").Output()
		check(p.t, json.Unmarshal(out, &listed))
		want := map[string]string{}
		for _, row := range listed.Tables {
			want[row.Scope] = lake.Size(row.ServedBytes).String()
		}
		return maps.Equal(want, eval[map[string]string](p,
			`Object.fromEntries([...document.querySelectorAll("#tables tbody tr")].map(tr => [tr.dataset.key, tr.cells[1].innerText]))`))
	})
}

func refreshesInPlace(s *site, p page) {
	p.enter("#query-id", "clicks")
	p.shows("#query", "Reads: 1.", "As of")
	p.fitsAPhone("query-390")
	p.until(`window.row = document.querySelector('#queries [data-key="cold-orders"] a'), row.focus(), getSelection().selectAllChildren(row), true`)

	s.read(p.t, secret, "clicks", clicks)
	for i := range 70 - 5 {
		s.read(p.t, secret, fmt.Sprint("query-", i), rootFile)
	}
	p.shows("#query", "Reads: 2.")
	p.refresh()
	p.shows("#queries .more", "Show all 70 queries")
	p.until(`document.activeElement === row && row.textContent === "cold-orders" && getSelection().toString() === "cold-orders"`)
	p.click("#queries .more")
	p.counts("#queries tbody tr", 70)
}

func badTokens(s *site, p page) {
	// A token that an earlier page stored.
	p.until(`sessionStorage.setItem("lakecache-token", "a\u0001b"), true`)
	p.do(chromedp.Navigate("http://" + s.Router().HTTP + "?" + url.Values{"query": {"warm-orders"}}.Encode()))
	p.shows("#sign-in", "needs a token")
	p.until(`token.value = "a\u0001b", token.form.requestSubmit(), true`)
	p.shows("#sign-in", "control character")
}
