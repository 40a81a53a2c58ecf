package node

import (
	"encoding/json"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

const endpointsNote = "endpoints"

// endpoints says which store each cached bucket's files came from. Pages are known by their origin
// URI, which doesn't say that, and two stores may give one ETag to different bytes.
type endpoints struct {
	// Mounts has the names, URIs and endpoints of the S3 mounts in force.
	Mounts []endpointMount `json:"mounts"`
	// Unmounted has the endpoints of the buckets that have files here, but no mount any more.
	Unmounted map[string]string `json:"unmounted,omitempty"`
}

type endpointMount struct {
	Name     string `json:"name"`
	URI      string `json:"uri"`
	Endpoint string `json:"endpoint,omitempty"`
}

// finder returns a function that gives a bucket's endpoint, if that is known.
func (e endpoints) finder() func(bucket string) (string, bool) {
	specs := make([]lake.Mount, len(e.Mounts))
	for i, m := range e.Mounts {
		specs[i] = lake.Mount{Name: m.Name, URI: m.URI, Endpoint: m.Endpoint}
	}
	mounts, _ := lake.NewMounts(specs...) // they were a set before
	return func(bucket string) (string, bool) {
		for m := range mounts.OfBucket(bucket) {
			return m.Endpoint, true
		}
		endpoint, ok := e.Unmounted[bucket]
		return endpoint, ok
	}
}

// dropMovedBuckets drops the files of each bucket that mounts have at another endpoint than they came
// from, in this run or an earlier one. Only New and SetMounts call it.
func (n *Node) dropMovedBuckets(mounts lake.Mounts) {
	before, now := n.mounts.endpoints, endpoints{Unmounted: map[string]string{}}
	if note := n.TakeNotes(endpointsNote)[""]; note != nil {
		_ = json.Unmarshal(note, &before) // notes have checksums
	}
	for m := range mounts.All() {
		if scheme, _, _ := m.Root(); scheme == "s3" {
			now.Mounts = append(now.Mounts, endpointMount{m.Name, m.URI, strings.TrimSuffix(m.Endpoint, "/")})
		}
	}

	var moved []Purge
	wasAt, isAt := before.finder(), now.finder()
	for bucket := range n.cachedBuckets() {
		was, known := wasAt(bucket)
		switch is, mounted := isAt(bucket); {
		case known && !mounted:
			now.Unmounted[bucket] = was
		case known && was != is:
			n.log.Info("dropping the files of a bucket that is now at another endpoint", "bucket", bucket, "was", was, "is", is)
			moved = append(moved, Purge{URI: "s3://" + bucket})
		}
	}
	n.PurgeAll(moved)
	if n.mounts.endpoints = now; len(before.Mounts)+len(before.Unmounted)+len(now.Mounts) > 0 {
		note, _ := json.Marshal(now) // strings always encode
		n.SetNote(endpointsNote, note)
	}
}

func (n *Node) cachedBuckets() map[string]bool {
	buckets := map[string]bool{}
	for _, e := range n.catalog.Entries() {
		if rest, ok := strings.CutPrefix(e.URI, "s3://"); ok {
			buckets[lake.Path(rest).Mount()] = true
		}
	}
	return buckets
}
