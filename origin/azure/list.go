package azure

import (
	"context"
	"errors"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/internal/flat"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

const (
	maxPageKeys  = 5000
	maxBookmarks = 1024
)

func (s *store) Page(ctx context.Context, r flat.PageRequest) (page flat.Page, err error) {
	c, err := s.login.Get()
	if err != nil {
		return page, remote.Unreachable(err)
	}
	// A hierarchical namespace lists "a/b" before "a.b", unless it is asked for one folder.
	var unordered bool
	if r.Delimiter == "" {
		if unordered, err = s.isHierarchical(ctx, c); err != nil {
			return page, err
		}
	}
	if r.After != "" && r.Token == "" && !unordered {
		r.Token = s.bookmarks.take(r)
	}
	if r.After != "" || unordered { // much of the page will be passed over
		r.Limit = maxPageKeys
	}
	if page, err = fetchPage(ctx, c, r); err != nil {
		return page, s.translate(err)
	}
	if page.Unordered = unordered; r.Token != "" {
		s.bookmarks.put(r, &page)
	}
	return page, nil
}

func fetchPage(ctx context.Context, c *container.Client, r flat.PageRequest) (page flat.Page, err error) {
	var marker *string
	if r.Token != "" {
		marker = &r.Token
	}
	var blobs []*container.BlobItem
	include, limit := container.ListBlobsInclude{Metadata: true}, new(int32(r.Limit))
	if r.Delimiter == "" {
		answer, err := c.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Include: include, Marker: marker, MaxResults: limit, Prefix: &r.Prefix}).NextPage(ctx)
		if err != nil {
			return page, err
		}
		blobs, page.Next = value(answer.Segment).BlobItems, value(answer.NextMarker)
	} else {
		options := &container.ListBlobsHierarchyOptions{Include: include, Marker: marker, MaxResults: limit, Prefix: &r.Prefix}
		answer, err := c.NewListBlobsHierarchyPager(r.Delimiter, options).NextPage(ctx)
		if err != nil {
			return page, err
		}
		blobs, page.Next = value(answer.Segment).BlobItems, value(answer.NextMarker)
		for _, prefix := range value(answer.Segment).BlobPrefixes {
			page.Folders = append(page.Folders, lake.Entry{Key: value(prefix.Name), Info: flat.FolderInfo()})
		}
	}
	for _, b := range blobs {
		if p := value(b.Properties); !marksFolder(b.Metadata) {
			object := flat.Object{Revision: revision(p.ETag), Length: value(p.ContentLength), ModTime: value(p.LastModified)}
			page.Files = append(page.Files, object.Entry(value(b.Name)))
		}
	}
	page.More = page.Next != ""
	return page, nil
}

// isHierarchical takes an account that won't say to be so, which is right for either kind.
func (s *store) isHierarchical(ctx context.Context, c *container.Client) (bool, error) {
	if known := s.hierarchical.Load(); known != nil {
		return *known, nil
	}
	origin.Count(ctx, lake.CallHead)
	account, err := c.GetAccountInfo(ctx, nil)
	if err != nil {
		if err = s.translate(err); errors.Is(err, lake.ErrOrigin) {
			return false, err
		}
	}
	is := err != nil || value(account.IsHierarchicalNamespaceEnabled)
	s.hierarchical.Store(&is)
	return is, nil
}

// bookmarks spares a listing that goes on after some name from starting over: Azure resumes only at a
// marker of its own. A bookmark is the start of the page last read, so it can't skip a blob made since.
type bookmarks struct {
	mu        sync.Mutex // leaf lock
	byListing map[[2]string]bookmark
}

type bookmark struct{ marker, name string } // name is the page's first

// take returns a marker at or before r.After, or "". One that Azure has come to refuse is thus tried once.
func (b *bookmarks) take(r flat.PageRequest) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	listing := [2]string{r.Prefix, r.Delimiter}
	mark := b.byListing[listing]
	if mark.name > r.After {
		return ""
	}
	delete(b.byListing, listing)
	return mark.marker
}

func (b *bookmarks) put(r flat.PageRequest, page *flat.Page) {
	var first string
	for _, entries := range [][]lake.Entry{page.Files, page.Folders} {
		if len(entries) > 0 && (first == "" || entries[0].Key < first) {
			first = entries[0].Key
		}
	}
	if first == "" {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byListing == nil || len(b.byListing) >= maxBookmarks {
		b.byListing = map[[2]string]bookmark{}
	}
	b.byListing[[2]string{r.Prefix, r.Delimiter}] = bookmark{r.Token, first}
}
