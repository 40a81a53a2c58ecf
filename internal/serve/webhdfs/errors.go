package webhdfs

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

const (
	ioException  = "java.io.IOException"
	beingCreated = "org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException"
)

// exceptions gives each kind of error the status and Java class that Hadoop would. The first match
// counts, and anything else is a plain IOException, which Hadoop sends as 403.
var exceptions = []struct {
	kind   error
	status int
	class  string
}{
	{lake.ErrChanged, http.StatusForbidden, ioException},
	{lake.ErrOrigin, http.StatusServiceUnavailable, ioException},
	{lake.ErrNotFound, http.StatusNotFound, "java.io.FileNotFoundException"},
	{lake.ErrFolder, http.StatusNotFound, "java.io.FileNotFoundException"},
	{lake.ErrExists, http.StatusForbidden, "org.apache.hadoop.fs.FileAlreadyExistsException"},
	{lake.ErrDenied, http.StatusForbidden, "org.apache.hadoop.security.AccessControlException"},
	{lake.ErrReadOnly, http.StatusForbidden, "org.apache.hadoop.security.AccessControlException"},
	{lake.ErrInvalid, http.StatusBadRequest, "java.lang.IllegalArgumentException"},
	{lake.ErrUnsupported, http.StatusBadRequest, "java.lang.UnsupportedOperationException"},
}

// fail answers with Hadoop's RemoteException, from which a Java client rebuilds the exception.
func (c *call) fail(err error) {
	status, class := http.StatusForbidden, ioException
	for _, e := range exceptions {
		if errors.Is(err, e.kind) {
			status, class = e.status, e.class
			break
		}
	}
	if own, ok := errors.AsType[*origin.Exception](err); ok {
		if class = own.Class; status == http.StatusServiceUnavailable { // HDFS has answered
			status = http.StatusForbidden
		}
	}
	if status == http.StatusServiceUnavailable && c.r.Context().Err() == nil {
		c.Log.Warn("WebHDFS call failed", "op", c.op, "client", c.client, "error", err)
	}
	if errors.Is(err, lake.ErrUnsupported) && c.r.Method != http.MethodGet {
		err = fmt.Errorf("%w; %s", err, usePlugin)
	}
	name := class[strings.LastIndexByte(class, '.')+1:]
	_ = c.reply(status, object{"RemoteException": object{"exception": name, "javaClassName": class, "message": err.Error()}})
}
