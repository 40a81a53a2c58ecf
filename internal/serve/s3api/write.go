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

const copySourceHeader = "X-Amz-Copy-Source"

// A forwarder is an origin that speaks S3 itself.
type forwarder interface {
	// Forward sends a request under the node's identity. Its path is "/" and a key in the bucket.
	Forward(*http.Request) (*http.Response, error)
}

// A write is a client's request on its way to the origin.
type write struct {
	*request
	server *Server
	mount  *lake.Mount
	origin forwarder
	out    *http.Request

	// produce writes out's body, if it has one. An error keeps the origin from completing the call.
	produce producer
}

func (s *Server) putObject(r *request) error {
	return s.passThrough(r, (*write).streamBody, r.path)
}

func (s *Server) copyObject(r *request) error     { return s.passThrough(r, nil, r.path) }
func (s *Server) deleteObject(r *request) error   { return s.passThrough(r, nil, r.path) }
func (s *Server) completeUpload(r *request) error { return s.passThrough(r, (*write).holdBody, r.path) }

// No reader can see an upload until it is complete, so its steps change no path.
func (s *Server) uploadPart(r *request) error   { return s.passThrough(r, (*write).streamBody) }
func (s *Server) manageUpload(r *request) error { return s.passThrough(r, nil) }

// passThrough gives the origin's answer to a write that may change those paths.
func (s *Server) passThrough(r *request, addBody func(*write) error, changes ...lake.Path) error {
	w, err := s.newWrite(r)
	if err == nil && addBody != nil {
		err = addBody(w)
	}
	if err != nil {
		return err
	}
	reply, err := w.run(changes)
	if err != nil {
		return err
	}
	reply.answer(r.x)
	return nil
}

func (s *Server) newWrite(r *request) (*write, error) {
	m, o, err := s.cfg.Node.Origin(r.path.Mount())
	if err != nil {
		return nil, err
	}
	w := &write{request: r, server: s, mount: m}
	var isS3 bool
	if w.origin, isS3 = o.(forwarder); !isS3 {
		return nil, fmt.Errorf("%w: S3 writes pass only to S3 origins, and mount %s has another kind", lake.ErrReadOnly, m.Name)
	}
	if !m.Writable {
		return nil, fmt.Errorf("%w: mount %s doesn't have the option \"writable\"", lake.ErrReadOnly, m.Name)
	}

	query := url.Values{}
	for name, value := range r.query.All() {
		if string(name) == r.op.selector || slices.Contains(r.op.params, string(name)) {
			query.Set(string(name), string(value))
		}
	}
	// An empty upload ID could make some store take a part for the object.
	if r.op.selector == "uploadId" && query.Get("uploadId") == "" {
		return nil, fmt.Errorf("%w: uploadId is empty", lake.ErrInvalid)
	}
	w.out = &http.Request{Method: r.op.method, URL: &url.URL{Path: "/", RawQuery: query.Encode()}}
	if r.level() == onObject {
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

// keyPrefix returns what a key of an S3 mount has in front of it in the bucket.
func keyPrefix(m *lake.Mount) string {
	_, _, folder := m.Root()
	return strings.TrimPrefix(folder+"/", "/")
}

func (r *request) copySource() (target, error) {
	escaped, _, hasQuery := strings.Cut(string(r.header(copySourceHeader)), "?")
	if hasQuery {
		return target{}, fmt.Errorf("%w: a copy's source can't name a version ID", lake.ErrUnsupported)
	}
	source, err := parseTarget("/" + strings.TrimPrefix(escaped, "/"))
	if err == nil && source.level() != onObject {
		err = fmt.Errorf("%w: a copy's source must be MOUNT/KEY", lake.ErrInvalid)
	}
	return source, err
}

func (w *write) addCopySource() error {
	source, err := w.copySource()
	if err != nil {
		return err
	}
	m, err := w.server.cfg.Node.Mounts().Get(source.path.Mount())
	if err != nil {
		return err
	}
	scheme, bucket, _ := m.Root()
	if scheme != "s3" || m.Endpoint != w.mount.Endpoint {
		return fmt.Errorf("%w: the origin does the copying, and mounts %s and %s are not on one S3 endpoint", lake.ErrUnsupported, m.Name, w.mount.Name)
	}
	w.out.Header.Set(copySourceHeader, escapeKey("/"+bucket+"/"+keyPrefix(m)+source.key()))
	w.server.auditAs("CopySource", w.request, source.path, nil)
	return nil
}

// run makes the call, and then has the paths forgotten: a write that seemed to fail may have worked.
func (w *write) run(changes []lake.Path) (*reply, error) {
	reply, err := w.exchange()
	if len(changes) > 0 {
		w.server.cfg.Changed(context.WithoutCancel(w.x.Context()), changes...)
	}
	return reply, err
}
