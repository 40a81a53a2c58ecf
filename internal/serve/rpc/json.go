package rpc

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

const maxBodyBytes = 32 << 20

// mirror serves a unary gRPC method as JSON.
func mirror(impl any, handler grpc.MethodHandler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		decode := func(request any) error { return readRequest(w, r, request.(proto.Message)) }
		response, err := handler(impl, r.Context(), decode, nil)
		var body []byte
		if err == nil {
			body, err = protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(response.(proto.Message))
		}
		if err != nil {
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, body)
	})
}

// readRequest takes a POST's fields from its body, and a GET's from its query and path.
func readRequest(w http.ResponseWriter, r *http.Request, request proto.Message) (err error) {
	var body []byte
	switch {
	case r.ContentLength > maxBodyBytes:
		err = &http.MaxBytesError{Limit: maxBodyBytes}
	case r.Method == http.MethodPost:
		body, err = io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	default:
		body, err = parameters(r, request.ProtoReflect().Descriptor().Fields())
	}
	if errors.As(err, new(*http.MaxBytesError)) {
		return fmt.Errorf("%w: the limit is 32 MiB", err)
	}
	if err == nil && len(body) > 0 {
		err = protojson.Unmarshal(body, request)
	}
	if err != nil {
		return fmt.Errorf("%w: %.300s", lake.ErrInvalid, err.Error())
	}
	return nil
}

// parameters returns a request's query and path values as a JSON object.
func parameters(r *http.Request, fields protoreflect.FieldDescriptors) ([]byte, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	object := map[string]any{}
	for name, values := range query {
		object[name] = values[0]
	}
	for i := range fields.Len() {
		field := fields.Get(i)
		switch name := field.JSONName(); {
		case r.PathValue(name) != "":
			object[name] = r.PathValue(name)
		case !query.Has(name):
		case field.IsList():
			object[name] = query[name]
		case field.Kind() == protoreflect.BoolKind:
			object[name] = json.RawMessage(query.Get(name))
		}
	}
	return json.Marshal(object)
}

func writeJSON(w http.ResponseWriter, code int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_, _ = w.Write(append(body, '\n')) // a caller who has left can't be told
}

// writeError answers with a google.rpc.Status in JSON.
func writeError(w http.ResponseWriter, err error) {
	s := status.Convert(wire.Status(err))
	code := httpStatus(s.Code())
	if errors.As(err, new(*http.MaxBytesError)) {
		s, code = status.New(codes.ResourceExhausted, err.Error()), http.StatusRequestEntityTooLarge
	}
	if code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	body, err := protojson.Marshal(s.Proto())
	if err != nil {
		http.Error(w, s.Message(), code)
		return
	}
	writeJSON(w, code, body)
}

func httpStatus(code codes.Code) int {
	switch code {
	case codes.InvalidArgument, codes.OutOfRange, codes.FailedPrecondition:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound:
		return http.StatusNotFound
	case codes.Aborted, codes.AlreadyExists:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Unimplemented:
		return http.StatusUnprocessableEntity // a file or call that lakecache can't handle
	case codes.Unavailable, codes.Canceled:
		return http.StatusServiceUnavailable
	case codes.DeadlineExceeded:
		return http.StatusGatewayTimeout
	}
	return http.StatusInternalServerError
}
