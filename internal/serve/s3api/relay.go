package s3api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

const (
	copySourceHeader    = "X-Amz-Copy-Source"
	expectedOwnerHeader = "X-Amz-Expected-Bucket-Owner"
)

// An s3Origin is an origin that speaks S3 itself. Package origin/s3 describes the methods.
type s3Origin interface {
	Forward(*http.Request) (*http.Response, error)
	Replay(req *http.Request, inHost bool, domains []string) (*http.Response, error)
	Endpoint(context.Context) string
	CheckBucket(context.Context) error
	CheckNotModified(ctx context.Context, key string, info *lake.Info) error
}

// s3OriginOf returns a mount, and its origin if that speaks S3.
func (s *Server) s3OriginOf(mount string) (*lake.Mount, s3Origin, error) {
	m, o, err := s.cfg.Node.Origin(mount)
	speaksS3, _ := o.(s3Origin)
	return m, speaksS3, err
}

// A relay is a client's request on its way to the origin.
type relay struct {
	*request
	server *Server
	mount  *lake.Mount
	origin s3Origin
	out    *http.Request
	send   func(*http.Request) (*http.Response, error)

	// produce writes out's body, if it has one. An error keeps the origin from completing the call.
	produce producer
	// failed says that the request has been counted as an error.
	failed bool
}

// passOn gives the origin's answer to a request that has no body.
func (s *Server) passOn(r *request) error { return s.passWith(r, nil) }

func (s *Server) passUpload(r *request) error   { return s.passWith(r, (*relay).streamBody) }
func (s *Server) passDocument(r *request) error { return s.passWith(r, (*relay).holdBody) }

func (s *Server) passWith(r *request, addBody func(*relay) error) error {
	w, err := s.newRelay(r)
	if err == nil && addBody != nil {
		err = addBody(w)
	}
	if err != nil {
		return err
	}
	reply, err := w.run(r.changes())
	if err != nil {
		return err
	}
	defer reply.close()
	return reply.answer(r.x)
}

// changes returns the paths that a request on one object may change.
func (r *request) changes() []lake.Path {
	if r.op.effect == changesObject {
		return []lake.Path{r.path}
	}
	return nil
}

// newRelay prepares the same call under the node's identity.
func (s *Server) newRelay(r *request) (*relay, error) {
	m, o, err := s.s3OriginOf(r.path.Mount())
	switch {
	case err != nil:
		return nil, err
	case o == nil && r.op.effect == reads:
		return nil, fmt.Errorf("%w: only an S3 origin can answer this %s, and mount %s has another kind", lake.ErrUnsupported, r.op.name, m.Name)
	case o == nil:
		return nil, fmt.Errorf("%w: S3 writes pass only to S3 origins, and mount %s has another kind", lake.ErrReadOnly, m.Name)
	}
	if err := r.checkWritable(m); err != nil {
		return nil, err
	}
	query, err := r.passedQuery()
	if err != nil {
		return nil, err
	}
	w := &relay{request: r, server: s, mount: m, origin: o, send: o.Forward}
	w.out = &http.Request{Method: r.op.method, URL: &url.URL{Path: "/"}}
	if w.setQuery(query); r.level() == onObject {
		w.out.URL.Path += keyPrefix(m) + r.key()
	}
	if w.out.Header, err = r.passedHeaders(); err != nil {
		return nil, err
	}
	if r.op.copies {
		return w, w.addCopySource()
	}
	return w, nil
}

func (w *relay) setQuery(query url.Values) {
	w.out.URL.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
}

func (r *request) checkWritable(m *lake.Mount) error {
	if r.op.effect != reads && !m.Writable {
		return fmt.Errorf("%w: mount %s doesn't have the option \"writable\"", lake.ErrReadOnly, m.Name)
	}
	return nil
}

func (r *request) passedQuery() (url.Values, error) {
	query := url.Values{}
	for key, value := range r.query.All() {
		name := string(key)
		if name == r.op.selector || slices.Contains(r.op.params, name) || r.op.readsObject() && overriddenBy(key) != "" {
			query.Set(name, string(value))
		}
	}
	// An empty upload ID could make some store take a part for the object.
	if r.op.selector == "uploadId" && query.Get("uploadId") == "" {
		return nil, fmt.Errorf("%w: uploadId is empty", lake.ErrInvalid)
	}
	return query, nil
}

// keyPrefix returns what a key of an S3 mount has in front of it in the bucket.
func keyPrefix(m *lake.Mount) string {
	_, _, folder := m.Root()
	return strings.TrimPrefix(folder+"/", "/")
}

// copySource returns the object to copy, and the query that names its version, if any.
func (r *request) copySource() (source target, query string, err error) {
	escaped, query, hasQuery := strings.Cut(string(r.header(copySourceHeader)), "?")
	if hasQuery {
		version, named := strings.CutPrefix(query, "versionId=")
		if version, err = url.PathUnescape(version); err != nil || !named {
			return target{}, "", fmt.Errorf("%w: only ?versionId= may follow a copy's source", lake.ErrInvalid)
		}
		query = "?versionId=" + url.QueryEscape(version)
	}
	source, err = parseTarget("/" + strings.TrimPrefix(escaped, "/"))
	if err == nil && source.level() != onObject {
		err = fmt.Errorf("%w: a copy's source must be MOUNT/KEY", lake.ErrInvalid)
	}
	return source, query, err
}

func (w *relay) addCopySource() error {
	source, query, err := w.copySource()
	if err != nil {
		return err
	}
	m, o, err := w.server.s3OriginOf(source.path.Mount())
	if err != nil {
		return err
	}
	_, bucket, _ := m.Root()
	switch {
	case o == nil || o.Endpoint(w.x.Context()) != w.origin.Endpoint(w.x.Context()):
		return fmt.Errorf("%w: the origin does the copying, and mounts %s and %s are not on one S3 endpoint", lake.ErrUnsupported, m.Name, w.mount.Name)
	case m.AuthorizeAtOrigin:
		return fmt.Errorf("%w: the origin decides who reads mount %s, so the node can't copy from it", lake.ErrDenied, m.Name)
	}
	w.out.Header.Set(copySourceHeader, escapeKey("/"+bucket+"/"+keyPrefix(m)+source.key())+query)
	w.server.auditAs("CopySource", w.request, source.path, nil)
	return nil
}

// checkOwner has the origin judge the owner that a request on a bucket expects, if it names one.
func (s *Server) checkOwner(r *request) error {
	owner := r.amzHeader(expectedOwnerHeader)
	if owner == nil {
		return nil
	}
	w, err := s.newRelay(r)
	if err != nil {
		return err
	}
	w.out.Method, w.out.Header = http.MethodGet, http.Header{expectedOwnerHeader: {string(owner)}}
	w.setQuery(url.Values{"list-type": {"2"}, "max-keys": {"0"}, "prefix": {keyPrefix(w.mount) + r.param("prefix")}})
	_, err = w.run(nil)
	return err
}
