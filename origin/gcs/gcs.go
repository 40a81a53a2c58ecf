// Package gcs is the origin for a bucket, or a folder in one, on Google Cloud Storage. It reads and
// lists, with Application Default Credentials unless the mount names others.
//
// A version is an object's generation and length. Reads are pinned to it, and the answer is checked too.
package gcs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	// Google's client of the JSON API has the three calls that we need, and adds 112 packages to the
	// build. cloud.google.com/go/storage adds 350, or 192 with its disable_grpc_modules tag.
	"google.golang.org/api/storage/v1"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/flat"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

const (
	maxPageKeys  = 1000
	maxNameBytes = 1024
)

// New returns the origin of a gs:// mount, which is an [origin.Streamer] too. It leaves the network alone
// until the first call.
func New(m *lake.Mount) (o origin.Origin, err error) {
	s, err := newStore(m)
	if err == nil {
		o, err = flat.New(m, s, maxPageKeys)
	}
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", m.Name, err)
	}
	return o, nil
}

// A store is a [flat.Store].
type store struct {
	bucket  string
	objects *storage.ObjectsService
	client  remote.Client
}

func newStore(m *lake.Mount) (*store, error) {
	_, bucket, _ := m.Root()
	if bucket == "" || strings.Contains(bucket, "*") {
		return nil, errors.New("the URI must name one bucket, as in gs://bucket/folder")
	}
	endpoint, err := remote.ParseEndpoint(cmp.Or(m.Endpoint, "https://storage.googleapis.com"))
	if err != nil {
		return nil, err
	}
	t, err := newTransport(m.Credentials)
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: t, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	base := strings.TrimSuffix(endpoint.String(), "/storage/v1") + "/storage/v1/"
	service, err := storage.NewService(context.Background(), option.WithHTTPClient(client), option.WithEndpoint(base))
	if err != nil {
		return nil, err
	}
	return &store{bucket: bucket, objects: service.Objects, client: t.client}, nil
}

func (s *store) Close() error {
	s.client.CloseIdleConnections()
	return nil
}

func (s *store) Head(ctx context.Context, name string) (flat.Object, error) {
	if len(name) > maxNameBytes {
		return flat.Object{}, errLongName
	}
	object, err := s.objects.Get(s.bucket, name).Fields("generation,size,updated,contentType,contentEncoding").Context(ctx).Do()
	if err != nil {
		return flat.Object{}, translate(err)
	}
	return describe(object), nil
}

func describe(o *storage.Object) flat.Object {
	updated, _ := time.Parse(time.RFC3339, o.Updated) // the version doesn't rest on it
	object := flat.Object{Length: int64(o.Size), ModTime: updated, ContentType: o.ContentType, Encoding: encoding(o.ContentEncoding)}
	if o.Generation != 0 {
		object.Revision = strconv.FormatInt(o.Generation, 10)
	}
	return object
}

func encoding(name string) string {
	if name == "identity" {
		return ""
	}
	return name
}

func (s *store) Get(ctx context.Context, name, revision string, r lake.Range) (object flat.Object, sent flat.Extent, _ io.ReadCloser, err error) {
	if len(name) > maxNameBytes {
		return object, sent, nil, errLongName
	}
	call := s.objects.Get(s.bucket, name).Context(ctx)
	call.Header().Set("Range", flat.RangeHeader(r))
	if revision != "" {
		generation, err := strconv.ParseInt(revision, 10, 64)
		if err != nil {
			return object, sent, nil, lake.ErrChanged
		}
		// Not Generation, which would read on from a bucket that keeps old versions.
		call.IfGenerationMatch(generation)
	}
	resp, err := call.Download()
	if err != nil {
		return object, sent, nil, translate(err)
	}
	h := resp.Header.Get
	object = flat.Object{Revision: h("X-Goog-Generation"), ContentType: h("Content-Type"), Encoding: encoding(h("Content-Encoding"))}
	object.ModTime, _ = http.ParseTime(h("Last-Modified")) // the version doesn't rest on it
	sent, err = flat.ParseExtent(h("Content-Range"), resp.ContentLength)
	if stored := h("X-Goog-Stored-Content-Encoding"); stored != "" && encoding(stored) != object.Encoding {
		err = fmt.Errorf("%w: the object was packed or unpacked on its way, as a proxy may do", lake.ErrUnsupported)
	}
	if err != nil {
		resp.Body.Close()
		return object, sent, nil, err
	}
	object.Length = sent.Length
	return object, sent, resp.Body, nil
}

func (s *store) Page(ctx context.Context, r flat.PageRequest) (flat.Page, error) {
	if len(r.Prefix) > maxNameBytes {
		return flat.Page{}, nil
	}
	call := s.objects.List(s.bucket).Prefix(r.Prefix).MaxResults(int64(r.Limit)).Fields("nextPageToken,prefixes,items(name,generation,size,updated)")
	if r.Delimiter != "" {
		call.Delimiter(r.Delimiter)
	}
	if r.After != "" {
		call.StartOffset(r.After)
	}
	if r.Token != "" {
		call.PageToken(r.Token)
	}
	answer, err := call.Context(ctx).Do()
	if err = translate(err); errors.Is(err, lake.ErrNotFound) {
		return flat.Page{}, fmt.Errorf("bucket %s: %w", s.bucket, lake.ErrNoBucket)
	} else if err != nil {
		return flat.Page{}, err
	}
	page := flat.Page{More: answer.NextPageToken != "", Next: answer.NextPageToken}
	for _, object := range answer.Items {
		page.Files = append(page.Files, describe(object).Entry(object.Name))
	}
	for _, prefix := range answer.Prefixes {
		page.Folders = append(page.Folders, lake.Entry{Key: prefix, Info: flat.FolderInfo()})
	}
	return page, nil
}

var errLongName = fmt.Errorf("%w: the name is over GCS's limit of %d bytes", lake.ErrInvalid, maxNameBytes)

func translate(err error) error {
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		return &remote.Refusal{Status: answer.Code, Message: cmp.Or(answer.Message, strings.TrimSpace(answer.Body), http.StatusText(answer.Code))}
	} else if err != nil {
		return remote.Unreachable(err)
	}
	return nil
}
