package s3api

import (
	"bytes"
	"net/http"

	"github.com/lakecache/lakecache/lake"
)

// A verdict is what a request's conditional headers make of a version, by RFC 9110, section 13.2.2.
type verdict uint8

const (
	proceed verdict = iota
	ignoreRange
	notModified
	preconditionFailed
)

func (r *request) judge(info *lake.Info) verdict {
	modified := info.ModTime.Unix()
	if tags := r.header("If-Match"); len(tags) > 0 {
		if !listsTag(tags, info.Tag, "") {
			return preconditionFailed
		}
	} else if since, ok := parseDate(r.header("If-Unmodified-Since")); ok && modified > since {
		return preconditionFailed
	}

	if tags := r.header("If-None-Match"); len(tags) > 0 {
		if listsTag(tags, info.Tag, "W/") {
			return notModified
		}
	} else if since, ok := parseDate(r.header("If-Modified-Since")); ok && modified <= since {
		return notModified
	}

	// A date can't tell two versions of one second apart, so only a tag lets a download resume.
	if tag := r.header("If-Range"); len(tag) > 0 && string(bytes.Trim(tag, `"`)) != info.Tag {
		return ignoreRange
	}
	return proceed
}

// mayNeedNoBody reports whether the client has a copy, which it only wants to check.
func (r *request) mayNeedNoBody() bool {
	return len(r.header("If-None-Match"))+len(r.header("If-Modified-Since")) > 0
}

// listsTag reports whether a list of ETags covers tag, once each has lost the prefix. Like S3, it
// does without the quotes.
func listsTag(list []byte, tag, prefix string) bool {
	for item := range bytes.SplitSeq(list, []byte(",")) {
		item = bytes.TrimPrefix(bytes.TrimSpace(item), []byte(prefix))
		if string(item) == "*" || string(bytes.Trim(item, `"`)) == tag {
			return true
		}
	}
	return false
}

func parseDate(header []byte) (unixSeconds int64, ok bool) {
	if len(header) == 0 {
		return 0, false
	}
	t, err := http.ParseTime(string(header))
	return t.Unix(), err == nil
}
