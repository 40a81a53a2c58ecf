package trino

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

const queryTimeout = 5 * time.Minute

// A Result is a finished statement.
type Result struct {
	ID string
	// Rows hold what encoding/json makes of the values, with numbers as [json.Number].
	Rows    [][]any
	Elapsed time.Duration
}

// A page is one answer of the statement protocol.
type page struct {
	ID, NextURI string
	Data        [][]any
	Error       *struct {
		ErrorName   string
		FailureInfo *failure
	}
}

type failure struct {
	Type, Message string
	Cause         *failure
}

func (f *failure) String() string {
	if f == nil {
		return ""
	}
	return fmt.Sprintf("\n\t%s: %s%s", f.Type, f.Message, f.Cause)
}

// Query is [Server.Try] that fails the test on an error.
func (s *Server) Query(t testing.TB, sql string, session ...string) Result {
	t.Helper()
	result, err := s.Try(t.Context(), sql, session...)
	if err != nil {
		t.Fatalf("%.300s\n%v", sql, err)
	}
	return result
}

// Try runs a statement to its end, with session properties written "name=value".
func (s *Server) Try(ctx context.Context, sql string, session ...string) (result Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	began := time.Now()
	p, err := s.fetch(ctx, http.MethodPost, s.URL+"/v1/statement", sql, session)
	for ; err == nil; p, err = s.fetch(ctx, http.MethodGet, p.NextURI, "", nil) {
		result.ID, result.Rows, result.Elapsed = p.ID, append(result.Rows, p.Data...), time.Since(began)
		if p.Error != nil {
			return result, fmt.Errorf("%s:%s", p.Error.ErrorName, p.Error.FailureInfo)
		}
		if p.NextURI == "" {
			break
		}
	}
	return result, err
}

// Info decodes the coordinator's report on a query.
func (s *Server) Info(t testing.TB, id string, report any) {
	t.Helper()
	check(t, s.call(t.Context(), http.MethodGet, s.URL+"/v1/query/"+id, "", nil, report))
}

// Workers returns how many servers Presto's coordinator takes to be working, itself included. A query
// can't ask, since it may be sent to a dead one.
func (s *Server) Workers(t testing.TB) int {
	t.Helper()
	var stats struct{ ActiveWorkers int }
	check(t, s.call(t.Context(), http.MethodGet, s.URL+"/v1/cluster", "", nil, &stats))
	return stats.ActiveWorkers
}

func (s *Server) fetch(ctx context.Context, method, url, body string, session []string) (p page, err error) {
	err = s.call(ctx, method, url, body, session, &p)
	return p, err
}

func (s *Server) call(ctx context.Context, method, url, body string, session []string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set(s.product.headerPrefix+"User", "test")
	for _, property := range session {
		request.Header.Add(s.product.headerPrefix+"Session", property)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body) // the status is the error either way
		return fmt.Errorf("%s: %.500s", response.Status, text)
	}
	decoder := json.NewDecoder(response.Body)
	decoder.UseNumber()
	return decoder.Decode(answer)
}
