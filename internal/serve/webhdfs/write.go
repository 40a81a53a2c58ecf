package webhdfs

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// writer returns the origin to write to, once the parameters have been read without fault.
func (c *call) writer() (origin.TreeWriter, error) {
	if c.badParam != nil {
		return nil, c.badParam
	}
	mount, source, err := c.Node.Origin(c.path.Mount())
	if err != nil {
		return nil, err
	}
	writer, ok := source.(origin.TreeWriter)
	if !ok {
		return nil, fmt.Errorf("%w: WebHDFS writes only to HDFS, and mount %s is not in it", lake.ErrUnsupported, mount.Name)
	}
	return writer, nil
}

// change runs a write, and has every node forget its paths: a failed write may have happened too.
func (c *call) change(write func(context.Context, origin.TreeWriter) error) error {
	writer, err := c.writer()
	if err != nil {
		return err
	}
	paths := []lake.Path{c.path}
	if c.destination != root {
		paths = append(paths, c.destination)
	}
	done, err := c.Changing(paths...)
	if err != nil {
		return err
	}
	defer done()
	c.Node.CountPassed(c.request(), lake.CallWrite)
	return write(c.r.Context(), writer)
}

// beginUpload answers step one of CREATE and APPEND, which carries no data.
func (c *call) beginUpload() error {
	if _, err := c.writer(); err != nil {
		return err
	}
	return c.redirect(nil)
}

// Read takes part of the request's body. One that breaks off gives an error other than io.EOF.
func (c *call) Read(p []byte) (int, error) {
	c.allowWrite() // for "100 Continue"

	_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(c.StallTimeout)) // if it fails, so will the read
	return c.r.Body.Read(p)
}

func (c *call) permission(missing int64) fs.FileMode {
	bits := c.number("permission", 8, 10, missing)
	mode := fs.FileMode(bits).Perm()
	if bits&stickyBit != 0 {
		mode |= fs.ModeSticky
	}
	return mode
}

// lists reports whether a parameter, which is a list of Java's enum constants, holds the word.
func (c *call) lists(name, word string) bool {
	for item := range strings.SplitSeq(c.params[name], ",") {
		if strings.EqualFold(strings.TrimSpace(item), word) {
			return true
		}
	}
	return false
}

func (c *call) create() error {
	createParent := c.flag("createparent", true)
	options := origin.CreateOptions{
		Overwrite:   c.flag("overwrite", false) || c.lists("createflag", "overwrite"),
		Permission:  c.permission(0o644),
		Replication: int(c.number("replication", 10, 15, 0)),
		BlockBytes:  c.number("blocksize", 10, 63, 0),
	}
	switch {
	case c.badParam != nil:
		return c.badParam
	case options.Permission == 0: // the origin would take it for the default, which is more open
		return fmt.Errorf("%w: permission 0 on CREATE; use SETPERMISSION afterwards", lake.ErrUnsupported)
	case c.lists("createflag", "append"):
		return fmt.Errorf("%w: createflag=append; use APPEND", lake.ErrUnsupported)
	case c.params[stepTwo] != "true":
		return c.beginUpload()
	}
	if !createParent && c.path.Key() != "" {
		if _, err := c.Node.Stat(c.r.Context(), lake.Request{Path: lake.Path(path.Dir(string(c.path))), Fresh: true}); err != nil {
			return err
		}
	}
	err := c.change(func(ctx context.Context, w origin.TreeWriter) error { return w.Create(ctx, c.path.Key(), c, options) })
	if err != nil {
		return err
	}
	c.w.Header().Set("Location", c.location("webhdfs", "swebhdfs", "").String())
	return c.reply(http.StatusCreated, nil)
}

func (c *call) append() error {
	if c.params[stepTwo] != "true" {
		return c.beginUpload()
	}
	return c.changeQuietly(func(ctx context.Context, w origin.TreeWriter) error { return w.Append(ctx, c.path.Key(), c) })
}

func (c *call) setPermission() error {
	mode := c.permission(0o755)
	return c.changeQuietly(func(ctx context.Context, w origin.TreeWriter) error { return w.SetPermission(ctx, c.path.Key(), mode) })
}

func (c *call) mkdirs() error {
	mode := c.permission(0o755)
	return c.changeAndTell(func(ctx context.Context, w origin.TreeWriter) (bool, error) {
		return true, w.Mkdirs(ctx, c.path.Key(), mode)
	})
}

func (c *call) delete() error {
	recursive := c.flag("recursive", false)
	return c.changeAndTell(func(ctx context.Context, w origin.TreeWriter) (bool, error) {
		return w.Delete(ctx, c.path.Key(), recursive)
	})
}

// rename is Hadoop's older call, or with any options its stricter one.
func (c *call) rename() error {
	from, to := c.path.Key(), c.destination.Key()
	switch {
	case c.destination.Mount() != c.path.Mount():
		return fmt.Errorf("%w: a rename from mount %s to mount %s", lake.ErrUnsupported, c.path.Mount(), c.destination.Mount())
	case c.params["renameoptions"] != "":
		overwrite := c.lists("renameoptions", "overwrite")
		return c.changeQuietly(func(ctx context.Context, w origin.TreeWriter) error { return w.Move(ctx, from, to, overwrite) })
	}
	return c.changeAndTell(func(ctx context.Context, w origin.TreeWriter) (bool, error) { return w.Rename(ctx, from, to) })
}

// changeQuietly runs a write whose answer has no body.
func (c *call) changeQuietly(write func(context.Context, origin.TreeWriter) error) error {
	if err := c.change(write); err != nil {
		return err
	}
	return c.reply(http.StatusOK, nil)
}

// changeAndTell runs a write whose answer says whether it was done.
func (c *call) changeAndTell(write func(context.Context, origin.TreeWriter) (bool, error)) error {
	var done bool
	err := c.change(func(ctx context.Context, w origin.TreeWriter) (err error) {
		done, err = write(ctx, w)
		return err
	})
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, object{"boolean": done})
}

// declineReplication says "not done", which Hadoop's callers accept.
func (c *call) declineReplication() error { return c.reply(http.StatusOK, object{"boolean": false}) }

// refuseAttribute answers as HDFS does a user without the right. Owners would be set with the
// node's own powers, and the modification time is part of a file's version.
func (c *call) refuseAttribute() error {
	return fmt.Errorf("%w: %s is not passed on to the origin", lake.ErrDenied, c.op)
}
