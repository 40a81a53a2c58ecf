package s3api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/serve/plugin"
	"github.com/lakecache/lakecache/internal/serve/symlink"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
	"github.com/lakecache/lakecache/origin/s3"
)

// maxOpens bounds the tries at a file that keeps changing before its first byte has left.
const maxOpens = 4

// getObject serves GetObject and HeadObject.
func (s *Server) getObject(r *request) error {
	asked := parseRange(r.header("Range"))
	if r.isForOrigin() {
		_, o, err := s.s3OriginOf(r.path.Mount())
		if o != nil {
			return s.passOn(r)
		}
		if err == nil {
			asked, err = r.rangeOfPlainFile(asked)
		}
		if err != nil {
			return err
		}
	}
	read, err := r.readContext()
	if err != nil {
		return err
	}
	if read.End = asked.end(); !read.Head && !r.mayNeedNoBody() {
		read.Range, read.Checksums = asked.bytes(), r.wantsChecksums(asked)
	}

	for range maxOpens {
		err = s.sendFile(r, read, asked)
		switch {
		case err == nil || r.x.Committed():
			return err
		case lacksCause(err, read.Head) && !read.Want.Named():
			return s.passOn(r)
		case !errors.Is(err, lake.ErrChanged):
			return err
		case read.Want.Named():
			return failf(http.StatusPreconditionFailed, "PreconditionFailed", "%v", err)
		}
	}
	return err
}

// isForOrigin reports whether a read asks for something that the cache doesn't hold or can't judge.
func (r *request) isForOrigin() bool {
	return r.marker || r.query.Has("versionId") || r.query.Has("partNumber") || r.namesKeyOrOwner()
}

func (r *request) namesKeyOrOwner() bool {
	return r.amzHeader("X-Amz-Server-Side-Encryption-Customer-Algorithm") != nil || r.amzHeader(expectedOwnerHeader) != nil
}

// rangeOfPlainFile answers for an origin that isn't S3, where a file is one part, has no version ID,
// and no name ends in a slash.
func (r *request) rangeOfPlainFile(asked byteRange) (byteRange, error) {
	switch {
	case r.marker:
		return asked, fmt.Errorf("%w: a key that ends in a slash names a folder, not a file", lake.ErrNotFound)
	case r.query.Has("versionId") && r.param("versionId") != "null":
		return asked, failf(http.StatusNotFound, "NoSuchVersion", "only files on an S3 origin have a versionId")
	case r.namesKeyOrOwner():
		return asked, fmt.Errorf("%w: only an S3 origin can check a customer's key or a bucket's owner", lake.ErrUnsupported)
	case !r.query.Has("partNumber"):
		return asked, nil
	case asked.form != wholeFile:
		return asked, failf(http.StatusBadRequest, "InvalidRequest", "a request can't have both a Range and a partNumber")
	case r.param("partNumber") != "1":
		return asked, failf(http.StatusRequestedRangeNotSatisfiable, "InvalidPartNumber", "the file's only partNumber is 1")
	default:
		return byteRange{form: suffixRange, last: maxOffset}, nil
	}
}

// lacksCause reports whether the origin refused the node's HEAD, whose answer has no body to say why, and
// the client's own request would get a better answer.
func lacksCause(err error, isHead bool) bool {
	refusal, ok := errors.AsType[*s3.Error](err)
	return ok && refusal.Code == "" && (refusal.Status == http.StatusBadRequest ||
		!isHead && (refusal.Status == http.StatusForbidden || refusal.Status == http.StatusNotFound))
}

func (r *request) wantsChecksums(asked byteRange) bool {
	return asked.form == wholeFile && bytes.EqualFold(r.amzHeader("X-Amz-Checksum-Mode"), []byte("ENABLED"))
}

// sendFile answers from one version of the file.
func (s *Server) sendFile(r *request, read lake.Request, asked byteRange) error {
	withChecksums := r.wantsChecksums(asked)
	file, v, err := s.open(r, read, withChecksums)
	if err == nil && (v == preconditionFailed || v == ignoreRange) && !read.Want.Named() {
		// The client may know of a newer version than the node does.
		read.Fresh = true
		file, v, err = s.open(r, read, withChecksums)
	}
	if err != nil {
		return err
	}
	return r.sendVersion(&file, v, asked)
}

func (s *Server) open(r *request, read lake.Request, withChecksums bool) (node.File, verdict, error) {
	file, err := s.cfg.Node.Open(r.x.Context(), read)
	if err == nil && lacksHeaders(file.Info(), withChecksums) && !plugin.WantsTally(r.x) { // a plug-in reads only bytes
		file, err = s.learnHeaders(r, read, file)
	}
	if err != nil {
		return file, proceed, symlink.Conceal(r.x.Context(), s.cfg.Node, r.path, err, func(_ context.Context, p lake.Path) error {
			return r.signed.Caller.Check(auth.Read, p)
		})
	}
	if !r.mayFollow(file.Info()) {
		return file, proceed, symlink.Refusal(r.path)
	}
	return file, r.judge(file.Info()), nil
}

// mayFollow reports whether the caller may read where any symlinks lead.
func (r *request) mayFollow(info *lake.Info) bool {
	return info.Target == "" || r.signed.Caller.May(auth.Read, lake.Path(r.path.Mount()+"/"+info.Target))
}

func (r *request) sendVersion(file *node.File, v verdict, asked byteRange) error {
	info := file.Info()
	fields := r.fields[:0].Add("ETag", `"`, info.Tag, `"`).AddTime("Last-Modified", info.ModTime)
	if age, stale := file.Stale(); stale && !r.replayed {
		fields = addStale(fields, age)
	}
	switch v {
	case preconditionFailed:
		return failf(http.StatusPreconditionFailed, "PreconditionFailed", "the file's ETag is %q, which is not the version that the request's conditions ask for", info.Tag)
	case notModified:
		r.x.Start(http.StatusNotModified, addCaching(fields, info), 0)
		return nil
	case ignoreRange:
		asked = byteRange{}
	}

	off, n, ok := asked.in(info.Length)
	if !ok {
		return r.badRange(info.Length)
	}
	status := http.StatusOK
	if asked.form != wholeFile && n > 0 {
		status, fields = http.StatusPartialContent, fields.AddContentRange(off, n, info.Length)
	}
	r.fields = r.addStored(append(fields, "Accept-Ranges: bytes\r\n"...), info, r.wantsChecksums(asked))
	length, tallied := n, n > 0 && plugin.WantsTally(r.x)
	if tallied {
		r.fields, length = plugin.AnnounceTally(r.fields, info, n)
	}
	r.x.Start(status, r.fields, length)
	if r.x.Request.IsHead() || n == 0 {
		return nil
	}
	tally, err := file.Copy(r.x.Context(), r.x, off, n)
	if err == nil && tallied {
		err = plugin.WriteTally(r.x, tally)
	}
	return err
}

// badRange gives the file's length as S3 does, since that is how the CRT tells that a file is empty.
func (r *request) badRange(length int64) error {
	f, text := failf(http.StatusRequestedRangeNotSatisfiable, "InvalidRange", "the range selects none of the file's %d bytes", length), strconv.FormatInt(length, 10)
	f.fields = f.fields.Add("Content-Range", "bytes */", text)
	f.details = []element{textElement("RangeRequested", string(r.header("Range"))), textElement("ActualObjectSize", text)}
	return f
}

// getTagging gives a file of any other origin no tags, since clients ask for them before a copy.
func (s *Server) getTagging(r *request) error {
	if _, o, err := s.s3OriginOf(r.path.Mount()); err != nil || o != nil {
		return s.passOn(r)
	}
	_, err := r.rangeOfPlainFile(byteRange{})
	if err == nil {
		_, _, err = s.open(r, r.counted(r.path), false)
	}
	if err == nil {
		answerXML(r.x, http.StatusOK, nil, &element{XMLName: xmlName("Tagging"), Namespace: namespace, Children: []element{textElement("TagSet", "")}})
	}
	return err
}
