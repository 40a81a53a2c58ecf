package s3api

import (
	"cmp"
	"encoding/xml"
	"net/http"
	"strings"
	"time"
)

func (s *Server) listBuckets(r *request) error {
	type bucket struct {
		Name         string
		CreationDate timestamp
	}
	result := struct {
		XMLName xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ ListAllMyBucketsResult"`
		Owner   owner
		Buckets struct{ Bucket []bucket }
	}{Owner: owner{"lakecache", "lakecache"}}
	mounts, err := s.cfg.Node.ListMounts(r.x.Context())
	if err != nil {
		return err
	}
	for _, m := range mounts {
		if r.signed.Caller.MaySee(m.Path("")) && strings.HasPrefix(m.Name, r.param("prefix")) {
			result.Buckets.Bucket = append(result.Buckets.Bucket, bucket{m.Name, timestamp(time.Unix(0, 0))})
		}
	}
	answerXML(r.x, http.StatusOK, nil, result)
	return nil
}

// checkBucket fails if there is no such mount, or its origin says that there is no such bucket. An origin
// that is down doesn't count, so clients that probe first can still read hits.
func (s *Server) checkBucket(r *request) error {
	_, o, err := s.s3OriginOf(r.path.Mount())
	if o != nil {
		err = o.CheckBucket(r.x.Context())
	}
	return err
}

func (s *Server) headBucket(r *request) error {
	if err := cmp.Or(s.checkBucket(r), s.checkOwner(r)); err != nil {
		return err
	}
	r.x.Answer(http.StatusOK, []byte("X-Amz-Bucket-Region: us-east-1\r\n"), nil)
	return nil
}

// getBucketLocation gives the empty location, which means us-east-1. A signature may name any region.
func (s *Server) getBucketLocation(r *request) error {
	if err := cmp.Or(s.checkBucket(r), s.checkOwner(r)); err != nil {
		return err
	}
	answerXML(r.x, http.StatusOK, nil, struct {
		XMLName xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ LocationConstraint"`
	}{})
	return nil
}

// createBucket makes nothing. Some clients call it before a write, and go on if the bucket is theirs.
func (s *Server) createBucket(r *request) error {
	if s.checkBucket(r) != nil {
		return failf(http.StatusForbidden, "AccessDenied", "the cache makes no buckets: make it at the origin, and mount it in the node's settings")
	}
	return failf(http.StatusConflict, "BucketAlreadyOwnedByYou", "the mount exists")
}
