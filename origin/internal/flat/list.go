package flat

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// minPageKeys is asked for even if fewer are wanted, since a shorter page may be in order by chance.
const minPageKeys = 32

var errDisorder = fmt.Errorf("%w: the store lists out of order, so the earlier pages may have missed keys; list again from the start", lake.ErrUnsupported)

// A PageRequest asks a store for one page of names, which are whole ones in its bucket.
type PageRequest struct {
	Prefix, Delimiter string
	// After, if set, starts with Prefix. The store may leave out the names up to it, and need not.
	After string
	// Token is the Next of the page before.
	Token string
	Limit int
}

// A Page is a store's answer, in the order that it gave.
type Page struct {
	Files, Folders []lake.Entry
	More           bool
	Next           string
	// Unordered says that the store is known not to give this listing in byte order. It must then ignore After.
	Unordered bool
}

// A Lister puts a store's pages in the order of [origin.Origin.List]. Of a store that has another order
// it reads all the pages, for each of its own.
type Lister struct {
	// Root starts every name in the mount. It is empty, or ends in a slash.
	Root string
	// PageKeys is the most that the store lists in one answer.
	PageKeys int
	Fetch    func(context.Context, PageRequest) (Page, error)

	unordered atomic.Bool // the store has been seen to be
}

// List implements the method of origin.Origin. It gives keys as the store spells them, even those
// that no path can name. Folder markers, the empty objects whose keys end in a slash, are listed as files.
func (l *Lister) List(ctx context.Context, q origin.Query) (origin.Listing, error) {
	r, unordered := PageRequest{Prefix: l.Root + q.Prefix, Delimiter: q.Delimiter}, l.unordered.Load()
	// Some stores refuse a start that lies outside the prefix.
	if within := strings.HasPrefix(q.After, q.Prefix); !within && q.After > q.Prefix {
		return origin.Listing{}, nil
	} else if within && q.After != "" && !unordered {
		r.After = l.Root + q.After
	}

	var entries []lake.Entry
	var lastFile, lastFolder string
	for {
		// One key to spare, since a store may begin with the one that it was to start after.
		if r.Limit = min(max(q.Limit-len(entries), minPageKeys), l.PageKeys-1) + 1; unordered {
			r.Limit = l.PageKeys
		}
		page, err := l.Fetch(ctx, r)
		if err != nil {
			return origin.Listing{}, err
		}
		if unordered = unordered || page.Unordered; !unordered && (!ascend(&lastFile, page.Files) || !ascend(&lastFolder, page.Folders)) {
			unordered = true
			if l.unordered.Store(true); r.After != "" {
				return origin.Listing{}, errDisorder
			}
		}
		if entries = l.appendAfter(entries, page, q.After); !page.More || len(entries) >= q.Limit {
			entries = firstInOrder(entries, q.Limit)
		}
		if !page.More || !unordered && len(entries) >= q.Limit {
			return origin.Listing{Entries: entries[:min(len(entries), q.Limit)], Truncated: page.More || len(entries) > q.Limit}, nil
		}
		if r.Token, err = page.next(r.Token); err != nil {
			return origin.Listing{}, err
		}
	}
}

func (p *Page) next(token string) (string, error) {
	if p.Next == "" || p.Next == token {
		return "", fmt.Errorf("%w: the store cut a listing short with no way to go on", lake.ErrOrigin)
	}
	return p.Next, nil
}

// rollUp turns the files that have the delimiter after the prefix into common prefixes.
func (p *Page) rollUp(prefix, delimiter string) {
	files := p.Files
	p.Files = nil
	for _, e := range files {
		if head, _, rolled := strings.Cut(strings.TrimPrefix(e.Key, prefix), delimiter); rolled {
			p.Folders = append(p.Folders, lake.Entry{Key: prefix + head + delimiter, Info: FolderInfo()})
		} else {
			p.Files = append(p.Files, e)
		}
	}
}

// ascend reports whether the entries go on in order from last, which it moves to their end. One may
// repeat, as MinIO's common prefixes do from page to page.
func ascend(last *string, entries []lake.Entry) bool {
	for i := range entries {
		if entries[i].Key < *last {
			return false
		}
		*last = entries[i].Key
	}
	return true
}

// appendAfter always leaves out the marker of the mount's root, whose key is empty.
func (l *Lister) appendAfter(entries []lake.Entry, page Page, after string) []lake.Entry {
	for _, e := range slices.Concat(page.Files, page.Folders) {
		var inMount bool
		if e.Key, inMount = strings.CutPrefix(e.Key, l.Root); inMount && e.Key > after {
			entries = append(entries, e)
		}
	}
	return entries
}

// firstInOrder keeps one entry past the limit, to tell that there are more. Of two with one key it keeps the first.
func firstInOrder(entries []lake.Entry, limit int) []lake.Entry {
	slices.SortStableFunc(entries, func(a, b lake.Entry) int { return strings.Compare(a.Key, b.Key) })
	entries = slices.CompactFunc(entries, func(a, b lake.Entry) bool { return a.Key == b.Key })
	return entries[:min(len(entries)-1, limit)+1]
}

// holdsAny reports whether any key starts with the prefix. That takes no order.
func (l *Lister) holdsAny(ctx context.Context, prefix string) (bool, error) {
	for r := (PageRequest{Prefix: l.Root + prefix, Delimiter: "/", Limit: 2}); ; {
		page, err := l.Fetch(ctx, r)
		if found := len(page.Files)+len(page.Folders) > 0; err != nil || found || !page.More {
			return found, err
		}
		if r.Token, err = page.next(r.Token); err != nil {
			return false, err
		}
	}
}

// ReadDir implements the method of origin.Origin. It leaves out keys that no path can name, such as "a//b".
func (l *Lister) ReadDir(ctx context.Context, key string, statFile StatFunc) ([]lake.Entry, error) {
	prefix := strings.TrimPrefix(key+"/", "/")
	listing, err := l.List(ctx, origin.Query{Prefix: prefix, Delimiter: "/", Limit: math.MaxInt})
	if err != nil {
		return nil, err
	}
	if len(listing.Entries) == 0 && key != "" {
		info, err := l.Stat(ctx, key, statFile)
		if err == nil && !info.Mode.IsDir() {
			err = fmt.Errorf("list %q: %w: it is a file", key, lake.ErrInvalid)
		}
		return nil, err
	}

	var entries []lake.Entry
	for _, e := range listing.Entries {
		name := strings.TrimSuffix(strings.TrimPrefix(e.Key, prefix), "/")
		if _, err := lake.ParsePath(name); err == nil {
			e.Key = prefix + name
			entries = append(entries, e)
		}
	}
	// An object was listed before the folder of the same name, and hides it here as in Stat.
	return firstInOrder(entries, math.MaxInt), nil
}
