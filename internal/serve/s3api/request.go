package s3api

import (
	"bytes"
	"net/http"
	"net/url"
	"strings"
	"unicode"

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
	query  fasthttp.Args
	inHost bool // the Host names the bucket

	replayed bool  // the origin authorises it
	refusal  error // why it was turned away, for the audit log

	// These outlive the request, for the next one to use.
	fields      http1.Fields
	lastQueryID string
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
	r.inHost, r.replayed, r.refusal = false, false, nil
}

// address returns the host that the request is for, and its path and query.
func (r *request) address() (host, uri []byte) {
	return auth.Address(r.x.Request.Host(), r.x.Request.RequestURI())
}

// parse finds the request's target and operation. If the key is malformed, the target is its bucket.
func (r *request) parse(domains []string) (err error) {
	host, uri := r.address()
	path, query, _ := bytes.Cut(uri, []byte("?"))
	r.query.ParseBytes(query)
	var escaped string
	if bucket := bucketIn(host, domains); bucket != nil && bytes.HasPrefix(path, []byte("/")) {
		escaped, r.inHost = "/"+string(bucket)+string(path), true
	} else {
		escaped = string(path)
	}
	if r.target, err = parseTarget(escaped); err != nil {
		bucket, _, _ := strings.Cut(strings.TrimPrefix(escaped, "/"), "/")
		r.path, _ = lake.ParsePath(bucket)
		return err
	}
	r.op, err = route(r)
	return err
}

// bucketIn returns the bucket that a Host of BUCKET.DOMAIN names, or nil. The longest domain counts, and a
// Host that is a domain names none.
func bucketIn(host []byte, domains []string) []byte {
	if len(domains) == 0 {
		return nil
	}
	name, _, _ := bytes.Cut(host, []byte(":"))
	name = bytes.TrimSuffix(name, []byte("."))
	end := len(name)
	for _, domain := range domains {
		start := len(name) - len(domain)
		if start >= 0 && bytes.EqualFold(name[start:], []byte(domain)) && (start == 0 || name[start-1] == '.') {
			end = min(end, max(start-1, 0))
		}
	}
	switch bucket := name[:end]; {
	case end == 0 || end == len(name) || bytes.ContainsAny(bucket, "/%"):
		return nil
	case bytes.ContainsFunc(bucket, unicode.IsUpper):
		return bytes.ToLower(bucket)
	default:
		return bucket
	}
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

// amzHeader is header for a field that a presigned URL may carry in its query instead.
func (r *request) amzHeader(name string) []byte {
	if value := r.header(name); value != nil || r.query.Len() == 0 {
		return value
	}
	for key, value := range r.query.All() {
		if bytes.EqualFold(key, []byte(name)) {
			return value
		}
	}
	return nil
}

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
