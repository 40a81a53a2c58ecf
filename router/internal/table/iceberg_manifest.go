package table

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/lakecache/lakecache/api"
)

// The IDs of the fields of a manifest list, and of a manifest.
const (
	idManifestPath     = 500
	idManifestLength   = 501
	idManifestSpec     = 502
	idManifestAdded    = 504
	idManifestExisting = 505
	idManifestSequence = 515

	idStatus         = 0
	idSequence       = 3
	idFilePath       = 100
	idFileLength     = 104
	idContent        = 134
	idEqualityIDs    = 135
	idReferencedFile = 143
)

const (
	statusDeleted = 2

	contentData            = 0
	contentPositionDeletes = 1
	contentEqualityDeletes = 2
)

type manifest struct {
	// spec is -1 if it is unknown, as are live and length.
	spec, live, length int64
	sequence           int64
}

// A liveSet gathers a snapshot's files, to tell in the end which data files have deletes.
type liveSet struct {
	data []dataFile
	// below is, for each partition, the sequence number under which its data files have deletes.
	below map[*partition]int64
	// everywhere is the same for all partitions.
	everywhere int64
	referenced map[string]bool  // by position deletes that name their one data file
	counts     map[string]int64 // of "data" and "delete" files, before any filter
}

type dataFile struct {
	*api.TableFile
	partition *partition
	sequence  int64
}

func (t *iceberg) readManifests(ctx context.Context, snapshot *icebergSnapshot) error {
	files, manifests, err := t.listManifests(ctx, snapshot)
	if err != nil {
		return err
	}
	set := &liveSet{below: map[*partition]int64{}, referenced: map[string]bool{}, counts: map[string]int64{}}
	specs := t.newSpecs()
	err = t.parseEach(ctx, files, func(i int, data []byte) error {
		m, live := manifests[i], int64(0)
		spec := specs[m.spec]
		if spec == nil {
			return fmt.Errorf("the table lacks its partition spec, %d", m.spec)
		}
		err := eachRecord(data, func(entry record) error {
			if status, ok := entry[idStatus].(int64); !ok || status < 0 || status > statusDeleted {
				return errors.New("an entry has no known status")
			} else if status == statusDeleted {
				return nil
			}
			live++
			return t.addEntry(set, entry, m, spec.partitionOf(entry))
		})
		switch {
		case err != nil:
			return err
		case m.live >= 0 && live != m.live:
			return fmt.Errorf("it has %d live files, and the manifest list says %d", live, m.live)
		case m.live < 0 && int64(len(data)) < m.length:
			return errTruncated
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, f := range set.data {
		f.HasDeletes = f.sequence < max(set.below[f.partition], set.everywhere) || set.referenced[f.Path]
	}
	// Writers have been known to miscount, so this is no proof of damage.
	for _, kind := range [...]string{"data", "delete"} {
		if said, ok := snapshot.totalFiles(kind); ok && said != set.counts[kind] {
			t.warn("the manifests have %d %s files, but the snapshot's summary says %d", set.counts[kind], kind, said)
		}
	}
	return nil
}

func (s *icebergSnapshot) totalFiles(kind string) (int64, bool) {
	n, err := strconv.ParseInt(fmt.Sprint(s.Summary["total-"+kind+"-files"]), 10, 64)
	return n, err == nil
}

func (t *iceberg) listManifests(ctx context.Context, snapshot *icebergSnapshot) (files []*api.FileInfo, manifests []manifest, err error) {
	add := func(uri string, m manifest) error {
		p, err := t.resolve(uri)
		if err != nil {
			return err
		}
		files, manifests = append(files, &api.FileInfo{Path: p, Version: &api.Version{Length: max(m.length, 0)}}), append(manifests, m)
		return checkCount(len(files))
	}
	if snapshot.ManifestList == "" && snapshot.Manifests != nil {
		for _, uri := range snapshot.Manifests {
			if err := add(uri, manifest{spec: -1, live: -1, length: -1}); err != nil {
				return nil, nil, err
			}
		}
		return files, manifests, nil
	}
	list, err := t.resolve(snapshot.ManifestList)
	if err != nil {
		return nil, nil, fmt.Errorf("the manifest list of snapshot %d: %w", snapshot.ID, err)
	}
	err = t.parse(ctx, &api.FileInfo{Path: list}, func(data []byte) error {
		err := eachRecord(data, func(r record) error {
			if r.text(idManifestPath) == "" || r[idManifestSpec] == nil {
				return errors.New("an entry names no manifest")
			}
			m := manifest{spec: r.int(idManifestSpec), live: -1, length: r.int(idManifestLength), sequence: r.int(idManifestSequence)}
			if r[idManifestAdded] != nil && r[idManifestExisting] != nil {
				m.live = r.int(idManifestAdded) + r.int(idManifestExisting)
			}
			return add(r.text(idManifestPath), m)
		})
		if said, _ := snapshot.totalFiles("data"); err == nil && len(files) == 0 && said > 0 {
			return errTruncated
		}
		return err
	})
	return files, manifests, err
}

func (t *iceberg) addEntry(set *liveSet, entry record, m manifest, in *partition) error {
	content := entry.int(idContent)
	if entry.text(idFilePath) == "" || entry.int(idFileLength) <= 0 || content < contentData || content > contentEqualityDeletes {
		return errors.New("an entry lacks its file's path, length or kind")
	}
	if content == contentData {
		set.counts["data"]++
	} else {
		set.counts["delete"]++
	}
	if !in.matches {
		return nil
	}
	p, err := t.resolve(entry.text(idFilePath))
	if err != nil {
		return err
	}
	file := &api.TableFile{Path: p, Length: entry.int(idFileLength), Role: api.FileRole_FILE_ROLE_DELETES}
	sequence, own := entry[idSequence].(int64)
	if !own {
		sequence = m.sequence
	}
	// Position deletes apply to data up to their own commit, and equality deletes only to earlier data.
	switch {
	case content == contentData:
		file.Role = api.FileRole_FILE_ROLE_DATA
		set.data = append(set.data, dataFile{file, in, sequence})
	case content == contentPositionDeletes && entry[idReferencedFile] != nil:
		if p, err = t.resolve(entry.text(idReferencedFile)); err != nil {
			return err
		}
		set.referenced[p] = true
	case content == contentPositionDeletes:
		set.below[in] = max(set.below[in], sequence+1)
	case in.global:
		set.everywhere = max(set.everywhere, sequence)
	default:
		set.below[in] = max(set.below[in], sequence)
	}
	// An engine reads the columns of equality deletes, whether or not the query names them.
	if ids, _ := entry[idEqualityIDs].([]int64); len(t.request.GetColumns()) > 0 {
		for _, id := range ids {
			if !slices.Contains(t.response.FieldIds, int32(id)) {
				t.need(int32(id))
			}
		}
	}
	return t.add(file)
}
