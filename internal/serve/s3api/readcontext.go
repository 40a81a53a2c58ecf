package s3api

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
)

// readContext gathers what the request says of its read, beyond S3's own headers.
func (r *request) readContext() (read lake.Request, err error) {
	read = lake.Request{
		Path:      r.path,
		Head:      r.x.Request.IsHead(),
		FilesOnly: true,
		Client:    r.client(),
		Watcher:   clientWatch{r.x},
	}
	if id := r.header("X-Query-Id"); len(id) > 0 {
		if len(id) > lake.MaxQueryIDBytes || !utf8.Valid(id) {
			return read, fmt.Errorf("%w: X-Query-Id must be UTF-8 text of at most %d bytes", lake.ErrInvalid, lake.MaxQueryIDBytes)
		}
		if string(id) != r.lastQueryID {
			r.lastQueryID = string(id)
		}
		read.QueryID = r.lastQueryID
	}
	if read.CacheHere, err = r.isOn("X-Cache-Here"); err != nil {
		return read, err
	}
	if read.Immutable, err = r.isOn("X-Immutable"); err != nil {
		return read, err
	}
	if scope := r.header("X-Scope"); len(scope) > 0 && r.signed.Caller.MaySetScope {
		if read.Scope, err = lake.ParseScope(string(scope)); err != nil {
			return read, err
		}
	}
	read.Want, err = r.want()
	return read, err
}

// isOn reads a header that is true, false or absent.
func (r *request) isOn(name string) (bool, error) {
	value := r.header(name)
	if len(value) == 0 || string(value) == "true" {
		return len(value) > 0, nil
	}
	on, err := strconv.ParseBool(strings.ToLower(string(value)))
	if err != nil {
		return false, fmt.Errorf("%w: %s must be true or false", lake.ErrInvalid, name)
	}
	return on, nil
}

func (r *request) client() string { return cmp.Or(r.signed.Caller.Name, r.x.ClientIP()) }

// counted says in whose figures a call on p counts, when it is not the read of a cached file.
func (r *request) counted(p lake.Path) lake.Request {
	id := r.header("X-Query-Id")
	return lake.Request{Path: p, Client: r.client(), QueryID: strings.ToValidUTF8(string(id[:min(len(id), lake.MaxQueryIDBytes)]), "")}
}

// want returns the version that the request names, if any.
func (r *request) want() (lake.Want, error) {
	tag, mtime, length := r.header("X-Version-Etag"), r.header("X-Version-Mtime"), r.header("X-Version-Length")
	if len(tag)+len(mtime)+len(length) == 0 {
		return lake.Want{}, nil
	}
	want := lake.Want{Tag: string(bytes.Trim(tag, `"`))}
	if millis, ok := parseOffset(mtime); ok {
		want.ModTime = time.UnixMilli(millis)
	}
	var hasLength bool
	if want.Length, hasLength = parseOffset(length); !hasLength || !want.Named() {
		return want, fmt.Errorf("%w: a version is X-Version-Length with X-Version-ETag or X-Version-Mtime (milliseconds since 1970)", lake.ErrInvalid)
	}
	return want, nil
}

// A clientWatch ends a read whose client leaves while the node waits.
type clientWatch struct{ x *http1.Exchange }

func (w clientWatch) Waiting()          { w.x.CheckClient() }
func (clientWatch) Serving(lake.Source) {}

// watchClient ends the exchange's context if the client leaves. Until stop is called, the handler must
// neither read the body nor answer.
func (r *request) watchClient() (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(200 * time.Millisecond); ; r.x.CheckClient() {
			select {
			case <-ticks:
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
