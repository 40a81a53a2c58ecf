package s3api

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
)

// A level is the kind of thing that a path names.
type level uint8

const (
	onService level = iota
	onBucket
	onObject
)

// An effect is what an operation does at the origin.
type effect uint8

const (
	reads effect = iota
	// managesUpload needs a writable mount, but no reader can see an upload until it is complete.
	managesUpload
	changesObject
)

// An operation is one call of the S3 API.
type operation struct {
	name   string
	method string
	level  level
	// selector is the query parameter that picks this operation, and params are the others that it
	// takes. A request with any further one is refused, so "?acl" can't read or replace an object.
	selector string
	params   []string
	// refuses, if set, replaces that rule: any parameter but these is ignored, as a cache-buster is.
	refuses []string
	copies  bool // it has an X-Amz-Copy-Source
	effect  effect

	// allow authorises the request's path, with no look-up.
	allow func(*request) error
	// serve gives the answer, or returns the error to answer with.
	serve func(*Server, *request) error
}

var (
	listParams     = []string{"prefix", "delimiter", "max-keys", "encoding-type", "marker", "start-after", "continuation-token", "fetch-owner"}
	versionsParams = []string{"prefix", "delimiter", "max-keys", "encoding-type", "key-marker", "version-id-marker"}
	uploadsParams  = []string{"prefix", "delimiter", "max-uploads", "encoding-type", "key-marker", "upload-id-marker"}
	objectParams   = []string{"versionId", "partNumber"}
	versionParams  = []string{"versionId"}
	partParams     = []string{"partNumber"}
	// notTheObject makes a read mean something other than the object's bytes.
	notTheObject = []string{"acl", "annotation", "attributes", "legal-hold", "retention", "tagging", "torrent", "uploadId", "uploads"}
)

// operations is all that the server does.
var operations = []operation{
	{name: "GetObject", method: "GET", level: onObject, params: objectParams, refuses: notTheObject, allow: mayRead, serve: (*Server).getObject},
	{name: "HeadObject", method: "HEAD", level: onObject, params: objectParams, refuses: notTheObject, allow: mayRead, serve: (*Server).getObject},
	{name: "GetObjectTagging", method: "GET", level: onObject, selector: "tagging", params: versionParams, allow: mayRead, serve: (*Server).getTagging},
	{name: "GetObjectAttributes", method: "GET", level: onObject, selector: "attributes", params: versionParams, allow: mayRead, serve: (*Server).passOn},
	{name: "GetObjectAcl", method: "GET", level: onObject, selector: "acl", params: versionParams, allow: mayRead, serve: (*Server).passOn},
	{name: "GetObjectRetention", method: "GET", level: onObject, selector: "retention", params: versionParams, allow: mayRead, serve: (*Server).passOn},
	{name: "GetObjectLegalHold", method: "GET", level: onObject, selector: "legal-hold", params: versionParams, allow: mayRead, serve: (*Server).passOn},

	{name: "ListObjectsV2", method: "GET", level: onBucket, selector: "list-type", params: listParams, allow: mayList, serve: (*Server).listObjectsV2},
	{name: "ListObjects", method: "GET", level: onBucket, params: listParams, allow: mayList, serve: (*Server).listObjects},
	{name: "ListObjectVersions", method: "GET", level: onBucket, selector: "versions", params: versionsParams, allow: mayList, serve: (*Server).listHistory},
	{name: "ListMultipartUploads", method: "GET", level: onBucket, selector: "uploads", params: uploadsParams, allow: mayListUploads, serve: (*Server).listHistory},

	{name: "ListBuckets", method: "GET", level: onService, params: []string{"prefix", "max-buckets", "bucket-region"}, allow: anyKey, serve: (*Server).listBuckets},
	{name: "HeadBucket", method: "HEAD", level: onBucket, allow: maySee, serve: (*Server).headBucket},
	{name: "GetBucketLocation", method: "GET", level: onBucket, selector: "location", allow: maySee, serve: (*Server).getBucketLocation},
	{name: "CreateBucket", method: "PUT", level: onBucket, allow: maySee, serve: (*Server).createBucket},

	{name: "PutObject", method: "PUT", level: onObject, effect: changesObject, allow: mayWrite, serve: (*Server).passUpload},
	{name: "CopyObject", method: "PUT", level: onObject, copies: true, effect: changesObject, allow: mayCopy, serve: (*Server).passOn},
	{name: "DeleteObject", method: "DELETE", level: onObject, params: versionParams, effect: changesObject, allow: mayWrite, serve: (*Server).passOn},
	{name: "DeleteObjects", method: "POST", level: onBucket, selector: "delete", effect: changesObject, allow: maySee, serve: (*Server).deleteObjects},
	{name: "PutObjectTagging", method: "PUT", level: onObject, selector: "tagging", params: versionParams, effect: changesObject, allow: mayWrite, serve: (*Server).passDocument},
	{name: "DeleteObjectTagging", method: "DELETE", level: onObject, selector: "tagging", params: versionParams, effect: changesObject, allow: mayWrite, serve: (*Server).passOn},

	{name: "CreateMultipartUpload", method: "POST", level: onObject, selector: "uploads", effect: managesUpload, allow: mayWrite, serve: (*Server).passOn},
	{name: "UploadPart", method: "PUT", level: onObject, selector: "uploadId", params: partParams, effect: managesUpload, allow: mayWrite, serve: (*Server).passUpload},
	{name: "UploadPartCopy", method: "PUT", level: onObject, selector: "uploadId", params: partParams, copies: true, effect: managesUpload, allow: mayCopy, serve: (*Server).passOn},
	{name: "ListParts", method: "GET", level: onObject, selector: "uploadId", params: []string{"max-parts", "part-number-marker"}, effect: managesUpload, allow: mayWrite, serve: (*Server).passOn},
	{name: "CompleteMultipartUpload", method: "POST", level: onObject, selector: "uploadId", effect: changesObject, allow: mayWrite, serve: (*Server).passDocument},
	{name: "AbortMultipartUpload", method: "DELETE", level: onObject, selector: "uploadId", effect: managesUpload, allow: mayWrite, serve: (*Server).passOn},
}

// readsObject reports whether op is GetObject or HeadObject.
func (op *operation) readsObject() bool { return op.refuses != nil }

// kind says how a call counts in the node's figures.
func (op *operation) kind() lake.Call {
	switch {
	case op.effect != reads:
		return lake.CallWrite
	case op.method == http.MethodHead:
		return lake.CallHead
	case op.level == onBucket:
		return lake.CallList
	default:
		return lake.CallGet
	}
}

func route(r *request) (*operation, error) {
	method, level, copies := r.x.Request.Method(), r.level(), r.header(copySourceHeader) != nil
	for i := range operations {
		op := &operations[i]
		if op.method == string(method) && op.level == level && op.copies == copies && op.takesQuery(r) {
			return op, nil
		}
	}
	var names []string
	for name := range r.query.All() {
		if !isIncidental(name) {
			names = append(names, string(name))
		}
	}
	if len(names) > 0 {
		return nil, fmt.Errorf("%w: %.16s with the parameters %.64q", lake.ErrUnsupported, method, names[:min(len(names), 8)])
	}
	return nil, failf(http.StatusMethodNotAllowed, "MethodNotAllowed", "%.16s is not allowed on this path", method)
}

func (op *operation) takesQuery(r *request) bool {
	if op.refuses != nil {
		return !slices.ContainsFunc(op.refuses, r.query.Has)
	}
	for name := range r.query.All() {
		if !isIncidental(name) && string(name) != op.selector && !slices.Contains(op.params, string(name)) {
			return false
		}
	}
	return op.selector == "" || r.query.Has(op.selector)
}

// isIncidental reports whether a query parameter has no bearing on the choice of operation: it is
// a signature, a header moved into the URL, or a client's note to itself.
func isIncidental(name []byte) bool {
	switch string(name) {
	case "AWSAccessKeyId", "Signature", "Expires":
		return true
	}
	return bytes.HasPrefix(name, []byte("x-")) || bytes.HasPrefix(name, []byte("X-")) || bytes.HasPrefix(name, []byte("response-"))
}

func anyKey(*request) error     { return nil }
func mayRead(r *request) error  { return r.signed.Caller.Check(auth.Read, r.path) }
func mayWrite(r *request) error { return r.signed.Caller.Check(auth.Write, r.path) }

// maySee needs some right somewhere in the bucket.
func maySee(r *request) error {
	if r.signed.Caller.MaySee(r.path) {
		return nil
	}
	return mayRead(r)
}

func mayCopy(r *request) error {
	if err := mayWrite(r); err != nil {
		return err
	}
	source, _, err := r.copySource()
	if err != nil {
		return err
	}
	return r.signed.Caller.Check(auth.Read, source.path)
}

func mayList(r *request) error { return r.checkListing(auth.Read) }

func mayListUploads(r *request) error {
	if r.checkListing(auth.Write) == nil {
		return nil
	}
	return mayList(r)
}

// checkListing needs the right on some of the keys that start with the prefix.
func (r *request) checkListing(right auth.Right) error {
	prefix := r.param("prefix")
	if err := checkPrefix(prefix); err != nil {
		return err
	}
	if all, some := covered(r.signed.Caller, right, r.path.Mount(), prefix); all || len(some) > 0 {
		return nil
	}
	return fmt.Errorf("%w: key %s may not list %q", lake.ErrDenied, r.signed.Caller.Name, r.path.Mount()+"/"+prefix)
}
