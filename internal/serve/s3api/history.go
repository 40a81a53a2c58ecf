package s3api

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
)

// listHistory serves ListObjectVersions and ListMultipartUploads: the origin's page, without what
// the caller may not see.
func (s *Server) listHistory(r *request) error {
	w, err := s.newRelay(r)
	if err != nil {
		return err
	}
	root, query := keyPrefix(w.mount), w.out.URL.Query()
	query.Set("prefix", root+query.Get("prefix"))
	if marker := query.Get("key-marker"); marker != "" {
		query.Set("key-marker", root+marker)
	}
	w.setQuery(query)
	reply, err := w.run(nil)
	if err != nil {
		return err
	}
	if reply.document == nil {
		return fmt.Errorf("%w: it sent no listing", lake.ErrOrigin)
	}
	page := historyPage{relay: w, root: root, encoded: strings.EqualFold(reply.document.child("EncodingType"), "url")}
	if err := page.narrow(reply.document); err != nil {
		return err
	}
	return reply.answer(r.x)
}

// A historyPage puts such a listing in the terms of the mount and the caller.
type historyPage struct {
	*relay
	root    string // the mount's key prefix
	encoded bool
}

func (p *historyPage) narrow(document *element) error {
	next := document.child("NextKeyMarker")
	hidesNext := next != "" && !p.shows(next, true)
	if hidesNext && document.child("IsTruncated") == "true" {
		return fmt.Errorf("%w: the page ends at a name that key %s may not see; list a folder that it may read", lake.ErrDenied, p.signed.Caller.Name)
	}
	document.Children = slices.DeleteFunc(document.Children, func(e element) bool {
		switch e.XMLName.Local {
		case "Version", "DeleteMarker", "Upload":
			return !p.shows(e.child("Key"), false)
		case "CommonPrefixes":
			return !p.shows(e.child("Prefix"), true)
		case "NextKeyMarker", "NextVersionIdMarker", "NextUploadIdMarker":
			return hidesNext
		}
		return false
	})
	document.edit(func(e *element) {
		switch e.XMLName.Local {
		case "Name", "Bucket":
			e.Text = p.mount.Name
		case "Key", "Prefix", "KeyMarker", "NextKeyMarker":
			if e.Text, _ = p.keyOf(e.Text); p.encoded {
				e.Text = escapeKey(e.Text)
			}
		}
	})
	return nil
}

// keyOf returns the mount's key for a listed name, and whether it has one.
func (p *historyPage) keyOf(name string) (string, bool) {
	if p.encoded {
		name, _ = url.QueryUnescape(name) // empty if it is malformed
	}
	return strings.CutPrefix(name, p.root)
}

// shows reports whether the caller may see a listed name. One that may be a folder is also shown if it
// is on the way to the caller's prefixes.
func (p *historyPage) shows(name string, mayBeFolder bool) bool {
	key, inMount := p.keyOf(name)
	if !inMount || key == "" {
		return false
	}
	caller, path := p.signed.Caller, p.mount.Path(strings.TrimSuffix(key, "/"))
	return caller.May(auth.Read, path) || p.op.selector == "uploads" && caller.May(auth.Write, path) ||
		mayBeFolder && strings.HasSuffix(key, "/") && caller.MaySee(path)
}
