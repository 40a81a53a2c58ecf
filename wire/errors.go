package wire

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/lake"
)

// domain marks the ErrorInfo details that are ours.
const domain = "lakecache"

// missingKey in an ErrorInfo's metadata says what was not found, if that is more than a file. It is no
// reason of its own, since earlier releases would take that for an unknown failure.
const missingKey, missingBucket = "missing", "bucket"

// kinds is searched in order. The kinds that are also the operating system's come after the rest,
// since "file changed" or "origin unavailable" may wrap one of them as its cause.
var kinds = [...]struct {
	err    error
	reason string
	code   codes.Code
	// implied says that the code means this kind even with no reason attached.
	implied bool
}{
	{lake.ErrChanged, "FILE_CHANGED", codes.FailedPrecondition, false},
	{lake.ErrNotCached, "NOT_CACHED", codes.FailedPrecondition, false},
	{lake.ErrFolder, "IS_FOLDER", codes.FailedPrecondition, false},
	{lake.ErrReadOnly, "READ_ONLY", codes.PermissionDenied, false},
	{lake.ErrUnknownMount, "UNKNOWN_MOUNT", codes.NotFound, false},
	{lake.ErrOrigin, "ORIGIN_UNAVAILABLE", codes.Unavailable, false},
	{lake.ErrUnauthenticated, "UNAUTHENTICATED", codes.Unauthenticated, true},
	{lake.ErrRange, "BAD_RANGE", codes.OutOfRange, true},
	{lake.ErrInvalid, "INVALID", codes.InvalidArgument, true},
	{lake.ErrUnsupported, "UNSUPPORTED", codes.Unimplemented, false},
	{lake.ErrDenied, "DENIED", codes.PermissionDenied, true},
	{lake.ErrNotFound, "NOT_FOUND", codes.NotFound, true},
	{lake.ErrExists, "EXISTS", codes.AlreadyExists, true},
	{context.DeadlineExceeded, "DEADLINE_EXCEEDED", codes.DeadlineExceeded, true},
	{context.Canceled, "CANCELED", codes.Canceled, true},
}

// Status turns an error into the gRPC status that a handler returns: the code for its kind, and a
// google.rpc.ErrorInfo that names the kind. Nil and statuses pass through; an error of no known
// kind is Internal.
func Status(err error) error {
	if _, ok := err.(interface{ GRPCStatus() *status.Status }); ok || err == nil {
		return err
	}
	// gRPC drops the details of a status whose message is not UTF-8.
	message := strings.ToValidUTF8(err.Error(), "\uFFFD")
	for _, kind := range kinds {
		if !errors.Is(err, kind.err) {
			continue
		}
		plain, info := status.New(kind.code, message), &errdetails.ErrorInfo{Domain: domain, Reason: kind.reason}
		if errors.Is(err, lake.ErrNoBucket) && errors.Is(kind.err, lake.ErrNotFound) {
			info.Metadata = map[string]string{missingKey: missingBucket}
		}
		if detailed, err := plain.WithDetails(info); err == nil {
			return detailed.Err()
		}
		return plain.Err()
	}
	if wrapped, ok := status.FromError(err); ok {
		return wrapped.Err()
	}
	return status.Error(codes.Internal, message)
}

// Error undoes [Status]: the result has the server's message with no prefix, and matches its kind
// under [errors.Is]. [status.Code] still works on it. Anything but a status passes through.
func Error(err error) error {
	st, ok := status.FromError(err)
	if !ok || err == nil {
		return err
	}
	var reason string
	for _, detail := range st.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == domain {
			if info.GetMetadata()[missingKey] == missingBucket {
				return &remoteError{st, lake.ErrNoBucket}
			}
			reason = info.GetReason()
		}
	}
	for _, kind := range kinds {
		if kind.reason == reason || reason == "" && kind.implied && kind.code == st.Code() {
			return &remoteError{st, kind.err}
		}
	}
	return &remoteError{status: st}
}

type remoteError struct {
	status *status.Status
	kind   error // nil if unknown
}

func (e *remoteError) Error() string              { return e.status.Message() }
func (e *remoteError) Unwrap() error              { return e.kind }
func (e *remoteError) GRPCStatus() *status.Status { return e.status }
