package s3

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// progressBytes is the least that a body must bring in each period of patience.
const progressBytes = 16 << 10

var errStalled = errors.New("the store is silent, or sends too slowly")

// A watchedCall is the SDK's HTTP client for one attempt. It keeps what the SDK would lose of the answer.
type watchedCall struct {
	transport http.RoundTripper
	patience  time.Duration
	kind      lake.Call

	sent    bool
	header  http.Header
	refusal *Error // nil unless the store answered with an error
}

func (c *watchedCall) Do(req *http.Request) (*http.Response, error) {
	c.sent = true
	origin.Count(req.Context(), c.kind)
	resp, err := watchedClient{c.transport, c.patience}.Do(req)
	if err != nil {
		return nil, err
	}
	if c.header = resp.Header; resp.StatusCode >= http.StatusMultipleChoices {
		c.refusal = ReadError(resp)
	}
	return resp, nil
}

// A watchedClient follows no redirect, and gives up on an answer that is late or trickles.
type watchedClient struct {
	transport http.RoundTripper
	patience  time.Duration
}

func (c watchedClient) Do(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	timer := time.AfterFunc(c.patience, func() { cancel(errStalled) })
	resp, err := c.transport.RoundTrip(req.WithContext(ctx))
	timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, err
	}
	resp.Body = &watchedBody{body: resp.Body, patience: c.patience, timer: timer, cancel: cancel}
	return resp, nil
}

// A watchedBody counts only the time spent waiting in Read, so a slow reader is not the store's fault.
type watchedBody struct {
	body     io.ReadCloser
	patience time.Duration
	timer    *time.Timer
	cancel   context.CancelCauseFunc

	// Since the body last made progress.
	waited   time.Duration
	gotBytes int
}

func (b *watchedBody) Read(p []byte) (int, error) {
	began := time.Now()
	b.timer.Reset(b.patience - b.waited)
	n, err := b.body.Read(p)
	b.timer.Stop()
	b.waited += time.Since(began)
	if b.gotBytes += n; b.gotBytes >= progressBytes {
		b.waited, b.gotBytes = 0, 0
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}
