package table

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

// deltaLogName matches a commit, and a checkpoint that is one file, a part of several, or named by a UUID.
var deltaLogName = regexp.MustCompile(`^(\d{20})\.(?:json|(checkpoint)(?:\.parquet|\.\d{10}\.(\d{10})\.parquet|(\.[-0-9a-fA-F]{36})\.(?:json|parquet)))$`)

// A segment is the part of a Delta log that gives one version.
type segment struct {
	version int64
	// checkpoint has the parts of the newest whole one up to the version, if there is any.
	checkpoint []*api.FileInfo
	// commits are those that follow it.
	commits []*api.FileInfo
}

// findSegment goes by the listing alone. _last_checkpoint may lag, and knows nothing of earlier versions.
func findSegment(log []*api.FileInfo, asked string) (s segment, err error) {
	type checkpointID struct {
		version int64
		parts   int
		uuid    string // with the extension, since each such file is whole
	}
	commits, checkpoints, newest := map[int64]*api.FileInfo{}, map[checkpointID][]*api.FileInfo{}, int64(-1)
	for _, e := range log {
		match := deltaLogName.FindStringSubmatch(path.Base(e.GetPath()))
		if match == nil || e.GetFolder() {
			continue
		}
		version, err := strconv.ParseInt(match[1], 10, 64)
		if err != nil {
			return s, fmt.Errorf("%w: the version of %q is too high", lake.ErrUnsupported, e.GetPath())
		}
		if match[2] == "" {
			commits[version], newest = e, max(newest, version)
		} else if e.GetVersion().GetLength() > 0 { // on HDFS, one that is being written may be empty
			id := checkpointID{version: version, parts: 1}
			if match[3] != "" {
				id.parts, _ = strconv.Atoi(match[3])
			} else if match[4] != "" {
				id.uuid = match[4] + path.Ext(e.GetPath())
			}
			if checkpoints[id] = append(checkpoints[id], e); len(checkpoints[id]) == id.parts {
				newest = max(newest, version)
			}
		}
	}

	if s.version = newest; asked != "" {
		if s.version, err = strconv.ParseInt(asked, 10, 64); err != nil || s.version < 0 || s.version > newest {
			return s, fmt.Errorf("%w: it has no version %.40q; the newest is %d", lake.ErrInvalid, asked, newest)
		}
	}
	from := checkpointID{version: -1}
	for id, parts := range checkpoints {
		newer := cmp.Or(cmp.Compare(id.version, from.version), cmp.Compare(from.parts, id.parts), strings.Compare(id.uuid, from.uuid)) > 0
		if len(parts) == id.parts && id.version <= s.version && newer {
			from, s.checkpoint = id, parts
		}
	}
	for version := s.version; version > from.version; version-- {
		if commits[version] == nil {
			return s, fmt.Errorf("%w: its log lacks %020d.json, which version %d needs: the log is damaged, or has been cleaned up",
				lake.ErrUnsupported, version, s.version)
		}
		s.commits = append(s.commits, commits[version])
	}
	slices.Reverse(s.commits)
	return s, nil
}
