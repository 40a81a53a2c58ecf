package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

// judgedFor is how long a store that has refused a stranger's conditional read is taken to go on doing so.
const judgedFor = time.Hour

// CheckNotModified returns nil if a 304 that the store has just given for an object shows that the caller
// may read it. Some stores judge a condition before the caller's rights, as MinIO did until May 2024, and
// so give anyone a 304. The test is to send them the same condition with no credentials.
func (o *Origin) CheckNotModified(ctx context.Context, key string, info *lake.Info) error {
	if at := o.judgedAt.Load(); at != nil && time.Since(*at) < judgedFor {
		return nil
	}
	status, err := o.askAsStranger(ctx, key, http.Header{"If-None-Match": {`"` + info.Tag + `"`}})
	switch {
	case err != nil:
		return err
	case status == http.StatusNotModified:
		if status, err = o.askAsStranger(ctx, key, http.Header{}); err != nil || status == http.StatusOK {
			return err // anyone may read this object, which tells nothing of the others
		}
		return errors.New("the store answers 304 to callers who may not read; upgrade it")
	case status != http.StatusBadRequest && status != http.StatusUnauthorized && status != http.StatusForbidden && status != http.StatusNotFound:
		return fmt.Errorf("the store answers %d to a read with no credentials", status)
	}
	// Any store would have refused if the object had changed meanwhile.
	now, err := o.StatFile(ctx, key)
	if err != nil {
		return err
	}
	if now.Version != info.Version || !now.ModTime.Equal(info.ModTime) {
		return lake.ErrChanged
	}
	o.judgedAt.Store(new(time.Now()))
	return nil
}

// askAsStranger returns the status of a GET with no credentials, and leaves its body unread.
func (o *Origin) askAsStranger(ctx context.Context, key string, header http.Header) (status int, err error) {
	client := o.client(ctx)
	object, err := o.objectURL(ctx, new(client.Options()), o.regionFor(client), o.prefix+key)
	if err != nil {
		return 0, err
	}
	req := &http.Request{Method: http.MethodGet, URL: object, Header: header}
	resp, err := remote.Watched{Transport: o.transport, Patience: o.pace.stall}.Do(req.WithContext(ctx))
	if err != nil {
		return 0, o.failure(ctx, "read", key, err)
	}
	resp.Body.Close()
	return resp.StatusCode, nil
}
