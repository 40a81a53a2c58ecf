package s3api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/s3"
)

const (
	// writeTimeout is long because an origin may copy gigabytes before it answers.
	writeTimeout = 15 * time.Minute
	// maxReplyBytes bounds an origin's answer that is not an object. A page of the longest keys fits.
	maxReplyBytes = 16 << 20
)

// errAnswerLost ends a write that the origin may have done. The client's connection is then broken, as
// its own to the origin would have been: any status would tell it that the write has failed.
var errAnswerLost = errors.New("the origin may or may not have done the write")

// exchange sends a request that may change those paths. The body of the answer is in memory, unless
// it is an object's. The caller must close it.
func (w *relay) exchange(changes []lake.Path) (*http.Response, error) {
	if len(changes) > 0 {
		done, err := w.server.cfg.Changing(changes...)
		if err != nil {
			return nil, err
		}
		defer done() // a write that seemed to fail may have worked
	}
	w.server.cfg.Node.CountPassed(w.counted(w.path), w.op.kind())
	stall, wait := w.server.cfg.StallTimeout, writeTimeout
	if w.op.effect == reads {
		wait = stall
		defer w.watchClient()()
	}
	ctx, cancel := context.WithCancel(w.x.Context())
	patience := time.AfterFunc(wait, cancel)
	defer patience.Stop()

	var resp *http.Response
	var err error
	if w.produce == nil {
		resp, err = w.call(ctx)
	} else {
		resp, err = w.callWithBody(ctx, &watchedWriter{timer: patience, limit: stall})
	}
	if err != nil {
		cancel()
		if errors.Is(err, lake.ErrOrigin) || errors.Is(err, errAnswerLost) {
			w.countFailure(lake.ErrOrigin, err.Error())
		}
		return nil, err
	}
	switch status := resp.StatusCode; {
	case status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		w.countFailure(lake.ErrOrigin, resp.Status)
	case status == http.StatusForbidden && !w.replayed: // or else it is the caller who is refused
		w.countFailure(lake.ErrDenied, resp.Status)
	}
	resp.Body = &watchedBody{ReadCloser: resp.Body, relay: w, timer: patience, limit: stall, cancel: cancel}
	return resp, nil
}

// countFailure counts the request among the node's errors, once, unless its client has left.
func (w *relay) countFailure(kind error, detail string) {
	if !w.failed && w.x.Context().Err() == nil {
		w.failed = true
		w.server.cfg.Node.CountPassedFailure(w.counted(w.path), fmt.Errorf("%s: %w: %.300s", w.op.name, kind, detail))
	}
}

// callWithBody produces the body on this goroutine, so that nothing reads the client's connection
// once the handler has returned.
func (w *relay) callWithBody(ctx context.Context, dst *watchedWriter) (resp *http.Response, err error) {
	source, sink := io.Pipe()
	w.out.Body, dst.dst = source, sink
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer source.Close()
		resp, err = w.call(ctx) //nolint:bodyclose // the caller's to close
	}()
	clientErr := w.produce(dst)
	sink.CloseWithError(clientErr)
	<-done
	switch {
	case clientErr != nil:
		return nil, clientErr
	case dst.failed && errors.Is(err, errAnswerLost):
		return nil, fmt.Errorf("%w: it stopped answering before it had the whole body", lake.ErrOrigin)
	}
	return resp, err
}

func (w *relay) call(ctx context.Context) (*http.Response, error) {
	resp, err := w.send(w.out.WithContext(ctx))
	reached := err == nil || errors.Is(err, s3.ErrNoAnswer)
	if err == nil && !w.isObject(resp) {
		err = holdReply(resp)
	}
	switch {
	case err == nil:
		return resp, nil
	case reached && w.op.effect != reads:
		return nil, fmt.Errorf("%w: %w", errAnswerLost, err)
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%w: it stopped answering", lake.ErrOrigin)
	default:
		return nil, err
	}
}

// isObject reports whether an answer is the object, or its header, rather than a document about it.
func (w *relay) isObject(resp *http.Response) bool {
	return w.op.readsObject() && (resp.StatusCode/100 == 2 || resp.StatusCode == http.StatusNotModified)
}

func holdReply(resp *http.Response) error {
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes+1))
	switch {
	case err != nil:
		return fmt.Errorf("%w: its answer broke off: %s", lake.ErrOrigin, err.Error())
	case len(body) > maxReplyBytes:
		return fmt.Errorf("%w: the origin's answer is over the limit of %v", lake.ErrUnsupported, lake.Size(maxReplyBytes))
	}
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return nil
}

// A watchedWriter lets its timer fire when one write takes longer than limit.
type watchedWriter struct {
	dst    io.Writer
	timer  *time.Timer
	limit  time.Duration
	failed bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.timer.Reset(w.limit)
	defer w.timer.Reset(writeTimeout)
	n, err := w.dst.Write(p)
	w.failed = w.failed || n < len(p)
	return n, err
}

// A watchedBody lets its timer fire when one read takes longer than limit.
type watchedBody struct {
	io.ReadCloser
	relay  *relay
	timer  *time.Timer
	limit  time.Duration
	cancel context.CancelFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.limit)
	defer b.timer.Stop()
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		b.relay.countFailure(lake.ErrOrigin, "its answer broke off: "+err.Error())
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
