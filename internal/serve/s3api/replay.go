package s3api

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// A DeleteObjects is held in memory before anyone has checked its sender, so few may be long at once.
const (
	longDeletionBytes = 64 << 10
	maxLongDeletions  = 64
)

// hopByHop are the headers that belong to one connection, or that the next one's ends set themselves.
var hopByHop = []string{
	"connection", "content-length", "host", "keep-alive", "proxy-authenticate", "proxy-authorization",
	"proxy-connection", "te", "trailer", "transfer-encoding", "upgrade",
}

// originAuthorizes reports whether a mount has authorize=origin.
func (s *Server) originAuthorizes(mount string) bool {
	mounts := s.cfg.Node.Mounts()
	for m := range mounts.All() {
		if m.AuthorizeAtOrigin { // most nodes have none, and need no look-up
			named, err := mounts.Get(mount)
			return err == nil && named.AuthorizeAtOrigin
		}
	}
	return false
}

// replay serves a mount with authorize=origin. The node can't check the caller's signature, so it sends
// each request on as it came, and remembers no verdict.
func (s *Server) replay(r *request) error {
	if r.op.name == "CreateBucket" {
		return s.createBucket(r)
	}
	w, err := s.newReplay(r)
	if err != nil {
		return err
	}
	changes := r.changes()
	switch {
	case r.op.effect == reads:
	case r.op.name == "DeleteObjects":
		if length := r.x.Request.ContentLength(); length == chunked || length > longDeletionBytes {
			select {
			case s.longDeletions <- struct{}{}:
				defer func() { <-s.longDeletions }()
			default:
				return failf(http.StatusServiceUnavailable, "SlowDown", "%d long DeleteObjects are under way", maxLongDeletions)
			}
		}
		if changes, err = w.holdDeletions(); err != nil {
			return err
		}
	default:
		w.streamAsItCame()
	}

	if file, ok := w.cachedCopy(); ok {
		if answered, err := w.offer(&file); answered {
			return err
		}
	}
	resp, err := w.exchange(changes)
	if err != nil {
		return err
	}
	return r.copyVerdict(resp)
}

// copyVerdict gives the caller the origin's answer as it is.
func (r *request) copyVerdict(resp *http.Response) error {
	defer resp.Body.Close()
	r.noteVerdict(resp.StatusCode)
	return copyAnswer(r.x, fieldsBut(resp.Header, hopByHop, []string{"date"}), resp)
}

func (s *Server) newReplay(r *request) (*relay, error) {
	m, o, err := s.s3OriginOf(r.path.Mount())
	if err != nil {
		return nil, err
	}
	if o == nil || !m.AuthorizeAtOrigin {
		return nil, fmt.Errorf("%w: mount %s has just been changed", lake.ErrOrigin, m.Name)
	}
	if err := r.checkWritable(m); err != nil {
		return nil, err
	}
	host, uri := r.address()
	path, query, _ := strings.Cut(string(uri), "?")
	if strings.ContainsFunc(path+query, func(c rune) bool { return c <= ' ' || c == '#' || c == 0x7f }) {
		return nil, failf(http.StatusBadRequest, "InvalidURI", "a space, a # or a control character in the URL must be percent-encoded")
	}
	out := &http.Request{Method: r.op.method, Host: string(host), URL: &url.URL{Opaque: path, RawQuery: query}, Header: http.Header{}}
	for name, value := range r.x.Request.All() {
		if lower := strings.ToLower(string(name)); lower == unpackHeader {
			return nil, errUnpack // no node would hear of those writes
		} else if !listed(hopByHop, lower) {
			out.Header.Add(string(name), string(value))
		}
	}
	out.Header.Set("User-Agent", out.Header.Get("User-Agent")) // an empty one keeps net/http from adding its own
	send := func(req *http.Request) (*http.Response, error) { return o.Replay(req, r.inHost, s.cfg.Domains) }
	return &relay{request: r, server: s, mount: m, origin: o, out: out, send: send}, nil
}

// streamAsItCame leaves the body's framing and checks to the origin.
func (w *relay) streamAsItCame() {
	length := int64(w.x.Request.ContentLength())
	if length <= 0 && length != chunked {
		return
	}
	w.out.ContentLength = length
	w.produce = func(dst io.Writer) error {
		source := &notedReader{Reader: w.x.Body()}
		_, _ = io.CopyBuffer(dst, source, make([]byte, chunkBytes))
		return bodyError(source.err)
	}
}

// A notedReader remembers how it failed.
type notedReader struct {
	io.Reader
	err error
}

func (r *notedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

// holdDeletions reads a DeleteObjects to learn which paths it may change.
func (w *relay) holdDeletions() ([]lake.Path, error) {
	document, err := io.ReadAll(io.LimitReader(w.x.Body(), maxDocumentBytes))
	if err != nil {
		return nil, bodyError(err)
	}
	var asked deleteDocument
	if xml.Unmarshal(document, &asked) != nil || len(asked.Object) > maxKeys {
		return nil, errBadDeletions()
	}
	var changes []lake.Path
	for _, object := range asked.Object {
		if path, err := lake.ParsePath(w.mount.Name + "/" + object.Key); err == nil && path.Key() != "" {
			changes = append(changes, path)
		}
	}
	w.setBody(document)
	return changes, nil
}

// offer replays a read with the ETag that the node knows, and on 304 answers from the cache. Unless it
// has answered, the request is still to be sent as it came.
func (w *relay) offer(file *node.File) (answered bool, err error) {
	w.out.Header.Set("If-None-Match", `"`+file.Info().Tag+`"`)
	resp, err := w.exchange(nil)
	w.out.Header.Del("If-None-Match")
	if err != nil {
		return true, err
	}
	current := describes(resp.Header, file.Info())
	if !current && w.isObject(resp) {
		w.server.cfg.Node.Forget(w.path)
	}
	if resp.StatusCode != http.StatusNotModified {
		return true, w.copyVerdict(resp)
	}
	resp.Body.Close()
	if !current {
		return false, nil
	}
	if err := w.origin.CheckNotModified(w.x.Context(), w.key(), file.Info()); err != nil {
		w.server.warnings.Do(func() {
			w.server.cfg.Log.Warn("a read is relayed uncached, as the origin's 304 may be no verdict", "path", w.path, "error", err)
		})
		return false, nil
	}
	// The verdict covers this version alone, so no other is opened.
	w.noteVerdict(resp.StatusCode)
	err = w.sendVersion(file, proceed, parseRange(w.header("Range")))
	return err == nil || w.x.Committed(), err
}

// cachedCopy opens the file, if the origin's 304 would show that the caller may have its bytes. It
// fetches none yet.
func (w *relay) cachedCopy() (file node.File, ok bool) {
	// A condition of the caller's own could be the reason for a 304.
	if w.op.name != "GetObject" || w.isForOrigin() || w.mayNeedNoBody() {
		return file, false
	}
	for name := range w.query.All() {
		if !isIncidental(name) {
			return file, false
		}
	}
	read, err := w.readContext()
	if err != nil {
		return file, false
	}
	file, v, err := w.server.open(w.request, read, w.wantsChecksums(parseRange(w.header("Range"))))
	w.failed = errors.Is(err, lake.ErrOrigin) // which the node has counted
	// Decrypting takes a right on the KMS key, which a store needn't check for a 304.
	return file, err == nil && v == proceed && !strings.Contains(file.Info().Headers.Lines(), "x-amz-server-side-encryption: aws:kms")
}

// describes reports whether an answer is about the very object that info is.
func describes(h http.Header, info *lake.Info) bool {
	modified, dated := parseDate([]byte(h.Get("Last-Modified")))
	return strings.Trim(h.Get("ETag"), `"`) == info.Tag && (!dated || modified == info.ModTime.Unix())
}

// noteVerdict tells the audit log what the origin made of the caller. Only a key ID that has worked is
// logged, since another may be a secret in the wrong field.
func (r *request) noteVerdict(status int) {
	switch {
	case status == http.StatusForbidden || status == http.StatusUnauthorized:
		r.refusal = fmt.Errorf("%w: the origin answered %d", lake.ErrDenied, status)
	case status/100 == 2 || status == http.StatusNotModified:
		r.signed.Caller = &auth.Caller{Name: "origin:" + auth.ClaimedKeyID(&r.x.Request)}
	}
}
