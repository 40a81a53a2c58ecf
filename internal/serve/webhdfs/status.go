package webhdfs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

const (
	// replication is HDFS's default. The true one is not known here, and copying tools pass it on.
	replication = 3
	stickyBit   = 0o1000

	maxSummaryFolders = 100_000
)

// A fileStatus has the fields that Hadoop's clients can't do without.
type fileStatus struct {
	PathSuffix       string `json:"pathSuffix"`
	Type             string `json:"type"`
	Length           int64  `json:"length"`
	Owner            string `json:"owner"`
	Group            string `json:"group"`
	Permission       string `json:"permission"`
	AccessTime       int64  `json:"accessTime"`
	ModificationTime int64  `json:"modificationTime"`
	BlockSize        int64  `json:"blockSize"`
	Replication      int    `json:"replication"`
}

func statusOf(name string, info *lake.Info) fileStatus {
	permission := uint64(info.Mode.Perm())
	if info.Mode&fs.ModeSticky != 0 {
		permission |= stickyBit
	}
	s := fileStatus{PathSuffix: name, Type: "DIRECTORY", Owner: info.Owner, Group: info.Group, Permission: strconv.FormatUint(permission, 8)}
	if !info.ModTime.IsZero() {
		s.ModificationTime = info.ModTime.UnixMilli()
	}
	if !info.Mode.IsDir() {
		s.Type, s.Length, s.AccessTime = "FILE", info.Length, s.ModificationTime
		s.BlockSize, s.Replication = lake.SectionBytes, replication
	}
	return s
}

// madeUpFolder describes the root, and the mounts in its listing: one origin that is down must not
// hide the others.
var madeUpFolder = lake.Info{Mode: fs.ModeDir | 0o555}

func (c *call) stat() (lake.Info, error) {
	if c.path == root {
		return madeUpFolder, nil
	}
	d, err := c.Node.Describe(c.r.Context(), c.request())
	c.markStale(d.Age, d.Stale)
	return d.Info, err
}

func (c *call) getFileStatus() error {
	info, err := c.stat()
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, object{"FileStatus": statusOf("", &info)})
}

func (c *call) readDir(folder lake.Path) ([]lake.Entry, error) {
	if folder == root {
		entries := make([]lake.Entry, len(c.Mounts))
		for i, name := range c.Mounts {
			entries[i] = lake.Entry{Key: name, Info: madeUpFolder}
		}
		return entries, nil
	}
	request := c.request()
	request.Path = folder
	listing, err := c.Node.ReadDir(c.r.Context(), request)
	c.markStale(listing.Age, listing.Stale)
	return listing.Entries, err
}

// list returns the statuses in a folder, in order of name. A file lists as itself, with no name.
func (c *call) list() ([]fileStatus, error) {
	entries, err := c.readDir(c.path)
	if errors.Is(err, lake.ErrInvalid) {
		request := c.request()
		request.Fresh = true
		if info, err := c.Node.Stat(c.r.Context(), request); err != nil || !info.Mode.IsDir() {
			return []fileStatus{statusOf("", &info)}, err
		}
	}
	statuses := make([]fileStatus, len(entries))
	for i := range entries {
		statuses[i] = statusOf(path.Base(entries[i].Key), &entries[i].Info)
	}
	return statuses, err
}

func (c *call) listStatus() error {
	statuses, err := c.list()
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, object{"FileStatuses": object{"FileStatus": statuses}})
}

// listStatusBatch gives all the rest in one batch. The origin lists whole folders, so each further
// batch would list the folder again.
func (c *call) listStatusBatch() error {
	statuses, err := c.list()
	if err != nil {
		return err
	}
	after := c.params["startafter"]
	statuses = slices.DeleteFunc(statuses, func(s fileStatus) bool { return s.PathSuffix != "" && s.PathSuffix <= after })
	listing := object{"FileStatuses": object{"FileStatus": statuses}}
	return c.reply(http.StatusOK, object{"DirectoryListing": object{"partialListing": listing, "remainingEntries": 0}})
}

func (c *call) getContentSummary() error {
	info, err := c.stat()
	if err != nil {
		return err
	}
	var files, folders, length int64
	var pending []lake.Path
	count := func(p lake.Path, info *lake.Info) {
		if info.Mode.IsDir() {
			folders, pending = folders+1, append(pending, p)
		} else {
			files, length = files+1, length+info.Length
		}
	}
	if start := c.path; info.Target == "" {
		count(start, &info)
	} else {
		count(lake.Path(start.Mount()+"/"+info.Target), &info)
	}
	for ; len(pending) > 0; pending = pending[1:] {
		if folders > maxSummaryFolders {
			return fmt.Errorf("%w: a content summary covers at most %d folders", lake.ErrUnsupported, maxSummaryFolders)
		}
		entries, err := c.readDir(pending[0])
		if err != nil && !errors.Is(err, lake.ErrNotFound) { // deleted since it was listed
			return err
		}
		for _, entry := range entries {
			if entry.Target == "" || !entry.Mode.IsDir() { // a symlink to a folder may lead in a circle
				count(lake.Path(path.Join(string(pending[0]), path.Base(entry.Key))), &entry.Info)
			}
		}
	}
	return c.reply(http.StatusOK, object{"ContentSummary": object{
		"fileCount": files, "directoryCount": folders, "length": length, "spaceConsumed": length * replication, "quota": -1, "spaceQuota": -1,
	}})
}

var fsAction = regexp.MustCompile(`^[r-][w-][x-]$`)

// checkAccess says what the cache would let through. The origin may still refuse it.
func (c *call) checkAccess() error {
	action := c.params["fsaction"]
	if !fsAction.MatchString(action) {
		c.reject("fsaction", "like rwx or r--")
		return c.badParam
	}
	_, err := c.stat()
	if err == nil && strings.Contains(action, "w") {
		err = c.checkMount(c.path, true)
	}
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, nil)
}

func (c *call) getHomeDirectory() error {
	return c.reply(http.StatusOK, object{"Path": "/user/" + cmp.Or(c.user(), "dr.who")}) // Hadoop's name for no one
}

// getServerDefaults gives HDFS's usual defaults, but for the block size and the trash.
func (c *call) getServerDefaults() error {
	trash, err := c.trashInterval()
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, object{"FsServerDefaults": object{
		"blockSize": lake.SectionBytes, "replication": replication, "bytesPerChecksum": 512, "checksumType": 2,
		"writePacketSize": 65536, "fileBufferSize": 4096, "encryptDataTransfer": false, "trashInterval": int64(trash.Minutes()),
		"keyProviderUri": "", "defaultStoragePolicyId": 7,
	}})
}

// getDelegationToken answers as a cluster without Kerberos does.
func (c *call) getDelegationToken() error { return c.reply(http.StatusOK, object{"Token": nil}) }
