package remote

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// progressBytes is the least that a body must bring in each period of patience.
const progressBytes = 16 << 10

var errStalled = errors.New("the store is silent, or sends too slowly")

// Watched is a client that follows no redirect, and gives up on an answer that is late or trickles.
type Watched struct {
	Transport http.RoundTripper
	Patience  time.Duration
}

// Do sends one request.
func (c Watched) Do(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	timer := time.AfterFunc(c.Patience, func() { cancel(errStalled) })
	resp, err := c.Transport.RoundTrip(req.WithContext(ctx))
	timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, err
	}
	resp.Body = &watchedBody{body: resp.Body, patience: c.Patience, timer: timer, cancel: cancel}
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
