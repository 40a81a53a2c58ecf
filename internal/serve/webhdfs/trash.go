package webhdfs

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// Hadoop's client puts a path in the trash by itself: it asks where the trash is, makes a folder there,
// looks for a free name, and renames. HDFS's trash lies outside the mounts, so clients are told of one
// that always looks empty, and a rename into it has the origin do those steps in the real one.

// trashRoot is no mount's name.
const trashRoot = "/.Trash"

// trashOperations stand in for the usual ones on paths in the trash.
var trashOperations = map[string]func(*call) error{
	"MKDIRS":        func(c *call) error { return c.reply(http.StatusOK, object{"boolean": true}) },
	"GETFILESTATUS": func(*call) error { return fmt.Errorf("%w: %s", lake.ErrNotFound, trashAdvice) },
}

const trashAdvice = "the trash is that of the cache's user in HDFS, and can be read only there"

func inTrash(absolute string) bool { return strings.HasPrefix(absolute+"/", trashRoot+"/") }

func (c *call) getTrashRoot() error { return c.reply(http.StatusOK, object{"Path": trashRoot}) }

func (c *call) moveToTrash() error {
	trash := func(ctx context.Context, w writer) error { return w.Trash(ctx, c.path.Key()) }
	if c.params["renameoptions"] != "" {
		return c.changeQuietly(trash)
	}
	return c.changeAndTell(func(ctx context.Context, w writer) (bool, error) { return true, trash(ctx, w) })
}

// trashInterval returns the longest of the namenodes that take writes. A client that is told 0 deletes for
// good, so there is no answer without all of theirs.
func (c *call) trashInterval() (longest time.Duration, err error) {
	for _, name := range c.Mounts {
		mount, source, err := c.Node.Origin(name)
		if w, ok := source.(writer); err == nil && ok && mount.Writable {
			interval, err := w.TrashInterval(c.r.Context())
			if err != nil {
				return 0, err
			}
			longest = max(longest, interval)
		}
	}
	return longest, nil
}
