package daemon

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/health"
)

// openAuditLog returns the logger that --audit-log asks for, or nil.
func (p *Process) openAuditLog() (*slog.Logger, error) {
	switch p.flags.AuditLog {
	case "":
		return nil, nil
	case "-":
		return slog.New(slog.NewJSONHandler(os.Stdout, nil)), nil
	}
	out := &auditFile{name: p.flags.AuditLog, log: p.log, complaints: rate.Sometimes{Interval: time.Minute}}
	if err := out.open(); err != nil {
		return nil, err
	}
	p.report(out.findings)
	p.tasks = append(p.tasks, out.follow)
	p.closers = append(p.closers, func() error { return out.file.Close() })
	return slog.New(slog.NewJSONHandler(out, nil)), nil
}

// An auditFile appends to whichever file has its name, so that the log can be rotated. It reports
// its own failures, since slog drops them.
type auditFile struct {
	name       string
	log        *slog.Logger
	complaints rate.Sometimes
	failure    atomic.Pointer[string] // of the last write

	mu   sync.Mutex // held to write to file, and by open to replace it
	file *os.File
}

func (a *auditFile) Write(line []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	n, err := a.file.Write(line)
	if err != nil {
		a.failure.Store(new(err.Error()))
	} else {
		a.failure.Store(nil)
	}
	a.complain("the audit log is losing lines", err)
	return n, err
}

func (a *auditFile) findings() []*api.Finding {
	failure := a.failure.Load()
	if failure == nil {
		return nil
	}
	return []*api.Finding{{
		Check: "files", Severity: health.Problem, Kind: "audit_log", Text: "is losing lines of its audit log: " + *failure,
		Remedy: "Free some space there, or give --audit-log another file.",
	}}
}

func (a *auditFile) complain(message string, err error) {
	if err != nil {
		a.complaints.Do(func() { a.log.Error(message, "error", err) })
	}
}

func (a *auditFile) open() error {
	file, err := os.OpenFile(a.name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.file != nil {
		a.file.Close()
	}
	a.file = file
	return nil
}

// follow opens the name again whenever the file has been renamed or deleted.
func (a *auditFile) follow(ctx context.Context) error {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		// A failed stat gives nil, which is the same as no file.
		named, _ := os.Stat(a.name)
		held, _ := a.file.Stat()
		if !os.SameFile(named, held) {
			a.complain("the audit log goes on in its old file", a.open())
		}
	}
}
