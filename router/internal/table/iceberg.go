package table

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

// icebergMetadata is a table's metadata file.
type icebergMetadata struct {
	FormatVersion int    `json:"format-version"`
	UUID          string `json:"table-uuid"`
	Location      string

	Schemas  []icebergSchema
	SchemaID int `json:"current-schema-id"`
	Specs    []struct {
		ID     int64 `json:"spec-id"`
		Fields []partitionField
	} `json:"partition-specs"`
	// Version 1 may have only these.
	Schema *icebergSchema
	Spec   []partitionField `json:"partition-spec"`

	Snapshots  []icebergSnapshot
	SnapshotID *int64 `json:"current-snapshot-id"`
	Refs       map[string]struct {
		ID   int64 `json:"snapshot-id"`
		Type string
	}
}

type icebergSchema struct {
	id      int
	columns []column
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *icebergSchema) UnmarshalJSON(data []byte) error {
	var root dataType
	var head struct {
		ID int `json:"schema-id"`
	}
	err := cmp.Or(json.Unmarshal(data, &head), json.Unmarshal(data, &root))
	s.id, s.columns = head.ID, root.columns(column{})
	return err
}

type icebergSnapshot struct {
	ID           int64  `json:"snapshot-id"`
	SchemaID     *int   `json:"schema-id"`
	ManifestList string `json:"manifest-list"`
	// Manifests stands in for the list in early tables of version 1.
	Manifests []string
	Summary   map[string]any
}

func parseIcebergMetadata(data []byte) (m *icebergMetadata, err error) {
	if z, notGzip := gzip.NewReader(bytes.NewReader(data)); notGzip == nil {
		if data, err = readAll(z, maxBytes); err != nil {
			return nil, err
		}
	}
	m = new(icebergMetadata)
	if err := json.Unmarshal(data, m); err != nil {
		return nil, err
	}
	if len(m.Schemas) == 0 && m.Schema != nil {
		m.Schemas, m.SchemaID = []icebergSchema{*m.Schema}, m.Schema.id
	}
	switch {
	case m.FormatVersion > 2:
		return nil, fmt.Errorf("%w: Iceberg format version %d; lakecache reads 1 and 2", lake.ErrUnsupported, m.FormatVersion)
	case m.FormatVersion < 1 || len(m.Schemas) == 0 || m.Location == "":
		return nil, errors.New("it lacks a format version, a location or a schema")
	}
	return m, nil
}

// metadataNumber matches "v7.metadata.json", which a rename has committed, and "00007-UUID.metadata.json",
// which a catalog may or may not have.
var metadataNumber = regexp.MustCompile(`^v?(\d{1,18})[-.]`)

// readCurrentIceberg picks the metadata file with the highest number. It ignores version-hint.text, which
// is written after the commit, if at all.
func (r *reading) readCurrentIceberg(ctx context.Context, entries []*api.FileInfo) error {
	var files []*api.FileInfo
	numbers := map[*api.FileInfo]int64{}
	for _, e := range entries {
		name := path.Base(e.GetPath())
		if match := metadataNumber.FindStringSubmatch(name); match != nil && IsIcebergMetadata(name) && !isRenamedSoon(name) {
			files = append(files, e)
			numbers[e], _ = strconv.ParseInt(match[1], 10, 64)
		} else if name == "version-hint.text" {
			r.addMetadata(e)
		}
	}
	if len(files) == 0 {
		return fmt.Errorf("%w: no file in metadata/ has a version in its name; name the current one as the table", lake.ErrUnsupported)
	}
	byNumber := func(a, b *api.FileInfo) int { return cmp.Compare(numbers[a], numbers[b]) }
	byTime := func(a, b *api.FileInfo) int {
		return a.GetVersion().GetModTime().AsTime().Compare(b.GetVersion().GetModTime().AsTime())
	}
	newest := slices.MaxFunc(files, func(a, b *api.FileInfo) int { return cmp.Or(byTime(a, b), byNumber(a, b)) })
	slices.SortFunc(files, func(a, b *api.FileInfo) int { return cmp.Or(byNumber(b, a), byTime(b, a)) })

	current := files[0]
	var rival *api.FileInfo
	if len(files) > 1 && byNumber(current, files[1]) == 0 {
		rival = files[1]
	}
	if newest != current { // as when a table was dropped, and made again in its folder
		if same, err := r.sameTable(ctx, newest, current); err != nil {
			return err
		} else if !same {
			current, rival = newest, current
		}
	}
	switch name := path.Base(current.GetPath()); {
	case rival != nil && !r.request.GetGuess():
		return fmt.Errorf("%w: only its catalog knows whether %q or %q is current; name that file as the table",
			lake.ErrUnsupported, current.GetPath(), rival.GetPath())
	case rival != nil:
		r.warn("%q may be current, but %q was taken as the newer", rival.GetPath(), name)
	case name[0] != 'v' && !r.request.GetGuess():
		r.warn("no catalog was asked whether %q is committed; to be sure, name the catalog's metadata file as the table", name)
	}
	return r.readIceberg(ctx, current)
}

var bareUUID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.`)

// isRenamedSoon tells the draft of a commit by rename, whose UUID may begin with digits alone.
func isRenamedSoon(name string) bool { return bareUUID.MatchString(name) }

func (r *reading) sameTable(ctx context.Context, a, b *api.FileInfo) (bool, error) {
	defer func(n int) { r.response.Files = r.response.Files[:n] }(len(r.response.Files))
	var uuids [2]string
	err := r.parseEach(ctx, []*api.FileInfo{a, b}, func(i int, data []byte) error {
		m, err := parseIcebergMetadata(data)
		if err == nil {
			uuids[i] = m.UUID
		}
		return err
	})
	return uuids[0] == uuids[1], err
}

// An iceberg is the reading of one snapshot.
type iceberg struct {
	*reading
	*icebergMetadata
	tests []*test
}

func (r *reading) readIceberg(ctx context.Context, file *api.FileInfo) error {
	t := &iceberg{reading: r}
	err := r.parse(ctx, file, func(data []byte) (err error) {
		t.icebergMetadata, err = parseIcebergMetadata(data)
		return err
	})
	if err != nil {
		return err
	}
	r.response.Format = "iceberg"
	snapshot, columns, err := t.choose(strings.TrimSpace(r.request.GetSnapshot()))
	if err != nil {
		return inFile(file.GetPath(), err)
	}
	if t.tests, err = r.newTests(columns); err != nil {
		return err
	}
	for _, name := range r.request.GetColumns() {
		c, err := find(columns, name)
		if err != nil {
			return err
		}
		t.need(c.ID)
	}
	if snapshot == nil {
		return nil
	}
	r.response.Snapshot = strconv.FormatInt(snapshot.ID, 10)
	if err := t.readManifests(ctx, snapshot); err != nil {
		return err
	}
	for _, test := range t.tests {
		r.pass(test, test.name, test.ID)
	}
	r.warnOf(t.tests)
	return nil
}

// choose returns the snapshot of that name, which is nil for a table with none yet, and its columns. Those
// of a branch are the table's present ones, and those of a tag or an ID the ones that it had then.
func (t *iceberg) choose(name string) (*icebergSnapshot, []column, error) {
	id, err := strconv.ParseInt(name, 10, 64)
	ref, isRef := t.Refs[name]
	isCurrent := name == "" || name == "main" && !isRef
	switch {
	case isCurrent:
		id = -1
		if t.SnapshotID != nil {
			id = *t.SnapshotID
		}
	case isRef:
		id = ref.ID
	case err != nil:
		return nil, nil, fmt.Errorf("%w: no branch or tag is named %.100q", lake.ErrInvalid, name)
	}
	snapshot, schemaID := t.snapshot(id), t.SchemaID
	switch {
	case snapshot == nil && isCurrent && id != -1:
		return nil, nil, fmt.Errorf("it lacks its current snapshot, %d", id)
	case snapshot == nil && !isCurrent:
		return nil, nil, fmt.Errorf("%w: there is no snapshot %d; it may have expired", lake.ErrInvalid, id)
	case !isCurrent && ref.Type != "branch" && snapshot.SchemaID != nil:
		schemaID = *snapshot.SchemaID
	}
	i := slices.IndexFunc(t.Schemas, func(s icebergSchema) bool { return s.id == schemaID })
	if i < 0 {
		return nil, nil, fmt.Errorf("it lacks schema %d", schemaID)
	}
	return snapshot, t.Schemas[i].columns, nil
}

func (t *iceberg) snapshot(id int64) *icebergSnapshot {
	if i := slices.IndexFunc(t.Snapshots, func(s icebergSnapshot) bool { return s.ID == id }); i >= 0 {
		return &t.Snapshots[i]
	}
	return nil
}

// need adds a field to those that data files are read for, under every name that it has had.
func (t *iceberg) need(id int32) {
	for _, schema := range t.Schemas {
		for _, c := range schema.columns {
			if c.ID == id {
				t.needColumn(c.name, append(c.ids(), c.around...))
			}
		}
	}
}

// resolve returns the path of a file that the metadata names. Nothing in those names is escaped.
func (t *iceberg) resolve(uri string) (string, error) {
	full := uri
	if strings.HasPrefix(uri, "/") {
		full = "file://" + uri
	}
	p, err := t.storage.Resolve(full)
	// The writer may have known the table's folder by another name, such as another of the namenode's.
	if rest, inside := strings.CutPrefix(uri, strings.TrimRight(t.Location, "/")+"/"); inside && errors.Is(err, lake.ErrUnknownMount) {
		t.warn("no mount covers the table's location %q, so its files were sought under %q", t.Location, t.root)
		p, err = t.storage.Resolve(t.root + "/" + rest)
	}
	return string(p), err
}
