package s3

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

// maxErrorBytes bounds what is read of an error's body.
const maxErrorBytes = 64 << 10

// An Error is the store's own answer to a request that failed, for a server that has to pass it on.
// It wraps the error of package lake that it amounts to.
type Error struct {
	Status int
	// Code is empty if the store gave none, as Amazon doesn't in the answer to a HEAD.
	Code, Message, RequestID string

	region string // where the bucket is, if the store turned the request away for that
}

var regionName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,63}$`)

// ReadError describes a failed answer, whose body it leaves to be read again.
func ReadError(resp *http.Response) *Error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes)) // the status stands without it
	resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(body))
	var document struct{ Code, Message, Region string }
	_ = xml.Unmarshal(body, &document) // a proxy's error may be any text

	h := resp.Header.Get
	e := &Error{
		Status:    resp.StatusCode,
		Code:      cmp.Or(document.Code, h("X-Amz-Error-Code"), h("X-Minio-Error-Code")),
		Message:   cmp.Or(document.Message, h("X-Amz-Error-Message"), strings.Trim(h("X-Minio-Error-Desc"), `"`), "the store answered "+resp.Status),
		RequestID: h("X-Amz-Request-Id"),
	}
	if region := cmp.Or(h("X-Amz-Bucket-Region"), document.Region); e.Status <= http.StatusBadRequest && regionName.MatchString(region) {
		e.region = region
	}
	switch {
	case e.Code != "":
	case e.Status == http.StatusMovedPermanently:
		e.Code = "PermanentRedirect"
	case e.Status == http.StatusTooManyRequests, e.Status == http.StatusServiceUnavailable && len(body) == 0:
		e.Code = "SlowDown"
	case e.Status == http.StatusBadRequest && len(body) == 0:
		e.Message += ", as it does to an expired token, a disabled KMS key or an object under a customer's key (SSE-C)"
	}
	return e
}

func (e *Error) Error() string {
	text := e.Unwrap().Error() + ": " + strings.TrimPrefix(e.Code+": ", ": ") + e.Message
	if e.region != "" && e.Status < http.StatusBadRequest {
		text += fmt.Sprintf(" (the bucket is in %q: check the mount's endpoint)", e.region)
	}
	return text
}

// Unwrap gives [lake.ErrOrigin] only if trying later may work.
func (e *Error) Unwrap() error {
	switch {
	case e.Status == http.StatusNotFound && e.Code == "NoSuchBucket":
		return lake.ErrNoBucket
	case e.Status == http.StatusNotFound:
		return lake.ErrNotFound
	case e.Code == "InvalidObjectState": // archived
		return lake.ErrUnsupported
	case e.Status == http.StatusForbidden:
		return lake.ErrDenied
	case e.transient():
		return lake.ErrOrigin
	case e.Status == http.StatusUnauthorized, e.blamesCredentials(), strings.HasPrefix(e.Code, "KMS."):
		return lake.ErrDenied
	case e.blamesKey():
		return lake.ErrInvalid
	default:
		return lake.ErrUnsupported
	}
}

func (e *Error) transient() bool {
	switch e.Code {
	case "RequestTimeout", "SlowDown", "ThrottlingException", "KMS.ThrottlingException", "RequestTimeTooSkewed": // the SDK then corrects its clock
		return true
	}
	return e.Status >= http.StatusInternalServerError && e.Status != http.StatusNotImplemented ||
		e.Status == http.StatusTooManyRequests || e.Status == http.StatusRequestTimeout
}

func (e *Error) blamesCredentials() bool {
	switch e.Code {
	case "ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired", "InvalidAccessKeyId", "SignatureDoesNotMatch":
		return true
	}
	return false
}

// blamesKey reports whether the store refused a key or prefix as one that it could never hold.
func (e *Error) blamesKey() bool {
	return e.Code == "KeyTooLongError" || e.Code == "XMinioInvalidObjectName" || e.Code == "XMinioInvalidResourceName"
}

// refusalIn returns the store's answer behind err, or the zero Error if there was none.
func refusalIn(err error) *Error {
	refusal, _ := errors.AsType[*Error](err)
	return cmp.Or(refusal, &Error{})
}

// failure names a failed call and gives it its kind. Any cause but the store's answer is kept only as
// text: a missing credentials file would otherwise pass for lake.ErrNotFound.
func (o *Origin) failure(ctx context.Context, op, key string, err error) error {
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case refusalIn(err).Status == 0:
		err = fmt.Errorf("%w: %s", lake.ErrOrigin, err.Error())
	}
	return fmt.Errorf("%s %q: %w", op, o.uri(key), err)
}
