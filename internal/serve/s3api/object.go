package s3api

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin"
)

// maxOpens bounds the tries at a file that keeps changing before its first byte has left.
const maxOpens = 4

// getObject serves GetObject and HeadObject.
func (s *Server) getObject(r *request) error {
	if r.marker {
		return s.getMarker(r)
	}
	read, err := r.readContext()
	if err != nil {
		return err
	}
	asked := parseRange(r.header("Range"))
	if read.End = asked.end(); !r.x.Request.IsHead() && !r.mayNeedNoBody() {
		read.Range = asked.bytes()
	}

	for range maxOpens {
		err = s.sendFile(r, read, asked)
		switch {
		case !errors.Is(err, lake.ErrChanged) || r.x.Committed():
			return err
		case read.Want.Named():
			return failf(http.StatusPreconditionFailed, "PreconditionFailed", "%v", err)
		}
	}
	return err
}

// sendFile answers from one version of the file.
func (s *Server) sendFile(r *request, read lake.Request, asked byteRange) error {
	file, v, err := s.open(r, read)
	if err == nil && (v == preconditionFailed || v == ignoreRange) && !read.Want.Named() {
		// The client may know of a newer version than the node does.
		read.Fresh = true
		file, v, err = s.open(r, read)
	}
	if err != nil {
		return err
	}
	off, n, err := r.startObject(file.Info(), v, asked)
	if err == nil && n > 0 {
		_, err = file.Copy(r.x.Context(), r.x, off, n)
	}
	return err
}

func (s *Server) open(r *request, read lake.Request) (node.File, verdict, error) {
	file, err := s.cfg.Node.Open(r.x.Context(), read)
	if err != nil {
		return file, proceed, err
	}
	if !r.mayFollow(file.Info()) {
		return file, proceed, fmt.Errorf("%w: %q is a symlink to a file that key %s may not read", lake.ErrDenied, r.path, r.signed.Caller.Name)
	}
	return file, r.judge(file.Info()), nil
}

// mayFollow reports whether the caller may read where any symlinks lead.
func (r *request) mayFollow(info *lake.Info) bool {
	return info.Target == "" || r.signed.Caller.May(auth.Read, lake.Path(r.path.Mount()+"/"+info.Target))
}

// startObject begins the answer, and returns the bytes [off, off+n) that must follow.
func (r *request) startObject(info *lake.Info, v verdict, asked byteRange) (off, n int64, err error) {
	var room [320]byte
	fields := http1.Fields(room[:0]).Add("ETag", `"`, info.Tag, `"`).AddTime("Last-Modified", info.ModTime)
	switch v {
	case preconditionFailed:
		return 0, 0, failf(http.StatusPreconditionFailed, "PreconditionFailed", "the file's ETag is %q, which is not the version that the request's conditions ask for", info.Tag)
	case notModified:
		r.x.Start(http.StatusNotModified, fields, 0)
		return 0, 0, nil
	case ignoreRange:
		asked = byteRange{}
	}

	off, n, ok := asked.in(info.Length)
	if !ok {
		f := failf(http.StatusRequestedRangeNotSatisfiable, "InvalidRange", "the range selects none of the file's %d bytes", info.Length)
		f.fields = f.fields.Add("Content-Range", "bytes */", strconv.FormatInt(info.Length, 10))
		return 0, 0, f
	}
	status := http.StatusOK
	if asked.form != wholeFile && n > 0 {
		status, fields = http.StatusPartialContent, fields.AddContentRange(off, n, info.Length)
	}
	fields = append(fields, "Accept-Ranges: bytes\r\nContent-Type: application/octet-stream\r\n"...)
	r.x.Start(status, fields, n)
	if r.x.Request.IsHead() {
		return 0, 0, nil
	}
	return off, n, nil
}

// getMarker serves a key that ends in a slash. Only an S3 origin can have one, and only a listing
// can find it, since a path has no such form.
func (s *Server) getMarker(r *request) error {
	_, o, err := s.cfg.Node.Origin(r.path.Mount())
	if err != nil {
		return err
	}
	var page origin.Listing
	if _, isS3 := o.(forwarder); isS3 {
		if page, err = o.List(r.x.Context(), origin.Query{Prefix: r.key(), Delimiter: "/", Limit: 1}); err != nil {
			return err
		}
	}
	if len(page.Entries) == 0 || page.Entries[0].Key != r.key() {
		return fmt.Errorf("%w: a key that ends in a slash names a folder, not a file", lake.ErrNotFound)
	}
	info := &page.Entries[0].Info
	_, n, err := r.startObject(info, r.judge(info), parseRange(r.header("Range")))
	if n > 0 {
		return fmt.Errorf("%w: the object's key ends in a slash, yet it is not empty", lake.ErrUnsupported)
	}
	return err
}
