//go:build real

// Package s3_test runs the S3 origin against MinIO, and the S3 API against MinIO and real clients.
package s3_test

import (
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/origintest"
	"github.com/lakecache/lakecache/origin/s3"
	"github.com/lakecache/lakecache/test/minio"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openOrigin(t *testing.T, uri string) *s3.Origin {
	t.Helper()
	m, err := lake.ParseMount("lake=" + uri)
	must(t, err)
	o, err := s3.New(t.Context(), &m)
	must(t, err)
	t.Cleanup(func() { o.Close() })
	return o
}

func TestOrigin(t *testing.T) {
	minio.Setenv(t)
	server := minio.Start(t)
	bucketFor := func(t *testing.T) minio.Folder {
		return server.MakeBucket(t, strings.ToLower(strings.ReplaceAll(t.Name(), "/", "-")))
	}

	t.Run("Bucket", func(t *testing.T) {
		origintest.Run(t, func(t *testing.T) (origin.Origin, origintest.Store) {
			bucket := bucketFor(t)
			return openOrigin(t, bucket.URI(server.Endpoint)), bucket
		})
	})
	t.Run("Folder", func(t *testing.T) {
		origintest.Run(t, func(t *testing.T) (origin.Origin, origintest.Store) {
			bucket := bucketFor(t)
			must(t, bucket.Put("ware house/", nil))
			must(t, bucket.Put("ware house2/outside", []byte("not mounted")))
			folder := bucket.Sub("ware house")
			return openOrigin(t, folder.URI(server.Endpoint)), folder
		})
	})

	t.Run("Markers", func(t *testing.T) {
		bucket := bucketFor(t)
		must(t, bucket.Put("t/empty/", nil))
		o := openOrigin(t, bucket.URI(server.Endpoint))
		if info, err := o.Stat(t.Context(), "t/empty"); err != nil || !info.Mode.IsDir() {
			t.Errorf("a marker's folder is %+v, %v", info, err)
		}
		for folder, want := range map[string][]string{"t": {"t/empty"}, "t/empty": nil} {
			if entries, err := o.ReadDir(t.Context(), folder); err != nil || !slices.Equal(origintest.Keys(entries), want) {
				t.Errorf("folder %s holds %+v, %v; want %q", folder, entries, err, want)
			}
		}
	})

	t.Run("Refusals", func(t *testing.T) {
		_, err := openOrigin(t, "s3://absent?endpoint="+server.Endpoint).Stat(t.Context(), "")
		if !errors.Is(err, lake.ErrNotFound) || !strings.Contains(err.Error(), "NoSuchBucket") {
			t.Errorf("a missing bucket gives %v", err)
		}
		uri := bucketFor(t).URI(server.Endpoint)
		t.Setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret")
		if _, err := openOrigin(t, uri).Stat(t.Context(), "file"); !errors.Is(err, lake.ErrDenied) {
			t.Errorf("a wrong secret gives %v", err)
		}
	})
}

func TestStream(t *testing.T) {
	minio.Setenv(t)
	server := minio.Start(t)
	o := openOrigin(t, server.MakeBucket(t, "lake").URI(server.Endpoint))
	const content = "0123456789"
	rootOf(t, server).must("PUT /lake/file", content,
		"Content-Type: text/csv", "X-Amz-Meta-Owner: ann", "X-Amz-Checksum-Crc32: poTHxg==")
	stated, err := o.Stat(t.Context(), "file")
	must(t, err)
	if want := lake.Headers("Content-Type: text/csv\r\nx-amz-meta-owner: ann\r\n").WithChecksums("x-amz-checksum-crc32: poTHxg==\r\n"); stated.Headers != want {
		t.Errorf("the headers are %q, want %q", stated.Headers, want)
	}

	for r, want := range map[origin.StreamRequest]string{
		{Range: lake.Range{Offset: 2, Length: 3}}:                          "234",
		{Range: lake.Range{Offset: 8, Length: 99}}:                         "89",
		{Range: lake.Range{Offset: 7, Length: math.MaxInt64 - 7}}:          "789",
		{Range: lake.Range{Offset: -3, Length: 2}}:                         "78",
		{Range: lake.Range{Offset: -99, Length: 99}}:                       content,
		{Range: lake.Range{Length: 4}, Checksums: true}:                    "0123",
		{Range: lake.Range{Offset: 1, Length: 1}, Version: stated.Version}: "1",
	} {
		stream, err := o.Stream(t.Context(), "file", r)
		must(t, err)
		got, err := io.ReadAll(stream.Body)
		must(t, errors.Join(err, stream.Body.Close()))
		info := stated
		if !r.Checksums {
			info.Headers = lake.Headers(info.Headers.Lines())
		}
		if string(got) != want || content[stream.Off:stream.End] != want || stream.Info != info {
			t.Errorf("%+v gives %q, and %+v", r, got, stream)
		}
	}
	for _, c := range []struct {
		key  string
		r    origin.StreamRequest
		want error
	}{
		{"file", origin.StreamRequest{Range: lake.Range{Offset: 10, Length: 1}}, lake.ErrRange},
		{"file", origin.StreamRequest{Range: lake.Range{Length: 1}, Version: lake.Version{Tag: "other", Length: 10}}, lake.ErrChanged},
		{"none", origin.StreamRequest{Range: lake.Range{Length: 1}}, lake.ErrNotFound},
		{"none", origin.StreamRequest{Range: lake.Range{Length: 1}, Version: stated.Version}, lake.ErrChanged},
	} {
		if _, err := o.Stream(t.Context(), c.key, c.r); !errors.Is(err, c.want) {
			t.Errorf("%s, %+v: got %v, want %v", c.key, c.r, err, c.want)
		}
	}
}
