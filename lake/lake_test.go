package lake_test

import (
	"errors"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lakecache/lakecache/lake"
)

func mounts(t testing.TB, specs ...string) lake.Mounts {
	t.Helper()
	var all []lake.Mount
	for _, spec := range specs {
		m, err := lake.ParseMount(spec)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, m)
	}
	set, err := lake.NewMounts(all...)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestResolve(t *testing.T) {
	set := mounts(t, "lake=HDFS://NN:8020/warehouse/", "sales=hdfs://nn:8020/warehouse/sales", "b=s3a://bucket", "root=/")
	for given, want := range map[string]any{
		"lake/a b/100%+=日本":                    lake.Path("lake/a b/100%+=日本"),
		"/lake/a/":                             lake.Path("lake/a"),
		"lake":                                 lake.Path("lake"),
		"lake/s3://x":                          lake.ErrInvalid,
		"hdfs://nn:8020/warehouse/a%20b":       lake.Path("lake/a%20b"),
		"hdfs://nn:8020/warehouse":             lake.Path("lake"),
		"hdfs://nn:8020/warehouse/sales/f":     lake.Path("sales/f"),
		"hdfs://nn:8020/warehouse/sales_pii/f": lake.Path("lake/sales_pii/f"),
		"s3://bucket/k":                        lake.Path("b/k"),
		"S3A://bucket/k":                       lake.Path("b/k"),
		"file:/etc/x":                          lake.Path("root/etc/x"),
		"hdfs://nn:8020/warehouse2/f":          lake.ErrUnknownMount,
		"s3://bucket2/k":                       lake.ErrUnknownMount,
		"other/f":                              lake.ErrUnknownMount,
		"hdfs://nn:8020/warehouse/../etc":      lake.ErrInvalid,
		"lake/../b/k":                          lake.ErrInvalid,
		"lake/./f":                             lake.ErrInvalid,
		"lake//f":                              lake.ErrInvalid,
		"lake/\x00":                            lake.ErrInvalid,
		"lake/\xff":                            lake.ErrInvalid,
		"":                                     lake.ErrInvalid,
		"lake/" + strings.Repeat("x", 4<<10):   lake.ErrInvalid,
	} {
		got, err := set.Resolve(given)
		if kind, ok := want.(error); ok && !errors.Is(err, kind) || !ok && got != want {
			t.Errorf("%.50q gives %q and %v, want %v", given, got, err, want)
		}
	}
}

func TestWildcards(t *testing.T) {
	set := mounts(t, "*=s3://*", "team-*=s3://corp-*-data/w?writable", "sales=s3://sales/public", "far=s3://remote?endpoint=http://other")
	for given, want := range map[string]string{
		"logs/k":               "logs/k s3://logs *",
		"s3a://logs/k":         "logs/k s3://logs *",
		"team-a/k":             "team-a/k s3://corp-a-data/w team-*",
		"s3://corp-a-data/w/k": "team-a/k s3://corp-a-data/w team-*",
		"s3://corp-a-data/x/k": "corp-a-data/x/k s3://corp-a-data *",
		"team-/k":              "team-/k s3://team- *",
		"s3://sales/public/k":  "sales/k s3://sales/public ",
		"s3://remote/k":        "far/k s3://remote ",

		"s3://sales/private/k":  "", // another mount has the name
		"s3://team-a/k":         "",
		"remote/k":              "", // another mount has the bucket elsewhere
		"minio/admin/v3/info":   "", // the store's own routes
		"s3://admin/user":       "",
		"team-*/k":              "",
		"*/k":                   "",
		"s3://*/k":              "",
		"a@b/k":                 "",
		"hdfs://logs/k":         "",
		strings.Repeat("a", 64): "",
	} {
		p, err := set.Resolve(given)
		if err != nil {
			if want != "" || !errors.Is(err, lake.ErrUnknownMount) {
				t.Errorf("%q gives %q and %v, want %q", given, p, err, want)
			}
		} else if m, _ := set.Get(p.Mount()); string(p)+" "+m.URI+" "+m.Wildcard != want || m.Writable != (m.Wildcard == "team-*") {
			t.Errorf("%q gives %q in %+v, want %q", given, p, m, want)
		}
	}
}

func FuzzResolve(f *testing.F) {
	set := mounts(f, "lake=hdfs://nn:8020/warehouse", "b=s3://bucket", "t-*=s3://team-*/w", "*=s3://*")
	for _, seed := range []string{"t-a/k", "s3://team-a/w/k", "s3://b/k", "lake/a", "/b/k/", "hdfs://nn:8020/warehouse/a/../b", "s3a://bucket//k"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		p, err := set.Resolve(given)
		if err != nil {
			return
		}
		m, err := set.Get(p.Mount())
		if err != nil || path.Clean(string(p)) != string(p) || !filepath.IsLocal(string(p)) {
			t.Fatalf("%q gives %q: %v", given, p, err)
		}
		// Another mount may reach the same file.
		uri := m.FileURI(p.Key())
		again, err := set.Resolve(uri)
		if other, _ := set.Get(again.Mount()); err != nil && len(uri) < lake.MaxPathBytes || err == nil && other.FileURI(again.Key()) != uri {
			t.Fatalf("%q comes back from its URI as %q: %v", p, again, err)
		}
	})
}

func TestAzureSpellingsAreOnePlace(t *testing.T) {
	set := mounts(t, "az=wasbs://box@Acme.blob.core.windows.net/w")
	for _, root := range []string{"abfss://box@acme.dfs", "abfs://box@acme.dfs", "wasb://box@acme.blob", "WASBS://box@ACME.blob"} {
		if p, err := set.Resolve(root + ".core.windows.net/w/A.blob.b"); p != "az/A.blob.b" {
			t.Errorf("%s gives %q: %v", root, p, err)
		}
	}
	if p, err := set.Resolve("abfss://other@acme.dfs.core.windows.net/w/f"); !errors.Is(err, lake.ErrUnknownMount) {
		t.Errorf("another container gives %q: %v", p, err)
	}
}

func TestParseMount(t *testing.T) {
	m, err := lake.ParseMount("b = s3://bucket/p=1?Writable&revalidate-after=Never&endpoint=http://127.0.0.1:9000&public_only=FALSE")
	if err != nil || m.URI != "s3://bucket/p=1" || !m.Writable || m.PublicOnly || *m.RevalidateAfter != lake.Never || m.Endpoint != "http://127.0.0.1:9000" {
		t.Errorf("got %+v: %v", m, err)
	}
	if m, err := lake.ParseMount("d=/data/what?/"); err != nil || m.URI != "file:///data/what?" {
		t.Errorf("a plain folder gives %q: %v", m.URI, err)
	}
	for spec, want := range map[string]string{
		"hdfs://nn/x":                     "NAME=URI",
		"a/b=/x":                          "NAME=URI",
		"a=":                              "NAME=URI",
		"a=://x":                          "start with a scheme",
		"a=gs://id:hunter2/hunter2@b":     "credentials",
		"a=abfss://c:hunter2@account":     "credentials",
		"a=webhdfs://me:hunter2@nn":       "credentials",
		"a=gs://b?credentials=hunter2":    "whole path of a file",
		"a=s3://b?credentials=none":       "no credentials option",
		"a=s3:///x":                       "no bucket",
		"a=file://data":                   "three slashes",
		"a=s3://id:hunter2@b":             "credentials",
		"a=s3://id:hunter2/hunter2@b":     "credentials",
		"a=s3://b?immutable_for=never":    "not a duration",
		"a=s3://b?list_for":               "not a duration",
		"a=s3://b?stale_if_error=-1h":     "not a duration",
		"a=s3://b?immutable=[a":           "not a pattern",
		"a=s3://b?immutable=s3://b/*":     "is a URI",
		"a=s3://b?profile":                "name of a profile",
		"a=s3://b?role_arn=reader":        "not an ARN",
		"a=s3://b?authorize":              "neither origin nor keys",
		"a=hdfs://nn?authorize=origin":    "s3:// origins only",
		"a=s3://team-*":                   "needs a name with one",
		"a-*=s3://team":                   "one * in its bucket",
		"a-*=s3://*-*":                    "one * in its bucket",
		"*=s3://b/*":                      "one * in its bucket",
		"*=/data/*":                       "needs an s3:// URI",
		"*-*=s3://*":                      "at most one '*'",
		"a=s3://a/x - b=s3://b":           "runs into another",
		"a=s3://a - b=s3://b":             "runs into another",
		"a=s3://a&authorize=origin":       "options follow a ?",
		"a=s3://a?region=r,writable":      "& between options",
		"a=s3://a?endpoint=h?profile=p":   "& between options",
		"a=s3://b?writeable":              "known:",
		"a=s3://b?writable=maybe":         "neither true nor false",
		"a=s3://b?revalidate_after=-1s":   "not a duration",
		"a=s3://b?revalidate_after=1 day": "not a duration",
	} {
		if _, err := lake.ParseMount(spec); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %q", spec, err, want)
		}
	}
	for _, pair := range [][2]lake.Mount{
		{{Name: "a", URI: "s3://x"}, {Name: "a", URI: "s3://y"}},
		{{Name: "a", URI: "s3://x/1"}, {Name: "b", URI: "s3://x/2", Endpoint: "http://other"}},
	} {
		if _, err := lake.NewMounts(pair[:]...); err == nil {
			t.Errorf("%+v are accepted together", pair)
		}
	}
}

func TestOptionsOfFreshnessAndCredentials(t *testing.T) {
	m, err := lake.ParseMount("b=s3://b?immutable_for=1h&immutable=*.orc&Immutable=old/&list-for=30s&stale_if_error=0" +
		"&profile=p&role_arn=arn:aws:iam::1:role/r&requester_pays&authorize=Origin")
	if err != nil || *m.ImmutableFor != time.Hour || m.Immutable.String() != "*.orc old/" || *m.ListFor != 30*time.Second || *m.StaleIfError != 0 ||
		m.Profile != "p" || m.RoleARN != "arn:aws:iam::1:role/r" || !m.RequesterPays || !m.AuthorizeAtOrigin || m == (lake.Mount{}) {
		t.Errorf("got %+v: %v", m, err)
	}
}

func TestGlobs(t *testing.T) {
	globs, err := lake.ParseGlobs("*.{orc,avro}", "old/", "/top", "sales/**/0*_0")
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]bool{
		"a.orc": true, "t/d=1/a.avro": true, "a.orc/_SUCCESS": false, "a.csv": false,
		"old/t/a.csv": true, "older/a": false, "t/old/a": false, "top": true, "t/top": false,
		"sales/000000_0": true, "sales/t/d=1/000000_0": true, "t/sales/000000_0": false,
	} {
		if globs.Match(key) != want || (lake.Globs{}).Match(key) {
			t.Errorf("%q: want %v", key, want)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]lake.Size{
		"64KiB": 64 << 10, "500GB": 500e9, "10Gi": 10 << 30, " 50 gib ": 50 << 30, "1.5MB": 1.5e6, "0": 0,
		"-1GB": -1, "1,5GB": -1, "": -1, "10 parsecs": -1, "9EiB": -1,
	} {
		if got, err := lake.ParseSize(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q gives %d and %v, want %d", text, got, err, want)
		}
	}
}

func TestScope(t *testing.T) {
	s, err := lake.ParseScope("/Lake/Sales/Orders/Region=EU/day=1/")
	if err != nil || s.Table() != "lake/sales/orders" || s.Partition() != "Region=EU/day=1" {
		t.Errorf("got %q: %v", s, err)
	}
	if !s.Within("lake/sales") || !s.Within("") || !s.Within(s) || s.Within("lake/sal") {
		t.Errorf("%q isn't within whole segments", s)
	}
}

func TestWant(t *testing.T) {
	at := time.UnixMilli(1_700_000_000_250)
	exact := &lake.Info{Version: lake.Version{Tag: "t", Length: 5}, ModTime: at.Add(time.Microsecond)}
	coarse := &lake.Info{Version: exact.Version, ModTime: at.Truncate(time.Second), CoarseTime: true}
	for want, matches := range map[lake.Want][2]bool{
		{Tag: "t", Length: 5}:                          {true, true},
		{Tag: "u", ModTime: at, Length: 5}:             {false, false},
		{Tag: "t", Length: 6}:                          {false, false},
		{ModTime: at, Length: 5}:                       {true, true},
		{ModTime: at.Add(time.Millisecond), Length: 5}: {false, true},
		{ModTime: at.Add(time.Second), Length: 5}:      {false, false},
	} {
		if got := [2]bool{want.Matches(exact), want.Matches(coarse)}; got != matches {
			t.Errorf("%+v matches %v, want %v", want, got, matches)
		}
	}
}
