package lake

import (
	"errors"
	"strings"
)

// IsWildcard reports whether m stands for many mounts, as "team-*=s3://team-*" does. What the "*"
// matches in a name takes its place in the bucket.
func (m *Mount) IsWildcard() bool { return strings.Contains(m.Name, "*") }

func (m *Mount) checkWildcard() error {
	scheme, bucket, folder := m.Root()
	switch {
	case !m.IsWildcard() && scheme == "s3" && strings.Contains(bucket, "*"):
		return errors.New("a bucket with a * needs a name with one, as in team-*=s3://team-*")
	case !m.IsWildcard():
		return nil
	case scheme != "s3" || !validName(bucket, true) || !strings.Contains(bucket, "*") || strings.Contains(folder, "*"):
		return errors.New("a name with a * needs an s3:// URI with one * in its bucket, as in team-*=s3://team-*")
	}
	return nil
}

// forBucket returns the mount through which m reaches an S3 bucket, or nil: m itself, or one that it
// stands for.
func (m *Mount) forBucket(bucket string) *Mount {
	switch scheme, own, _ := m.Root(); {
	case scheme != "s3":
		return nil
	case m.IsWildcard():
		return m.expand(own, bucket)
	case own == bucket:
		return m
	}
	return nil
}

// expand returns the mount that a wildcard stands for if text matches pattern, which is its name or
// its bucket, and otherwise nil.
func (m *Mount) expand(pattern, text string) *Mount {
	before, after, _ := strings.Cut(pattern, "*")
	middle, starts := strings.CutPrefix(text, before)
	middle, ends := strings.CutSuffix(middle, after)
	if !starts || !ends || middle == "" {
		return nil
	}
	middle = strings.Clone(middle) // text may lie in a request's buffer
	name, uri := strings.Replace(m.Name, "*", middle, 1), strings.Replace(m.URI, "*", middle, 1)
	_, bucket, _ := m.Root()
	if bucket = strings.Replace(bucket, "*", middle, 1); !validName(name, false) || !validName(bucket, false) || isAdminRoute(bucket) {
		return nil
	}
	one := *m
	one.Name, one.URI, one.Wildcard = name, uri, m.Name
	return &one
}

// isAdminRoute reports whether MinIO or Ceph serves its administration where that bucket would be. A call
// on such a "bucket" would be signed with the node's credentials.
func isAdminRoute(bucket string) bool { return bucket == "minio" || bucket == "admin" }

// Reach returns the origin URI that all of m's files are within. For a wildcard that is the empty
// one, which holds everything.
func (m *Mount) Reach() string {
	if m.IsWildcard() {
		return ""
	}
	return m.URI
}
