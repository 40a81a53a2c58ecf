package table

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

// An action is a line of a commit, or a row of a checkpoint.
type action struct {
	Add, Remove, Sidecar *fileAction
	MetaData             *deltaMetadata
	Protocol             *protocol
}

type fileAction struct {
	Path            string // a URI, so it is escaped
	Size            int64
	PartitionValues map[string]nullable
	DeletionVector  deletionVector
}

type deltaMetadata struct {
	SchemaString     string
	PartitionColumns []string
	Configuration    map[string]nullable
}

type protocol struct {
	MinReaderVersion int64
	ReaderFeatures   []string
}

// check refuses what may change which files are live, or where the log is.
func (p *protocol) check() error {
	if p.MinReaderVersion > 3 {
		return fmt.Errorf("%w: Delta reader version %d; lakecache reads 1 to 3", lake.ErrUnsupported, p.MinReaderVersion)
	}
	for _, feature := range p.ReaderFeatures {
		switch strings.TrimSuffix(feature, "-preview") {
		case "columnMapping", "deletionVectors", "v2Checkpoint", "vacuumProtocolCheck",
			"timestampNtz", "typeWidening", "variantType", "variantShredding":
		default:
			return fmt.Errorf("%w: the Delta reader feature %.100q", lake.ErrUnsupported, feature)
		}
	}
	return nil
}

// A delta is the replay of a log.
type delta struct {
	*reading
	live     map[string]*fileAction // by path
	metadata *deltaMetadata
	protocol *protocol
	sidecars []*api.FileInfo
	// partitions has one copy of each partition's values, for its files to share.
	partitions map[string]map[string]nullable
}

func (r *reading) readDelta(ctx context.Context, log []*api.FileInfo) error {
	s, err := findSegment(log, strings.TrimSpace(r.request.GetSnapshot()))
	if err != nil {
		return err
	}
	r.response.Format, r.response.Snapshot = "delta", strconv.FormatInt(s.version, 10)
	t := &delta{reading: r, live: map[string]*fileAction{}, partitions: map[string]map[string]nullable{}}
	if err := t.replay(ctx, s.checkpoint); err != nil {
		return err
	}
	if err := t.replay(ctx, t.sidecars); err != nil {
		return err
	}
	if err := t.replay(ctx, s.commits); err != nil {
		return err
	}
	if t.protocol == nil || t.metadata == nil {
		return fmt.Errorf("%w: its log is damaged: it lacks the table's protocol or its schema", lake.ErrUnsupported)
	}
	if err := cmp.Or(t.protocol.check(), t.addCompanions(ctx, log, s.version)); err != nil {
		return err
	}
	return t.addFiles()
}

func (t *delta) replay(ctx context.Context, files []*api.FileInfo) error {
	return t.parseEach(ctx, files, func(i int, data []byte) error {
		if strings.HasSuffix(files[i].GetPath(), ".json") {
			return eachLine(data, t.apply)
		}
		return eachRow(data, t.apply)
	})
}

func eachLine(data []byte, visit func(*action) error) error {
	for decoder, n := json.NewDecoder(bytes.NewReader(data)), 1; ; n++ {
		var a action
		switch err := decoder.Decode(&a); {
		case errors.Is(err, io.EOF) && n == 1:
			return errors.New("it is empty")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("action %d: %w", n, err)
		}
		if err := visit(&a); err != nil {
			return err
		}
	}
}

func (t *delta) apply(a *action) error {
	t.metadata, t.protocol = cmp.Or(a.MetaData, t.metadata), cmp.Or(a.Protocol, t.protocol)
	file := cmp.Or(a.Add, a.Remove, a.Sidecar)
	if file == nil {
		return nil
	}
	name, err := url.PathUnescape(file.Path)
	switch {
	case err != nil || name == "":
		return fmt.Errorf("the path %.200q is not a URI", file.Path)
	case file == a.Sidecar:
		p, err := t.resolve(t.root+"/_delta_log/_sidecars", name)
		t.sidecars = append(t.sidecars, &api.FileInfo{Path: p})
		return cmp.Or(err, checkCount(len(t.sidecars)))
	case file == a.Remove:
		// A commit that gives a file new deletes removes it with the old ones, before or after it adds it.
		if live := t.live[name]; live != nil && live.DeletionVector == file.DeletionVector {
			delete(t.live, name)
		}
		return nil
	case file.Size <= 0:
		return fmt.Errorf("%.200q has no size", name)
	}
	key := fmt.Sprintf("%#v", file.PartitionValues)
	if t.partitions[key] == nil {
		t.partitions[key] = file.PartitionValues
	}
	file.PartitionValues, t.live[name] = t.partitions[key], file
	return checkCount(len(t.live))
}

// resolve returns the path of a name that is either a URI or relative to a folder.
func (t *delta) resolve(folder, name string) (string, error) {
	switch first, _, _ := strings.Cut(name, "/"); {
	case first == "":
		name = "file://" + name
	case !strings.HasSuffix(first, ":") || strings.Contains(first, "="):
		name = folder + "/" + name
	}
	p, err := t.storage.Resolve(name)
	return string(p), err
}

// addCompanions adds the other files that engines read of a version, and holds the replay against the
// version's checksum, if there is one. Nothing else shows that a commit has lost whole lines.
func (t *delta) addCompanions(ctx context.Context, log []*api.FileInfo, version int64) error {
	for _, e := range log {
		var err error
		switch path.Base(e.GetPath()) {
		case "_last_checkpoint", fmt.Sprintf("%020d.json", version):
			t.addMetadata(e)
		case "_trino_meta":
			var statistics []*api.FileInfo
			statistics, err = t.storage.List(ctx, e.GetPath())
			for _, file := range statistics {
				if path.Ext(file.GetPath()) == ".json" {
					t.addMetadata(file)
				}
			}
		case fmt.Sprintf("%020d.crc", version):
			err = t.parse(ctx, e, func(data []byte) error {
				var sum struct{ NumFiles *int }
				if json.Unmarshal(data, &sum) == nil && sum.NumFiles != nil && *sum.NumFiles != len(t.live) {
					return fmt.Errorf("%w: the log is damaged: it gives %d files, and this checksum says %d", lake.ErrUnsupported, len(t.live), *sum.NumFiles)
				}
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addFiles adds the live files that pass the request's tests.
func (t *delta) addFiles() error {
	tests, err := t.bindColumns()
	if err != nil {
		return err
	}
	type question struct {
		*test
		value nullable
	}
	answers := map[question]bool{}
	for name, file := range t.live {
		if slices.ContainsFunc(tests, func(test *test) bool {
			value, given := file.PartitionValues[test.physical]
			q := question{test, value}
			if _, known := answers[q]; given && !known {
				answers[q] = test.allows(test.order(), partitionStats(test.order(), value))
			}
			return given && !answers[q]
		}) {
			continue
		}
		p, err := t.resolve(t.root, name)
		if err != nil {
			return err
		}
		if err := t.add(&api.TableFile{Path: p, Length: file.Size, HasDeletes: file.DeletionVector != deletionVector{}}); err != nil {
			return err
		}
		if err := t.addDeletionVector(file.DeletionVector); err != nil {
			return fmt.Errorf("the deletion vector of %q: %w", p, err)
		}
	}
	t.warnOf(tests)
	return nil
}

// bindColumns finds the request's columns as data files and partitions know them.
func (t *delta) bindColumns() ([]*test, error) {
	var root dataType
	if err := json.Unmarshal([]byte(t.metadata.SchemaString), &root); err != nil {
		return nil, fmt.Errorf("%w: the schema in its log is damaged: %.300s", lake.ErrUnsupported, err.Error())
	}
	mode := strings.ToLower(t.metadata.Configuration["delta.columnMapping.mode"].text)
	if t.protocol.MinReaderVersion != 2 && !slices.Contains(t.protocol.ReaderFeatures, "columnMapping") {
		mode = "none"
	}
	columns := root.columns(column{})
	for i := range columns {
		if mode != "name" && mode != "id" {
			columns[i].physical = columns[i].name
		}
	}
	for _, name := range t.request.GetColumns() {
		c, err := find(columns, name)
		if err != nil {
			return nil, err
		}
		var ids []int32
		if mode == "id" {
			ids = c.ids() // of which those of lists' elements are 0, as in the files
		}
		t.needColumn(c.physical, ids)
	}
	tests, err := t.newTests(columns)
	for _, test := range tests {
		switch {
		case slices.Contains(t.metadata.PartitionColumns, test.name): // which data files lack
		case mode == "id":
			t.pass(test, test.name, test.ID)
		default:
			t.pass(test, test.physical, 0)
		}
	}
	return tests, err
}
