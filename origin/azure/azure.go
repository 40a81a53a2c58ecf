// Package azure is the origin for a container, or a folder in one, on Azure Blob Storage or Data Lake
// Storage. It reads and lists, through the Blob API, which both kinds of account have.
//
// A version is a blob's ETag and length. Reads are pinned to it with If-Match, and the answer is checked too.
package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	// From 1.8.1, azblob brings Apache Arrow, some 35 packages, for a form of listing that we don't use.
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/flat"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

// New returns the origin of an abfss:// mount, which is an [origin.Streamer] too. It leaves the network
// alone until the first call.
func New(m *lake.Mount) (origin.Origin, error) { return newOrigin(m, remote.NewClient()) }

func newOrigin(m *lake.Mount, client remote.Client) (o origin.Origin, err error) {
	s := &store{client: client}
	s.login.Load = func() (*container.Client, error) { return connect(m, client) }
	if _, err = s.login.Get(); err == nil {
		o, err = flat.New(m, s, maxPageKeys)
	}
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w", m.Name, err)
	}
	return o, nil
}

// A store is a [flat.Store].
type store struct {
	client remote.Client
	login  remote.Login[container.Client]

	hierarchical atomic.Pointer[bool] // nil until the account has been asked
	bookmarks    bookmarks
}

func (s *store) Close() error {
	s.client.CloseIdleConnections()
	return nil
}

func (s *store) blob(name string) (*blob.Client, error) {
	// Azure would read it as a slash, and so give a file that the caller was not authorised for.
	if strings.Contains(name, `\`) {
		return nil, fmt.Errorf("%w: no blob has a backslash in its name", lake.ErrNotFound)
	}
	c, err := s.login.Get()
	if err != nil {
		return nil, remote.Unreachable(err)
	}
	return c.NewBlobClient(name), nil
}

func (s *store) Head(ctx context.Context, name string) (flat.Object, error) {
	b, err := s.blob(name)
	if err != nil {
		return flat.Object{}, err
	}
	p, err := b.GetProperties(ctx, nil)
	if err != nil {
		return flat.Object{}, s.translate(err)
	}
	return flat.Object{
		Revision: revision(p.ETag), Length: *cmp.Or(p.ContentLength, new(int64(-1))), ModTime: value(p.LastModified),
		ContentType: value(p.ContentType), Encoding: value(p.ContentEncoding), Folder: marksFolder(p.Metadata),
	}, nil
}

func (s *store) Get(ctx context.Context, name, pin string, r lake.Range) (object flat.Object, sent flat.Extent, _ io.ReadCloser, err error) {
	if r.Offset < 0 { // Azure has no range that counts from the end
		origin.Count(ctx, lake.CallHead)
		if object, err = s.Head(ctx, name); err != nil {
			return object, sent, nil, err
		}
		r = lake.Range{Offset: max(object.Length+r.Offset, 0), Length: flat.MaxObjectBytes}
	}
	b, err := s.blob(name)
	if err != nil {
		return object, sent, nil, err
	}
	options := &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: r.Offset}}
	if r.Length < flat.MaxObjectBytes {
		options.Range.Count = r.Length
	}
	if pin != "" {
		options.AccessConditions = &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(`"` + pin + `"`))}}
	}
	d, err := b.DownloadStream(ctx, options)
	if err != nil {
		return object, sent, nil, s.translate(err)
	}
	if sent, err = flat.ParseExtent(value(d.ContentRange), *cmp.Or(d.ContentLength, new(int64(-1)))); err != nil {
		d.Body.Close()
		return object, sent, nil, err
	}
	return flat.Object{
		Revision: revision(d.ETag), Length: sent.Length, ModTime: value(d.LastModified),
		ContentType: value(d.ContentType), Encoding: value(d.ContentEncoding), Folder: marksFolder(d.Metadata),
	}, sent, d.Body, nil
}

// revision drops the quotes, which a header has and a listing hasn't.
func revision(etag *azcore.ETag) string { return strings.Trim(string(value(etag)), `"`) }

// marksFolder tells the blob by which a hierarchical namespace, or Hadoop's WASB driver, stands for a folder.
func marksFolder(metadata map[string]*string) bool {
	for name, v := range metadata {
		if strings.EqualFold(name, "hdi_isfolder") {
			return strings.EqualFold(value(v), "true")
		}
	}
	return false
}

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// translate keeps no more of an answer than its code, since the SDK's text quotes the request.
func (s *store) translate(err error) error {
	answer, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return remote.Unreachable(err)
	}
	refusal := &remote.Refusal{Status: answer.StatusCode, Message: cmp.Or(answer.ErrorCode, http.StatusText(answer.StatusCode))}
	switch {
	case answer.ErrorCode == "ContainerNotFound":
		refusal.Kind = lake.ErrNoBucket
	case errors.Is(refusal, lake.ErrDenied) && answer.ErrorCode != "AuthorizationPermissionMismatch": // which blames the path
		s.login.Forget()
	}
	return refusal
}
