package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

const root, rootURI = "lake/t", "s3a://lake/t"

// A folder holds the files under root, by the rest of their paths. A name with "new" in it was written last.
type folder map[string][]byte

func (folder) Resolve(name string) (lake.Path, error) {
	mounts, err := lake.NewMounts(lake.Mount{Name: "lake", URI: "s3://lake"})
	if err != nil {
		return "", err
	}
	p, err := mounts.Resolve(name)
	if p.Within("lake/secret") {
		return "", lake.ErrDenied
	}
	return p, err
}

func (f folder) List(_ context.Context, dir string) ([]*api.FileInfo, error) {
	entries := map[string]*api.FileInfo{}
	for name, data := range f {
		if rest, ok := strings.CutPrefix(root+"/"+name, dir+"/"); ok {
			first, _, deeper := strings.Cut(rest, "/")
			version := &api.Version{Tag: fmt.Sprint(xxhash.Sum64(data)), Length: int64(len(data))}
			if strings.Contains(name, "new") {
				version.ModTime = timestamppb.New(time.Unix(1, 0))
			}
			entries[first] = &api.FileInfo{Path: path.Join(dir, first), Folder: deeper, Version: version}
		}
	}
	if len(entries) == 0 {
		return nil, lake.ErrNotFound
	}
	return slices.Collect(maps.Values(entries)), nil
}

func (f folder) ReadFile(_ context.Context, file *api.FileInfo, _ int64) ([]byte, error) {
	if data, ok := f[strings.TrimPrefix(file.GetPath(), root+"/")]; ok {
		return data, nil
	}
	return nil, fmt.Errorf("%q: %w", file.GetPath(), lake.ErrNotFound)
}

func (f folder) with(name string, data []byte) folder {
	changed := maps.Clone(f)
	if changed[name] = data; data == nil {
		delete(changed, name)
	}
	return changed
}

func (f folder) read(t testing.TB, request *api.TableRequest) (*api.TableResponse, error) {
	if request.Table == "" {
		request.Table = root
	}
	return Read(t.Context(), f, request)
}

// want compares the files but for metadata. One that has deletes ends in "*", and one of deletes in "!".
func (f folder) want(t *testing.T, request *api.TableRequest, want string) *api.TableResponse {
	t.Helper()
	response, err := f.read(t, request)
	var got []string
	for _, file := range response.GetFiles() {
		switch name := strings.TrimPrefix(file.GetPath(), root+"/"); {
		case file.GetRole() == api.FileRole_FILE_ROLE_METADATA:
		case file.GetRole() == api.FileRole_FILE_ROLE_DELETES:
			got = append(got, name+"!")
		case file.GetHasDeletes():
			got = append(got, name+"*")
		default:
			got = append(got, name)
		}
	}
	if err != nil || strings.Join(got, " ") != want {
		t.Errorf("%v: got %q and %v, want %q", request, got, err, want)
	}
	return response
}

func (f folder) wantError(t *testing.T, request *api.TableRequest, kind error, text string) {
	t.Helper()
	if _, err := f.read(t, request); !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("%v: got %v, want %v with %q", request, err, kind, text)
	}
}

func where(op string, values ...string) *api.TableRequest {
	return &api.TableRequest{Predicates: []*api.Predicate{{Column: "P", Op: op, Values: values}}}
}

func current() *api.TableRequest { return new(api.TableRequest) }

func TestOtherFoldersAreRefusedByName(t *testing.T) {
	for name, want := range map[string]string{
		".hoodie/hoodie.properties":             "Hudi",
		".hoodie_partition_metadata":            "Hudi",
		"delete_delta_0000002_0000002_0000/b_0": "Hive ACID",
		"delta_0000001_0000001/bucket_00000":    "Hive ACID",
		"base_0000005_v0000031/bucket_00000":    "Hive ACID",
		"_orc_acid_version":                     "Hive ACID",
		"base_2024/part-0":                      "not an Iceberg or Delta table",
		"metadata/notes.json":                   "not an Iceberg or Delta table",
	} {
		folder{name: {1}}.wantError(t, current(), lake.ErrUnsupported, want)
	}
}

// fuzzFile puts the input in place of one file of a table. That may fail the reading, but only with a known kind.
func fuzzFile(f *testing.F, table folder) {
	names := slices.Sorted(maps.Keys(table))
	for i, name := range names {
		f.Add(uint8(i), table[name])
	}
	f.Fuzz(func(t *testing.T, file uint8, data []byte) {
		request := where(">=", "1")
		request.Columns = []string{"id"}
		_, err := table.with(names[int(file)%len(names)], data).read(t, request)
		if err != nil && !slices.ContainsFunc(
			[]error{lake.ErrUnsupported, lake.ErrInvalid, lake.ErrNotFound, lake.ErrUnknownMount, lake.ErrDenied},
			func(kind error) bool { return errors.Is(err, kind) },
		) {
			t.Errorf("an error of no kind: %v", err)
		}
	})
}
