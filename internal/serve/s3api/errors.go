package s3api

import (
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
)

const internalError = "InternalError"

// A failure is an error in S3's terms.
type failure struct {
	status        int
	code, message string
	fields        http1.Fields
}

func failf(status int, code, format string, args ...any) *failure {
	return &failure{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

func (f *failure) Error() string { return f.message }

// kinds gives errors their status and code. The first match wins.
var kinds = []struct {
	err    error
	status int
	code   string
}{
	{auth.ErrUnknownKey, http.StatusForbidden, "InvalidAccessKeyId"},
	{auth.ErrSignature, http.StatusForbidden, "SignatureDoesNotMatch"},
	{auth.ErrSkewed, http.StatusForbidden, "RequestTimeTooSkewed"},
	{auth.ErrMalformed, http.StatusBadRequest, "AuthorizationHeaderMalformed"},
	{auth.ErrPayloadHash, http.StatusBadRequest, "XAmzContentSHA256Mismatch"},
	{auth.ErrChecksum, http.StatusBadRequest, "BadDigest"},
	{auth.ErrIncomplete, http.StatusBadRequest, "IncompleteBody"},
	{lake.ErrUnauthenticated, http.StatusForbidden, "AccessDenied"},
	{lake.ErrOrigin, http.StatusServiceUnavailable, "ServiceUnavailable"},
	{lake.ErrChanged, http.StatusServiceUnavailable, "ServiceUnavailable"},
	{lake.ErrDenied, http.StatusForbidden, "AccessDenied"},
	{lake.ErrReadOnly, http.StatusForbidden, "AccessDenied"},
	{lake.ErrUnknownMount, http.StatusNotFound, "NoSuchBucket"},
	{lake.ErrNotFound, http.StatusNotFound, "NoSuchKey"},
	{lake.ErrFolder, http.StatusNotFound, "NoSuchKey"},
	{lake.ErrInvalid, http.StatusBadRequest, "InvalidArgument"},
	{lake.ErrUnsupported, http.StatusNotImplemented, "NotImplemented"},
}

func classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			return &failure{status: kind.status, code: kind.code, message: err.Error()}
		}
	}
	return &failure{status: http.StatusInternalServerError, code: internalError, message: err.Error()}
}

type errorDocument struct {
	XMLName    xml.Name `xml:"Error"`
	Code       string
	Message    string
	BucketName string `xml:",omitempty"`
	Key        string `xml:",omitempty"`
}

func (f *failure) answer(x *http1.Exchange, bucket, key string) {
	// The answer to a HEAD has no body to hold the code.
	fields := f.fields.Add("X-Amz-Error-Code", f.code)
	answerXML(x, f.status, fields, errorDocument{Code: f.code, Message: f.message, BucketName: bucket, Key: key})
}

// refuse answers a request that failed as HTTP.
func refuse(x *http1.Exchange, status int, reason string) {
	code := "BadRequest"
	switch status {
	case http.StatusServiceUnavailable:
		code = "SlowDown"
	case http.StatusRequestHeaderFieldsTooLarge:
		code = "RequestHeaderSectionTooLarge"
	case http.StatusRequestTimeout:
		code = "RequestTimeout"
	}
	(&failure{status: status, code: code, message: reason}).answer(x, "", "")
}
