package tree

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// UploadPrefix starts the name of a file that a node is still writing to HDFS. Listings leave those out.
const UploadPrefix = ".lakecache-upload-"

// OpenFileSettling keeps a node from caching a file that is being written, or trusting its length for long.
const OpenFileSettling = time.Minute

var errReserved = fmt.Errorf("%w: /.reserved is not part of any mount", lake.ErrDenied)

// HDFSName returns the whole path of a key in HDFS.
func HDFSName(m *lake.Mount, key string) (string, error) {
	if err := CheckKey(m, key); err != nil {
		return "", err
	}
	_, _, root := m.Root()
	name := cmp.Or(strings.TrimSuffix(root+"/"+key, "/"), "/")
	// Under /.reserved every file has other names, which no rule about prefixes would cover.
	if strings.HasPrefix(name+"/", "/.reserved/") {
		return "", errReserved
	}
	return name, nil
}
