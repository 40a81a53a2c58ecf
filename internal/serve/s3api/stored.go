package s3api

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node"
)

// checksumPatience is how long a cached object waits for the origin to give its checksums.
const checksumPatience = time.Second

// isS3Object goes by the time, which only S3 gives to the second. That spares a hit a look-up of its mount.
func isS3Object(info *lake.Info) bool { return info.CoarseTime }

// lacksHeaders reports whether an S3 object's headers are unknown, as when an earlier release told of
// it, or its checksums are, as when only a range has been read.
func lacksHeaders(info *lake.Info, withChecksums bool) bool {
	if info.Headers == "" || !withChecksums {
		return info.Headers == "" && isS3Object(info)
	}
	_, known := info.Headers.Checksums()
	return !known
}

// learnHeaders opens a file again, with a HEAD at the origin.
func (s *Server) learnHeaders(r *request, read lake.Request, known node.File) (node.File, error) {
	// A client does without checksums. One that names a version has been promised its cached bytes,
	// and addStored tells it that metadata is missing.
	willDo := known.Info().Headers != "" || read.Want.Named()
	if _, stale := known.Stale(); stale && willDo {
		return known, nil
	}
	read.Fresh, read.Range, read.Checksums = true, lake.Range{}, false
	ctx := r.x.Context()
	if known.Info().Headers != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, checksumPatience)
		defer cancel()
	}
	file, err := s.cfg.Node.Open(ctx, read)
	if err == nil && file.Info().Headers == "" {
		err = fmt.Errorf("%w: the node has yet to learn the object's metadata", lake.ErrOrigin)
	}
	if willDo && (errors.Is(err, lake.ErrOrigin) || errors.Is(err, context.DeadlineExceeded)) {
		return known, nil
	}
	return file, err
}

// addStored adds the headers that the origin keeps with a file, or those that the query asks for instead.
func (r *request) addStored(fields http1.Fields, info *lake.Info, withChecksums bool) http1.Fields {
	lines := info.Headers.Lines()
	if lines == "" && isS3Object(info) {
		lines = "x-amz-missing-meta: 1\r\n"
	} else if lines == "" {
		lines = "Content-Type: application/octet-stream\r\n"
	}
	for param, value := range r.query.All() {
		if name := overriddenBy(param); name != "" && len(value) > 0 {
			lines = withoutField(lines, name) + string(http1.Fields(nil).Add(name, string(value)))
		}
	}
	if fields = append(fields, lines...); withChecksums {
		checksums, _ := info.Headers.Checksums()
		fields = append(fields, checksums...)
	}
	return fields
}

// overriddenBy returns the header that a query parameter sets, if any.
func overriddenBy(param []byte) string {
	switch string(param) {
	case "response-cache-control":
		return "Cache-Control"
	case "response-content-disposition":
		return "Content-Disposition"
	case "response-content-encoding":
		return "Content-Encoding"
	case "response-content-language":
		return "Content-Language"
	case "response-content-type":
		return "Content-Type"
	case "response-expires":
		return "Expires"
	}
	return ""
}

func withoutField(lines, name string) (rest string) {
	for line := range strings.Lines(lines) {
		if !strings.HasPrefix(line, name+":") {
			rest += line
		}
	}
	return rest
}

// addCaching adds the stored headers that belong in a 304.
func addCaching(fields http1.Fields, info *lake.Info) http1.Fields {
	for line := range strings.Lines(info.Headers.Lines()) {
		if name, _, _ := strings.Cut(line, ":"); name == "Cache-Control" || name == "Expires" || name == "x-amz-version-id" {
			fields = append(fields, line...)
		}
	}
	return fields
}

// addStale says that an answer was last known to be current that long ago.
func addStale(fields http1.Fields, age time.Duration) http1.Fields {
	return fields.Add("X-Cache-Stale", strconv.Itoa(int(age.Seconds()))).Add("Warning", `110 - "Response is Stale"`)
}
