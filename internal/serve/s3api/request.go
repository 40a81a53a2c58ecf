package s3api

import (
	"bytes"
	"net/http"
	"net/url"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
)

// A request is an exchange as S3 sees it. Requests are pooled, so that a hit allocates only its path.
type request struct {
	x      *http1.Exchange
	signed auth.Signed
	op     *operation
	target
	query fasthttp.Args

	lastQueryID string // outlives the request, as the next one probably has the same
}

// A target is what a request's path names: the service if it is empty, else a bucket or an object.
type target struct {
	path lake.Path
	// marker says that the key ends in a slash. It names the empty object that stands for a folder,
	// and never the file at path.
	marker bool
}

func (r *request) reset(x *http1.Exchange) {
	r.x, r.signed, r.op, r.target = x, auth.Signed{}, nil, target{}
}

// parse finds the request's target and operation.
func (r *request) parse() (err error) {
	path, query, _ := bytes.Cut(r.x.Request.RequestURI(), []byte("?"))
	r.query.ParseBytes(query)
	if r.target, err = parseTarget(string(path)); err != nil {
		return err
	}
	r.op, err = route(r)
	return err
}

// parseTarget reads "/bucket/key", percent-encoded. A plus sign stands for itself.
func parseTarget(escaped string) (target, error) {
	if escaped == "/" {
		return target{}, nil
	}
	text, err := url.PathUnescape(escaped)
	if err != nil || !strings.HasPrefix(escaped, "/") {
		return target{}, failf(http.StatusBadRequest, "InvalidURI", "the path must be /MOUNT/KEY, with any %% in a name written as %%25")
	}
	path, err := lake.ParsePath(text)
	if err != nil {
		return target{}, err
	}
	return target{path: path, marker: strings.HasSuffix(text, "/") && path.Key() != ""}, nil
}

// key returns the S3 key, or "" for a bucket.
func (t target) key() string {
	if t.marker {
		return t.path.Key() + "/"
	}
	return t.path.Key()
}

func (t target) level() level {
	switch {
	case t.path == "":
		return onService
	case t.path.Key() == "":
		return onBucket
	default:
		return onObject
	}
}

// header returns the first value of a field, whose name must be in canonical form.
func (r *request) header(name string) []byte { return r.x.Request.PeekCanonical([]byte(name)) }

func (r *request) param(name string) string { return string(r.query.Peek(name)) }

func (r *request) operationName() string {
	if r.op == nil {
		return "Unknown"
	}
	return r.op.name
}

// escapeKey percent-encodes all but the slashes, in a way that both query and path decoders undo.
func escapeKey(key string) string {
	return keyEscapes.Replace(url.QueryEscape(key))
}

var keyEscapes = strings.NewReplacer("+", "%20", "%2F", "/")
