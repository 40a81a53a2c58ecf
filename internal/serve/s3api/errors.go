package s3api

import (
	"cmp"
	"crypto/rand"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/s3"
)

const internalError = "InternalError"

// A failure is an error in S3's terms.
type failure struct {
	status        int
	code, message string
	fields        http1.Fields
	details       []element // further parts of the error's document
	requestID     string    // the origin's, if the failure is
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
	{auth.ErrVersion2, http.StatusBadRequest, "InvalidRequest"},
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
	{lake.ErrNoBucket, http.StatusNotFound, "NoSuchBucket"},
	{lake.ErrNotFound, http.StatusNotFound, "NoSuchKey"},
	{lake.ErrFolder, http.StatusNotFound, "NoSuchKey"},
	{lake.ErrInvalid, http.StatusBadRequest, "InvalidArgument"},
	{lake.ErrUnsupported, http.StatusNotImplemented, "NotImplemented"},
}

func classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if refusal, ok := errors.AsType[*s3.Error](err); ok {
		f := originFailure(refusal, err.Error())
		if errors.Is(err, lake.ErrOrigin) { // the node has spent its retries
			if f.status = http.StatusServiceUnavailable; !strings.HasPrefix(f.code, "SlowDown") {
				f.code = "ServiceUnavailable"
			}
		}
		return f
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			return &failure{status: kind.status, code: kind.code, message: err.Error()}
		}
	}
	return &failure{status: http.StatusInternalServerError, code: internalError, message: err.Error()}
}

// usualCodes stand in where the origin gave none.
var usualCodes = map[int]string{
	http.StatusBadRequest:                   "BadRequest",
	http.StatusUnauthorized:                 "AccessDenied",
	http.StatusForbidden:                    "AccessDenied",
	http.StatusNotFound:                     "NoSuchKey",
	http.StatusMethodNotAllowed:             "MethodNotAllowed",
	http.StatusPreconditionFailed:           "PreconditionFailed",
	http.StatusRequestedRangeNotSatisfiable: "InvalidRange",
}

// originFailure gives the client the origin's own cause.
func originFailure(refusal *s3.Error, message string) *failure {
	f := &failure{status: refusal.Status, code: cmp.Or(refusal.Code, usualCodes[refusal.Status], internalError), message: message, requestID: refusal.RequestID}
	if f.status/100 == 3 {
		f.message += "; check the mount's endpoint and region"
		if f.status != http.StatusMovedPermanently { // clients expect a Location with any other
			f.status, f.code = http.StatusBadRequest, cmp.Or(refusal.Code, "Redirect")
		}
	}
	return f
}

type errorDocument struct {
	XMLName    xml.Name `xml:"Error"`
	Code       string
	Message    string
	BucketName string    `xml:",omitempty"`
	Key        string    `xml:",omitempty"`
	Details    []element `xml:",any"`
	RequestID  string    `xml:"RequestId"`
}

// id returns the ID by which the client, the node's log and perhaps the origin know the failure.
func (f *failure) id() string {
	if f.requestID == "" {
		f.requestID = rand.Text()[:16]
	}
	return f.requestID
}

func (f *failure) answer(x *http1.Exchange, bucket, key string) {
	// The answer to a HEAD has no body to hold the code.
	fields := f.fields.Add("X-Amz-Error-Code", f.code).Add("x-amz-request-id", f.id())
	answerXML(x, f.status, fields, errorDocument{Code: f.code, Message: f.message, BucketName: bucket, Key: key, Details: f.details, RequestID: f.id()})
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
