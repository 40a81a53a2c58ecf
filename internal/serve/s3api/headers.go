package s3api

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
)

// These lists hold header names in lower case. One that ends in a dash stands for all that start so.
var (
	// toOrigin describes the object, guards the call, or says what to return.
	toOrigin = []string{
		"cache-control", "content-disposition", "content-encoding", "content-language", "content-md5", "content-type",
		"expires", "if-match", "if-modified-since", "if-none-match", "if-range", "if-unmodified-since", "range",
		"x-amz-checksum-", "x-amz-copy-source-if-", "x-amz-copy-source-range", "x-amz-copy-source-server-side-encryption-customer-",
		"x-amz-expected-bucket-owner", "x-amz-if-match-", "x-amz-max-parts", "x-amz-meta-", "x-amz-metadata-directive",
		"x-amz-mp-object-size", "x-amz-object-attributes", "x-amz-optional-object-attributes", "x-amz-part-number-marker",
		"x-amz-request-payer", "x-amz-sdk-checksum-algorithm", "x-amz-server-side-encryption", "x-amz-server-side-encryption-",
		"x-amz-source-expected-bucket-owner", "x-amz-storage-class", "x-amz-tagging", "x-amz-tagging-directive",
		"x-amz-website-redirect-location",
	}
	// forThisHop is spent on the way from the client.
	forThisHop = []string{
		"x-amz-algorithm", "x-amz-api-version", "x-amz-content-sha256", "x-amz-credential", "x-amz-date",
		"x-amz-decoded-content-length", "x-amz-expires", "x-amz-security-token", "x-amz-signature",
		"x-amz-signedheaders", "x-amz-te", "x-amz-trailer", "x-amz-user-agent",
	}
	// fromOrigin may be in any answer, and describeObject only in one that is an object.
	fromOrigin     = []string{"etag", "last-modified", "x-amz-"}
	describeObject = []string{
		"accept-ranges", "cache-control", "content-disposition", "content-encoding", "content-language", "content-range",
		"content-type", "expires",
	}
)

// unpackHeader looks like user metadata, but has MinIO write an archive's files to whatever keys it names.
const unpackHeader = "x-amz-meta-snowball-auto-extract"

var errUnpack = fmt.Errorf("%w: %s would write keys other than the request's own; upload the files one by one", lake.ErrUnsupported, unpackHeader)

func listed(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool {
		return n == name || (strings.HasSuffix(n, "-") && strings.HasPrefix(name, n))
	})
}

// passedHeaders returns the headers of a call that the origin is to see. Any other x-amz-* or
// x-minio-* header is refused: passing it on could grant or lock with the node's rights, and dropping it
// would quietly do something other than was asked.
func (r *request) passedHeaders() (http.Header, error) {
	passed := http.Header{}
	add := func(name, value string) error {
		switch {
		case strings.ContainsFunc(name+value, func(c rune) bool { return (c < ' ' && c != '\t') || c == 0x7f }):
			return fmt.Errorf("%w: %.64q holds a control character", lake.ErrInvalid, name)
		case name == unpackHeader:
			return errUnpack
		case listed(toOrigin, name), name == "x-amz-acl" && (value == "private" || value == "bucket-owner-full-control"):
			passed.Add(name, value)
		case name == "x-amz-copy-source" && r.op.copies: // rewritten for the origin's bucket
		case strings.HasPrefix(name, "x-amz-") && !listed(forThisHop, name), strings.HasPrefix(name, "x-minio-"):
			return fmt.Errorf("%w: calls through the cache can't carry this %.64q", lake.ErrUnsupported, name)
		}
		return nil
	}
	for name, value := range r.x.Request.All() {
		if err := add(strings.ToLower(string(name)), string(value)); err != nil {
			return nil, err
		}
	}
	// A presigned URL carries headers in its query.
	for name, value := range r.query.All() {
		if name := strings.ToLower(string(name)); strings.HasPrefix(name, "x-amz-") {
			if err := add(name, string(value)); err != nil {
				return nil, err
			}
		}
	}
	dropChunkedCoding(passed)
	return passed, nil
}

// dropChunkedCoding leaves in Content-Encoding only what is true of the object, spelt as the client did.
func dropChunkedCoding(h http.Header) {
	var kept []string
	for _, value := range h.Values("Content-Encoding") {
		for coding := range strings.SplitSeq(value, ",") {
			if name := strings.TrimSpace(coding); name != "" && !strings.EqualFold(name, "aws-chunked") {
				kept = append(kept, coding)
			}
		}
	}
	h.Del("Content-Encoding")
	if len(kept) > 0 {
		h.Set("Content-Encoding", strings.TrimSpace(strings.Join(kept, ",")))
	}
}

// fieldsOf returns the headers of the origin's answer that are in the lists.
func fieldsOf(h http.Header, lists ...[]string) http1.Fields {
	names := slices.Concat(lists...)
	// A client that heard of the bucket's region would look for it there.
	return renderFields(h, func(name string) bool { return listed(names, name) && name != "x-amz-bucket-region" })
}

// fieldsBut returns the headers of the origin's answer that are not in the lists.
func fieldsBut(h http.Header, lists ...[]string) http1.Fields {
	names := slices.Concat(lists...)
	return renderFields(h, func(name string) bool { return !listed(names, name) })
}

// renderFields spells names as Amazon does, since some clients know no other spelling.
func renderFields(h http.Header, wanted func(lower string) bool) (fields http1.Fields) {
	for name, values := range h {
		lower := strings.ToLower(name)
		if !wanted(lower) {
			continue
		}
		if lower == "etag" {
			name = "ETag"
		} else if strings.HasPrefix(lower, "x-amz-") {
			name = lower
		}
		for _, value := range values {
			fields = fields.Add(name, value)
		}
	}
	return fields
}
