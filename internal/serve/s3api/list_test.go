package s3api

import (
	"encoding/xml"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/origintest"
)

// listAll follows a listing of the mount "lake" to its end, in either version.
func (f *fixture) listAll(id string, v2 bool, q origin.Query) (keys []string) {
	f.t.Helper()
	params := url.Values{"prefix": {q.Prefix}, "delimiter": {q.Delimiter}, "max-keys": {fmt.Sprint(q.Limit)}, "encoding-type": {"url"}}
	if v2 {
		params.Set("list-type", "2")
		params.Set("start-after", q.After)
	} else {
		params.Set("marker", q.After)
	}
	decode := func(s string) string {
		s, err := url.QueryUnescape(s)
		must(f.t, err)
		return s
	}
	for {
		var page struct {
			Contents                          []string `xml:"Contents>Key"`
			Prefixes                          []string `xml:"CommonPrefixes>Prefix"`
			IsTruncated                       bool
			KeyCount                          int
			NextMarker, NextContinuationToken string
		}
		must(f.t, xml.Unmarshal([]byte(f.doAs(id, "GET /lake/?"+params.Encode()).wantParts(200).body), &page))
		start := len(keys)
		for _, key := range append(page.Contents, page.Prefixes...) {
			keys = append(keys, decode(key))
		}
		slices.Sort(keys[start:])
		if n := len(keys) - start; n > q.Limit || page.IsTruncated && n < q.Limit || v2 && page.KeyCount != n {
			f.t.Fatalf("%+v: a page is %+v", q, page)
		}
		if !page.IsTruncated {
			return keys
		}
		params.Set("marker", decode(page.NextMarker))
		params.Set("continuation-token", page.NextContinuationToken)
	}
}

func TestListingsShowWhatTheKeyMayRead(t *testing.T) {
	f := newFixture(t).requireKeys()
	visible := []string{"a.b", "a/1", "a/2 +%", "a/x/y-1", "a/x/y-2", "b/c/1", "b/c/2", "b/d-1/x", "e/<é>\x01"}
	all := append([]string{"0", "a0", "a_pii/secret", "b/c_pii/secret", "b/d-1/y", "b/d-2", "f/g"}, visible...)
	for _, key := range all {
		f.put(key, []byte(key))
	}
	for id, keys := range map[string][]string{"admin": all, "scattered": visible} {
		for _, q := range []origin.Query{{}, {Prefix: "a"}, {Prefix: "a/"}, {Prefix: "b/"}, {Prefix: "b/d"}, {Prefix: "none"}, {After: "a/1"}, {After: "b/"}} {
			for _, q.Delimiter = range []string{"", "/", "-"} {
				for _, q.Limit = range []int{1, 2, 1000} {
					if got, want := f.listAll(id, q.Limit != 2, q), origintest.Select(keys, q); !slices.Equal(got, want) {
						t.Errorf("key %s, %+v:\n got %q\nwant %q", id, q, got, want)
					}
				}
			}
		}
	}
}

func TestListingsHideWhereSymlinksLead(t *testing.T) {
	f := newFixture(t).requireKeys()
	for _, key := range []string{"sales/a", "sales/z", "sales_pii/name-1", "sales_pii/name-2", "sales_pii/sub/x"} {
		f.put(key, []byte(key))
	}
	for link, target := range map[string]string{"file": "../sales_pii/name-1", "folder": "../sales_pii", "own": "a"} {
		must(t, os.Symlink(target, filepath.Join(f.dir, "sales", link)))
	}
	for _, delimiter := range []string{"", "/", "-"} {
		if got := f.listAll("sales", true, origin.Query{Prefix: "sales/", Delimiter: delimiter, Limit: 1}); !slices.Equal(got, []string{"sales/a", "sales/own", "sales/z"}) {
			t.Errorf("with delimiter %q: %q", delimiter, got)
		}
		if got := f.listAll("sales", true, origin.Query{Prefix: "sales/folder/", Delimiter: delimiter, Limit: 1}); len(got) > 0 {
			t.Errorf("under the link, with delimiter %q: %q", delimiter, got)
		}
	}
}

func TestListParameters(t *testing.T) {
	f := newFixture(t)
	f.put("<a&b>", []byte("abc"))
	f.do("GET /lake").wantParts(200, "<Key>&lt;a&amp;b&gt;</Key>", "<Size>3</Size>", "<Marker></Marker>", "<MaxKeys>1000</MaxKeys>")
	f.do("GET /lake?max-keys=5000").wantParts(200, "<MaxKeys>1000</MaxKeys>")
	f.do("GET /lake?list-type=2&max-keys=0").wantParts(200, "<KeyCount>0</KeyCount>", "<IsTruncated>false</IsTruncated>")
	for query, message := range map[string]string{
		"max-keys=-1": "max-keys", "max-keys=x": "max-keys", "encoding-type=hex": "encoding-type", "list-type=3": "list-type",
		"list-type=2&continuation-token=%21": "token", "prefix=a/%2e%2e/": `".."`,
	} {
		f.do("GET /lake?"+query).wantError(400, "InvalidArgument", message)
	}
}

func TestBuckets(t *testing.T) {
	f := newFixture(t).requireKeys()
	var buckets struct {
		Names []string `xml:"Buckets>Bucket>Name"`
	}
	must(t, xml.Unmarshal([]byte(f.doAs("sales", "GET /").body), &buckets))
	if !slices.Equal(buckets.Names, []string{"lake", "store"}) {
		t.Errorf("the key sees %q", buckets.Names)
	}
	f.doAs("sales", "HEAD /lake").want(200, "").wantHeader("X-Amz-Bucket-Region", "us-east-1")
	f.doAs("sales", "GET /lake?location").wantParts(200, "<LocationConstraint")
	f.doAs("sales", "PUT /store").wantError(409, "BucketAlreadyOwnedByYou", "")
	// A key can't tell another's mount from none.
	f.doAs("sales", "HEAD /frozen").wantError(403, "AccessDenied", "")
	f.doAs("sales", "HEAD /nowhere").wantError(403, "AccessDenied", "")
}
