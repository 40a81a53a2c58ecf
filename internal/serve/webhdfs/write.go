package webhdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

// A writer is an origin that does all that Hadoop's writers ask.
type writer interface {
	origin.TreeWriter
	MkdirsUnmasked(ctx context.Context, key string, perm, unmasked fs.FileMode) error
	SetReplication(ctx context.Context, key string, replicas int) (bool, error)
	Trash(ctx context.Context, key string) error
	TrashInterval(ctx context.Context) (time.Duration, error)
}

// usePlugin ends the refusal of a write that HDFS itself would take.
const usePlugin = "write through lakecache's plug-in instead, whose writes go directly to the store"

// writer returns the origin to write to, once the parameters have been read without fault.
func (c *call) writer() (writer, error) {
	if c.badParam != nil {
		return nil, c.badParam
	}
	mount, source, err := c.Node.Origin(c.path.Mount())
	if err != nil {
		return nil, err
	}
	w, ok := source.(writer)
	if !ok {
		return nil, fmt.Errorf("%w: WebHDFS writes only to hdfs:// mounts, and %s is not one", lake.ErrUnsupported, mount.Name)
	}
	return w, nil
}

// change runs a write, and has every node forget its paths: a failed write may have happened too.
func (c *call) change(write func(context.Context, writer) error) error {
	w, err := c.writer()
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
	err = write(c.r.Context(), w)
	// An exception is HDFS's answer, and no failure of it.
	if errors.Is(err, lake.ErrOrigin) && !errors.As(err, new(*origin.Exception)) && c.r.Context().Err() == nil {
		c.Node.CountPassedFailure(c.request(), err)
	}
	return err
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

func (c *call) mode(name string, missing int64) fs.FileMode {
	bits := c.number(name, 8, 10, missing)
	mode := fs.FileMode(bits).Perm()
	if bits&stickyBit != 0 {
		mode |= fs.ModeSticky
	}
	return mode
}

// words returns a parameter that is a list of Java's enum constants, in lower case.
func (c *call) words(name string) []string {
	return strings.Fields(strings.ReplaceAll(strings.ToLower(c.params[name]), ",", " "))
}

func (c *call) create() error {
	createParent := c.flag("createparent", true)
	flags := c.words("createflag")
	options := origin.CreateOptions{
		Overwrite:   c.flag("overwrite", false) || slices.Contains(flags, "overwrite"),
		Unmasked:    c.mode("unmaskedpermission", 0),
		Permission:  c.mode("permission", 0o644),
		Replication: int(c.number("replication", 10, 15, 0)),
		BlockBytes:  c.number("blocksize", 10, 63, 0),
	}
	flags = slices.DeleteFunc(flags, func(flag string) bool { return flag == "create" || flag == "overwrite" })
	switch {
	case c.badParam != nil:
		return c.badParam
	case options.Permission == 0: // the origin would take it for the default, which is more open
		return fmt.Errorf("%w: permission 0 on CREATE", lake.ErrUnsupported)
	case len(flags) > 0:
		return fmt.Errorf("%w: createflag=%.40s", lake.ErrUnsupported, flags[0])
	case c.params[stepTwo] != "true":
		if !options.Overwrite {
			if err := c.checkFree(); err != nil {
				return err
			}
		}
		return c.beginUpload()
	}
	if !createParent && c.path.Key() != "" {
		if _, err := c.Node.Stat(c.r.Context(), lake.Request{Path: lake.Path(path.Dir(string(c.path))), Fresh: true}); err != nil {
			return err
		}
	}
	err := c.change(func(ctx context.Context, w writer) error { return w.Create(ctx, c.path.Key(), c, options) })
	if err != nil {
		return err
	}
	c.w.Header().Set("Location", c.location("webhdfs", "swebhdfs", "").String())
	return c.reply(http.StatusCreated, nil)
}

// checkFree refuses an exclusive create at its first step, so that Hadoop's client fails as it opens the
// file, as on hdfs://, and not as it closes it. The namenode still has the last word.
func (c *call) checkFree() error {
	if _, err := c.writer(); err != nil {
		return err
	}
	request := c.request()
	request.Fresh = true
	switch info, err := c.Node.Stat(c.r.Context(), request); {
	case err != nil:
		return nil
	case time.Now().Before(info.SettlesAt):
		return &origin.Exception{Class: beingCreated, Kind: lake.ErrExists, Message: fmt.Sprintf("another writer has /%s open", c.path)}
	}
	return fmt.Errorf("/%s %w", c.path, lake.ErrExists)
}

func (c *call) append() error {
	if c.params[stepTwo] != "true" {
		return c.beginUpload()
	}
	return c.changeQuietly(func(ctx context.Context, w writer) error { return w.Append(ctx, c.path.Key(), c) })
}

func (c *call) setPermission() error {
	mode := c.mode("permission", 0o755)
	return c.changeQuietly(func(ctx context.Context, w writer) error { return w.SetPermission(ctx, c.path.Key(), mode) })
}

func (c *call) mkdirs() error {
	mode, unmasked := c.mode("permission", 0o755), c.mode("unmaskedpermission", 0)
	err := c.change(func(ctx context.Context, w writer) error { return w.MkdirsUnmasked(ctx, c.path.Key(), mode, unmasked) })
	if err != nil {
		return err
	}
	c.warnOfDelta()
	return c.reply(http.StatusOK, object{"boolean": true})
}

func (c *call) delete() error {
	recursive := c.flag("recursive", false)
	return c.changeAndTell(func(ctx context.Context, w writer) (bool, error) {
		return w.Delete(ctx, c.path.Key(), recursive)
	})
}

// rename is Hadoop's older call, or with any options its stricter one.
func (c *call) rename() error {
	from, to := c.path.Key(), c.destination.Key()
	switch {
	case inTrash(c.params["destination"]):
		return c.moveToTrash()
	case c.destination.Mount() != c.path.Mount():
		return fmt.Errorf("%w: a rename from mount %s to mount %s", lake.ErrUnsupported, c.path.Mount(), c.destination.Mount())
	case c.params["renameoptions"] != "":
		overwrite := slices.Contains(c.words("renameoptions"), "overwrite")
		return c.changeQuietly(func(ctx context.Context, w writer) error { return w.Move(ctx, from, to, overwrite) })
	}
	return c.changeAndTell(func(ctx context.Context, w writer) (bool, error) { return w.Rename(ctx, from, to) })
}

// changeQuietly runs a write whose answer has no body.
func (c *call) changeQuietly(write func(context.Context, writer) error) error {
	if err := c.change(write); err != nil {
		return err
	}
	return c.reply(http.StatusOK, nil)
}

// changeAndTell runs a write whose answer says whether it was done.
func (c *call) changeAndTell(write func(context.Context, writer) (bool, error)) error {
	var done bool
	err := c.change(func(ctx context.Context, w writer) (err error) {
		done, err = write(ctx, w)
		return err
	})
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, object{"boolean": done})
}

func (c *call) setReplication() error {
	replicas := int(c.number("replication", 10, 15, 0))
	return c.changeAndTell(func(ctx context.Context, w writer) (bool, error) {
		return w.SetReplication(ctx, c.path.Key(), replicas)
	})
}

// refuseAttribute answers as HDFS does a user without the right. Owners would be set with the
// node's own powers, and the modification time is part of a file's version.
func (c *call) refuseAttribute() error {
	return fmt.Errorf("%w: %s is not passed on, as owners are the node's and times are part of versions; %s", lake.ErrDenied, c.op, usePlugin)
}
