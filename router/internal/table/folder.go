package table

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

// acidFolder has Hive's padded write IDs for a base, so that a folder such as base_2024 passes.
var acidFolder = regexp.MustCompile(`^((delete_)?delta_\d+_\d+(_\d+)?|base_(0\d+|\d{7}))(_v\d+)?$`)

// IsIcebergMetadata reports whether a file is named as the root of an Iceberg table's metadata is.
func IsIcebergMetadata(name string) bool {
	return strings.HasSuffix(strings.TrimSuffix(name, ".gz"), ".metadata.json")
}

// Refuse returns an error if a folder is part of a Hudi or Hive ACID table. Taken as plain data, the
// files of those would give rows that were replaced or deleted.
func Refuse(folder string, entries []*api.FileInfo) error {
	refuse := func(format, sign string) error {
		return fmt.Errorf("%w: %q shows a %s table, whose live files lakecache can't tell; name those files as paths", lake.ErrUnsupported, sign, format)
	}
	if acidFolder.MatchString(path.Base(folder)) {
		return refuse("Hive ACID", folder)
	}
	for _, e := range entries {
		switch name := path.Base(e.GetPath()); {
		case name == ".hoodie", strings.HasPrefix(name, ".hoodie_partition_metadata"):
			return refuse("Hudi", e.GetPath())
		case name == "_orc_acid_version", name == "_metadata_acid", e.GetFolder() && acidFolder.MatchString(name):
			return refuse("Hive ACID", e.GetPath())
		}
	}
	return nil
}
