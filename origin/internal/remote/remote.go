// Package remote holds what the origins that speak HTTP share: a transport that gives up on a silent
// server, retries, and the kinds of error that statuses stand for. No error of it holds a URL, whose
// query may be a secret.
package remote

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

const (
	maxAttempts  = 5
	firstBackoff = 200 * time.Millisecond // doubles with each attempt
	stall        = 10 * time.Second       // the longest wait for an answer, and for its next bytes
	listStall    = time.Minute            // a store may take long to gather a listing
	retryFor     = 90 * time.Second       // after which a call is not tried again
	idleConns    = 256                    // for each server
)

// A Refusal is a server's answer to a request that failed.
type Refusal struct {
	Status  int
	Message string
	// Kind is the error of package lake that it amounts to. Nil goes by the status.
	Kind error
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%v: the server answered %d: %.300s", r.Unwrap(), r.Status, r.Message)
}

// Unwrap gives [lake.ErrOrigin] only if trying later may work.
func (r *Refusal) Unwrap() error {
	switch s := r.Status; {
	case r.Kind != nil:
		return r.Kind
	case s == http.StatusNotFound:
		return lake.ErrNotFound
	case s == http.StatusUnauthorized, s == http.StatusForbidden:
		return lake.ErrDenied
	case s == http.StatusPreconditionFailed:
		return lake.ErrChanged
	case s == http.StatusRequestedRangeNotSatisfiable:
		return lake.ErrRange
	case s == http.StatusRequestTimeout, s == http.StatusTooManyRequests, s >= http.StatusInternalServerError && s != http.StatusNotImplemented:
		return lake.ErrOrigin
	}
	return lake.ErrUnsupported
}

// Unreachable gives [lake.ErrOrigin] to a failure that isn't the server's answer. It keeps the cause only
// as text: a missing credentials file would otherwise pass for lake.ErrNotFound.
func Unreachable(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return fmt.Errorf("%w: %s", lake.ErrOrigin, err.Error())
}

type listingKey struct{}

// Try makes a request that is safe to repeat, again while it gives [lake.ErrOrigin]. It counts each attempt.
func Try[T any](ctx context.Context, kind lake.Call, request func(context.Context) (T, error)) (T, error) {
	began := time.Now()
	if kind == lake.CallList {
		ctx = context.WithValue(ctx, listingKey{}, true)
	}
	for attempt := 1; ; attempt++ {
		origin.Count(ctx, kind)
		answer, err := request(ctx)
		if errors.Is(err, lake.ErrOrigin) && time.Since(began) < retryFor && BackOff(ctx, attempt) {
			continue
		}
		if err != nil && ctx.Err() != nil {
			err = ctx.Err()
		}
		return answer, err
	}
}

// BackOff waits to follow a failed attempt, of which the first is 1, and reports whether to try again.
func BackOff(ctx context.Context, attempt int) bool {
	return attempt < maxAttempts && Pause(ctx, firstBackoff<<(attempt-1))
}

// Pause waits for between half of longest and all of it, and reports false if the context ends first.
func Pause(ctx context.Context, longest time.Duration) bool {
	select {
	case <-time.After(longest/2 + rand.N(longest/2)):
		return true
	case <-ctx.Done():
		return false
	}
}

// A Client sends the requests of [Try]. It follows no redirect, and gives bodies as they were sent.
type Client struct{ *http.Transport }

// NewClient returns a client with the environment's proxy and the system's authorities.
func NewClient() Client {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 4*idleConns, idleConns
	t.DisableCompression = true // or an object stored with Content-Encoding: gzip would be unpacked
	t.Protocols = new(http.Protocols)
	t.Protocols.SetHTTP1(true) // HTTP/2 would put all reads on one connection
	t.TLSClientConfig = nil    // the clone's offers HTTP/2
	return Client{t}
}

// Do sends one request.
func (c Client) Do(req *http.Request) (*http.Response, error) {
	watched := Watched{Transport: c.Transport, Patience: stall}
	if req.Context().Value(listingKey{}) != nil {
		watched.Patience = listStall
	}
	return watched.Do(req)
}

// ParseEndpoint checks a mount's endpoint, and drops the slash at its end.
func ParseEndpoint(endpoint string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(endpoint), "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return nil, errors.New("the endpoint must be a URL without credentials, such as https://store.example.com:9000")
	}
	return u, nil
}
