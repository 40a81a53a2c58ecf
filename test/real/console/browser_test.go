//go:build real

// Package console_test uses the console in headless Chromium, against the real programs.
package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/lakecache/lakecache/test/cluster"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the pages")

// patience is how long a page may take to show something, on a busy machine.
const patience = 90 * time.Second

// A page is a browser with one tab.
type page struct {
	t   *testing.T
	ctx context.Context
	// failedCalls counts the calls to JSON routes that the browser has reported as failed.
	failedCalls *atomic.Int64
}

// open starts a browser at a URL. The test fails if a script throws, or the browser blocks anything.
func open(t *testing.T, url string) page {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("%v; run test/install.sh browser", err)
	}
	// chromedp adds --no-sandbox for root alone.
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.StartTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() { closeTab(); stop(); listening.Wait() })
	p := page{t, ctx, new(atomic.Int64)}
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if strings.Contains(m.Text, "Failed to load resource") && strings.Contains(m.URL, "/v1/") {
				p.failedCalls.Add(1)
			} else {
				t.Errorf("the browser reports: %v", m)
			}
		}
	})
	p.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	return p
}

// in returns the same tab, for a subtest.
func (p page) in(t *testing.T) page { return page{t, p.ctx, p.failedCalls} }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run[T any](p page, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	_, err := run(p, chromedp.Steps(steps...))
	check(p.t, err)
}

func eval[T any](p page, expression string) T {
	p.t.Helper()
	value, err := run(p, chromedp.Evaluate[T](expression))
	check(p.t, err)
	return value
}

// shows waits until the visible elements that match a selector have all the texts. In those, a
// space stands for any white space.
func (p page) shows(selector string, texts ...string) {
	p.t.Helper()
	read := chromedp.Evaluate[string](fmt.Sprintf(
		`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(" ").replace(/\s+/g, " ")`, selector))
	deadline := time.Now().Add(patience)
	for _, text := range texts {
		// A read fails while the page reloads.
		for got, err := run(p, read); !strings.Contains(got, text); got, err = run(p, read) {
			if time.Now().After(deadline) {
				p.t.Fatalf("%s doesn't show %q (error: %v): %s", selector, text, err, got)
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// counts waits until so many visible elements match a selector.
func (p page) counts(selector string, want int) {
	p.t.Helper()
	cluster.Eventually(p.t, fmt.Sprintf("%d of %s are visible", want, selector), func() bool {
		return eval[int](p, fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).length`, selector)) == want
	})
}

// until waits until an expression is true.
func (p page) until(expression string) {
	p.t.Helper()
	cluster.Eventually(p.t, expression, func() bool {
		holds, _ := run(p, chromedp.Evaluate[bool](expression)) // it fails while the page reloads
		return holds
	})
}

// refresh saves a wait for the page's timers, as coming back to its tab does.
func (p page) refresh() { p.until(`document.dispatchEvent(new Event("visibilitychange"))`) }

// choose picks an option of a select.
func (p page) choose(selector, value string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`Object.assign(document.querySelector(%q), {value: %q}).dispatchEvent(new Event("input"))`, selector, value))
}

// fitsAPhone checks that at 390 px nothing runs off the screen but the tables, which scroll.
func (p page) fitsAPhone(picture string) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(390, 800))
	defer p.do(chromedp.EmulateViewport(1280, 800))
	p.saveAll(picture)
	if wide := eval[string](p, `[...document.querySelectorAll("body, body *:not(.scroll *, nav *)")]
		.filter(e => e.getBoundingClientRect().right > 390).map(e => e.id || e.className || e.tagName).join()`); wide != "" {
		p.t.Errorf("these run off a phone's screen: %s", wide)
	}
}

// enter types over an input's value, and presses Enter.
func (p page) enter(selector, value string) {
	p.t.Helper()
	p.do(chromedp.WaitVisible(chromedp.CSS(selector)))
	eval[bool](p, fmt.Sprintf(`{ const input = document.querySelector(%q); input.value = ""; true }`, selector))
	p.do(chromedp.SendKeys(chromedp.CSS(selector), value+"\r"))
}

// click finds and clicks in one step, so that a redraw can't come between.
func (p page) click(selector string) {
	p.t.Helper()
	eval[bool](p, fmt.Sprintf(`document.querySelector(%q).click(), true`, selector))
}

func (p page) prefer(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	check(p.t, err)
}

// save writes a picture, if they are wanted.
func (p page) save(name string, picture chromedp.Action[[]byte]) {
	p.t.Helper()
	if *screenshots != "" {
		png, err := run(p, picture)
		check(p.t, err)
		check(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
	}
}

func (p page) saveAll(name string) {
	if *screenshots != "" {
		p.until("scrollTo(0, 0), true") // or the header would be in the middle
		p.save(name, chromedp.FullScreenshot(100))
	}
}
