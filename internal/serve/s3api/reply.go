package s3api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
)

// replyTimeout is long because an origin may copy gigabytes before it answers.
const replyTimeout = 15 * time.Minute

// A reply is the origin's answer to a write that worked, in the mount's terms.
type reply struct {
	status   int
	fields   http1.Fields
	document *element // nil if there is no body
}

func (r *reply) answer(x *http1.Exchange) {
	if r.document == nil {
		x.Answer(r.status, r.fields, nil)
	} else {
		answerXML(x, r.status, r.fields, r.document)
	}
}

// exchange sends the write and waits for the reply. The body is produced on this goroutine, so
// that nothing reads the client's connection once the handler has returned.
func (w *write) exchange() (*reply, error) {
	ctx, cancel := context.WithCancel(w.x.Context())
	defer cancel()
	patience := time.AfterFunc(replyTimeout, cancel)
	defer patience.Stop()
	if w.produce == nil {
		return w.call(ctx)
	}

	source, sink := io.Pipe()
	w.out.Body = source
	var got *reply
	var callErr error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer source.Close()
		got, callErr = w.call(ctx)
	}()

	err := w.produce(&watchedWriter{sink, patience, w.server.cfg.StallTimeout})
	sink.CloseWithError(err)
	<-done
	if err != nil {
		return nil, err
	}
	return got, callErr
}

// A watchedWriter lets its timer fire when one write takes longer than limit.
type watchedWriter struct {
	dst   io.Writer
	timer *time.Timer
	limit time.Duration
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.timer.Reset(w.limit)
	defer w.timer.Reset(replyTimeout)
	return w.dst.Write(p)
}

func (w *write) call(ctx context.Context) (*reply, error) {
	resp, err := w.origin.Forward(w.out.WithContext(ctx))
	var body []byte
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(resp.Body, maxDocumentBytes))
		resp.Body.Close()
	}
	switch {
	case err == nil:
		return w.translate(resp, bytes.TrimSpace(body))
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%w: it stopped answering, and may or may not have done the write", lake.ErrOrigin)
	default:
		return nil, failf(http.StatusServiceUnavailable, "ServiceUnavailable", "the origin may or may not have done the write: %v", err)
	}
}

// translate puts the origin's answer in the mount's terms. Of an error only the code and message
// are kept: the rest can quote the node's own signed request, session token and all.
func (w *write) translate(resp *http.Response, body []byte) (*reply, error) {
	r := &reply{status: resp.StatusCode, fields: returnedFields(resp.Header)}
	var document element
	isXML := xml.Unmarshal(body, &document) == nil
	switch {
	case r.status/100 == 3:
		return nil, fmt.Errorf("%w: it answered with a redirect; check the mount's region and endpoint", lake.ErrOrigin)
	// A long call sends 200 early, and an error in the body if it then fails.
	case r.status/100 != 2 || document.XMLName.Local == "Error":
		return nil, &failure{
			status:  r.status,
			code:    cmp.Or(document.child("Code"), internalError),
			message: cmp.Or(document.child("Message"), "the origin answered "+resp.Status),
			fields:  r.fields,
		}
	case len(body) == 0:
		return r, nil
	case !isXML:
		return nil, fmt.Errorf("%w: its answer is not whole XML, and it may or may not have done the write", lake.ErrOrigin)
	}

	document.edit(func(e *element) {
		switch e.XMLName.Local {
		case "Bucket":
			e.Text = w.mount.Name
		case "Key":
			e.Text = strings.TrimPrefix(e.Text, keyPrefix(w.mount))
		case "Location":
			e.Text = escapeKey("/" + w.mount.Name + "/" + w.key())
		}
	})
	r.document = &document
	return r, nil
}
