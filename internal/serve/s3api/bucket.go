package s3api

import (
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
	for m := range s.cfg.Node.Mounts().All() {
		if r.signed.Caller.MaySee(m.Path("")) && strings.HasPrefix(m.Name, r.param("prefix")) {
			result.Buckets.Bucket = append(result.Buckets.Bucket, bucket{m.Name, timestamp(time.Unix(0, 0))})
		}
	}
	answerXML(r.x, http.StatusOK, nil, result)
	return nil
}

// headBucket doesn't ask the origin, so clients that probe first can still read hits while it is down.
func (s *Server) headBucket(r *request) error {
	if _, err := s.cfg.Node.Mounts().Get(r.path.Mount()); err != nil {
		return err
	}
	r.x.Answer(http.StatusOK, []byte("X-Amz-Bucket-Region: us-east-1\r\n"), nil)
	return nil
}

// getBucketLocation gives the empty location, which means us-east-1. A signature may name any region.
func (s *Server) getBucketLocation(r *request) error {
	if _, err := s.cfg.Node.Mounts().Get(r.path.Mount()); err != nil {
		return err
	}
	answerXML(r.x, http.StatusOK, nil, struct {
		XMLName xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ LocationConstraint"`
	}{})
	return nil
}

// createBucket makes nothing. Some clients call it before a write, and go on if the bucket is theirs.
func (s *Server) createBucket(r *request) error {
	if _, err := s.cfg.Node.Mounts().Get(r.path.Mount()); err != nil {
		return failf(http.StatusForbidden, "AccessDenied", "a bucket is a mount, which only the node's settings can make")
	}
	return failf(http.StatusConflict, "BucketAlreadyOwnedByYou", "the mount exists")
}
