package daemon

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/internal/cluster/health"
)

// pollEvery is how often watched files are read. Reading them by name, rather than asking for
// events, also sees a rename and a ConfigMap's symlink swap.
const pollEvery = 300 * time.Millisecond

// A watch is the files of one setting, which are applied together.
type watch struct {
	flag  string
	names []string // an empty name has no content
	apply func(contents [][]byte) error

	refusal atomic.Pointer[error] // nil while the files are in force

	tried, seen reading
}

// A reading is the content of a watch's files, or why they couldn't be read.
type reading struct {
	contents [][]byte
	err      error
}

func (r reading) equal(other reading) bool {
	return (r.err == nil) == (other.err == nil) && slices.EqualFunc(r.contents, other.contents, bytes.Equal)
}

// watch applies files now, and again whenever they change. It does nothing if the first has no name.
func (p *Process) watch(flag string, names []string, apply func([][]byte) error) error {
	if names[0] == "" {
		return nil
	}
	w := &watch{flag: flag, names: names, apply: apply}
	w.seen = w.read()
	if err := w.try(); err != nil {
		return cli.Usagef("--%s: %w", flag, err)
	}
	p.watches = append(p.watches, w)
	p.report(w.findings)
	return p.registry.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "lakecache_file_in_force", Help: "Whether a reloaded file is in force as it now stands.", ConstLabels: prometheus.Labels{"flag": flag},
	}, func() float64 { return float64(1 - len(w.findings())) }))
}

func (w *watch) findings() []*api.Finding {
	refusal := w.refusal.Load()
	if refusal == nil {
		return nil
	}
	cause := (*refusal).Error()
	if !strings.Contains(cause, w.names[0]) {
		cause = w.names[0] + ": " + cause
	}
	return []*api.Finding{{
		Check: "files", Severity: health.Problem, Kind: "file_refused", Subject: cause,
		Text:   fmt.Sprintf("refuses its new --%s, and keeps the previous: %s", w.flag, cause),
		Remedy: "Mend the file. Until then no change in it is in force, and a restart would fail.",
	}}
}

func (w *watch) read() reading {
	contents := make([][]byte, len(w.names))
	for i, name := range w.names {
		if name != "" {
			var err error
			if contents[i], err = cli.ReadFile(name); err != nil {
				return reading{err: err}
			}
		}
	}
	return reading{contents: contents}
}

func (w *watch) try() error {
	w.tried = w.seen
	err := w.seen.err
	if err == nil {
		err = w.apply(w.seen.contents)
	}
	if err != nil {
		w.refusal.Store(&err)
		return err
	}
	w.refusal.Store(nil)
	return nil
}

// poll applies a change once two readings agree, so as not to take a file that is half written.
func (w *watch) poll() (changed bool, err error) {
	before := w.seen
	if w.seen = w.read(); !w.seen.equal(before) || w.seen.equal(w.tried) {
		return false, nil
	}
	return true, w.try()
}

// reload applies the files as they are, also if they are as they were: what they name may have changed.
func (w *watch) reload() (changed bool, err error) {
	w.seen = w.read()
	return true, w.try()
}

// catchHangups makes SIGHUP reload the files, and not end the process.
func (p *Process) catchHangups() {
	p.hangups = make(chan os.Signal, 1)
	signal.Notify(p.hangups, syscall.SIGHUP)
	p.closers = append(p.closers, func() error { signal.Stop(p.hangups); return nil })
}

func (p *Process) watchFiles(ctx context.Context) error {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		look := (*watch).poll
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		case <-p.hangups:
			look = (*watch).reload
			p.log.Info("reloading at SIGHUP", "files", len(p.watches))
		}
		for _, w := range p.watches {
			if changed, err := look(w); err != nil {
				p.log.Error("keeping the previous "+w.flag, "error", err)
			} else if changed {
				p.log.Info("reloaded "+w.flag, "file", w.names[0])
			}
		}
	}
}
