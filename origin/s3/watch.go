package s3

import (
	"net/http"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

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
	resp, err := remote.Watched{Transport: c.transport, Patience: c.patience}.Do(req)
	if err != nil {
		return nil, err
	}
	if c.header = resp.Header; resp.StatusCode >= http.StatusMultipleChoices {
		c.refusal = ReadError(resp)
	}
	return resp, nil
}
