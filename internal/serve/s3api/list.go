package s3api

import (
	"cmp"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// maxKeys bounds the keys of one listing page, and of one DeleteObjects.
const maxKeys = 1000

// A listResult is the answer to either version of ListObjects. Each leaves the other's fields out.
type listResult struct {
	XMLName      xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ ListBucketResult"`
	Name         string
	Prefix       string
	Delimiter    string `xml:",omitempty"`
	MaxKeys      int
	EncodingType string `xml:",omitempty"`
	IsTruncated  bool

	Marker     *string
	NextMarker string `xml:",omitempty"`

	KeyCount              *int
	StartAfter            string `xml:",omitempty"`
	ContinuationToken     string `xml:",omitempty"`
	NextContinuationToken string `xml:",omitempty"`

	Contents       []listedObject
	CommonPrefixes []struct{ Prefix string }

	fields  http1.Fields
	lastKey string // where the next page begins, not encoded; empty if there is none
}

type listedObject struct {
	Key               string
	LastModified      timestamp
	ETag              string
	ChecksumAlgorithm string `xml:",omitempty"`
	ChecksumType      string `xml:",omitempty"`
	Size              int64
	Owner             *owner
	StorageClass      string
}

func (l *listResult) addObject(e *lake.Entry, withOwner bool) {
	listed := e.Object
	if listed == nil {
		listed = &lake.ListedObject{ModTime: e.ModTime, OwnerID: e.Owner, OwnerName: e.Owner}
	}
	object := listedObject{
		Key: l.encode(e.Key), LastModified: timestamp(listed.ModTime), ETag: `"` + e.Tag + `"`, Size: e.Length,
		ChecksumAlgorithm: listed.ChecksumAlgorithm, ChecksumType: listed.ChecksumType, StorageClass: cmp.Or(listed.StorageClass, "STANDARD"),
	}
	if withOwner && listed.OwnerID+listed.OwnerName != "" {
		object.Owner = &owner{listed.OwnerID, listed.OwnerName}
	}
	l.Contents = append(l.Contents, object)
}

func (l *listResult) encode(key string) string {
	if l.EncodingType == "" {
		return key
	}
	return escapeKey(key)
}

func (s *Server) listObjects(r *request) error {
	result, err := s.list(r, r.param("marker"))
	if err != nil {
		return err
	}
	result.Marker, result.NextMarker = new(result.encode(r.param("marker"))), result.encode(result.lastKey)
	answerXML(r.x, http.StatusOK, result.fields, result)
	return nil
}

// listObjectsV2 makes its tokens from keys alone, so any node can give the next page.
func (s *Server) listObjectsV2(r *request) error {
	if r.param("list-type") != "2" {
		return fmt.Errorf("%w: list-type must be 2", lake.ErrInvalid)
	}
	after, token := r.param("start-after"), r.param("continuation-token")
	if token != "" {
		key, err := base64.RawURLEncoding.DecodeString(token)
		if err != nil || !utf8.Valid(key) {
			return fmt.Errorf("%w: the continuation token is not one that a listing gave", lake.ErrInvalid)
		}
		after = string(key)
	}
	result, err := s.list(r, after)
	if err != nil {
		return err
	}
	result.KeyCount = new(len(result.Contents) + len(result.CommonPrefixes))
	result.StartAfter, result.ContinuationToken = result.encode(r.param("start-after")), token
	result.NextContinuationToken = base64.RawURLEncoding.EncodeToString([]byte(result.lastKey))
	answerXML(r.x, http.StatusOK, result.fields, result)
	return nil
}

// list fills in what the two versions share.
func (s *Server) list(r *request, after string) (*listResult, error) {
	q := origin.Query{Prefix: r.param("prefix"), Delimiter: r.param("delimiter"), After: after, Limit: maxKeys}
	if text := r.param("max-keys"); text != "" {
		limit, err := strconv.Atoi(text)
		if err != nil || limit < 0 {
			return nil, fmt.Errorf("%w: max-keys must be a number that is not negative", lake.ErrInvalid)
		}
		q.Limit = min(limit, maxKeys)
	}
	result := &listResult{Name: r.path.Mount(), MaxKeys: q.Limit, EncodingType: strings.ToLower(r.param("encoding-type"))}
	if result.EncodingType != "" && result.EncodingType != "url" {
		return nil, fmt.Errorf("%w: encoding-type must be url", lake.ErrInvalid)
	}
	result.Prefix, result.Delimiter = result.encode(q.Prefix), result.encode(q.Delimiter)

	if _, err := s.cfg.Node.Mounts().Get(r.path.Mount()); err != nil {
		return nil, err
	}
	if err := s.checkOwner(r); err != nil {
		return nil, err
	}
	l := &lister{node: s.cfg.Node, read: r.counted(r.path)}
	stop := r.watchClient()
	page, err := r.listVisible(l, q)
	if stop(); err != nil {
		return nil, err
	}
	if l.stale {
		result.fields = addStale(nil, l.staleAge)
	}

	withOwner := r.op.selector == "" || strings.EqualFold(r.param("fetch-owner"), "true")
	for i := range page.Entries {
		if e := &page.Entries[i]; e.Mode.IsDir() {
			result.CommonPrefixes = append(result.CommonPrefixes, struct{ Prefix string }{result.encode(e.Key)})
		} else {
			result.addObject(e, withOwner)
		}
	}
	if result.IsTruncated = page.Truncated; page.Truncated {
		result.lastKey = page.Entries[len(page.Entries)-1].Key
	}
	return result, nil
}

// checkPrefix refuses a prefix that could be taken to leave its folder. The last segment may be
// the start of a longer name.
func checkPrefix(prefix string) error {
	if len(prefix) > lake.MaxPathBytes {
		return fmt.Errorf("%w: prefix of %d bytes is over the limit of %d", lake.ErrInvalid, len(prefix), lake.MaxPathBytes)
	}
	segments := strings.Split(prefix, "/")
	if folders := segments[:len(segments)-1]; slices.Contains(folders, "..") || slices.Contains(folders, ".") {
		return fmt.Errorf(`%w: prefix %q has a "." or ".." segment`, lake.ErrInvalid, prefix)
	}
	return nil
}
