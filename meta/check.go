package meta

import (
	"encoding/binary"
	"fmt"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// The layout of bbolt's pages, and of a bucket's header.
const (
	headerBytes, flagsOffset, countOffset = 16, 8, 10
	elementBytes, childIDOffset           = 16, 8
	leafFlag                              = 2
	bucketBytes                           = 16
)

// checkPages looks for the damage that guard can't catch, because bbolt answers it by taking all
// memory: a page that claims to be longer than the file, and a loop in the tree.
func (f *file) checkPages(tx *bolt.Tx) error {
	pageBytes := int64(f.db.Info().PageSize)
	total := int(tx.Size() / pageBytes)
	parent := map[uint64]uint64{}
	for id := 2; id < total; id++ { // 0 and 1 have checksums
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type == "free" {
			continue
		}
		if id+page.OverflowCount >= total {
			return fmt.Errorf("%w: page %d runs past the end", errDamaged, id)
		}
		if page.Type == "branch" {
			children := make([]byte, max(page.Count, 1)*elementBytes)
			if _, err := f.os.ReadAt(children, int64(id)*pageBytes+headerBytes); err != nil {
				return err
			}
			for element := range slices.Chunk(children, elementBytes) {
				child := binary.NativeEndian.Uint64(element[childIDOffset:])
				_, shared := parent[child]
				// The links so far have no loop, so this climb ends.
				above, ok := uint64(id), true
				for ok && above != child {
					above, ok = parent[above]
				}
				if shared || ok {
					return fmt.Errorf("%w: page %d is reached twice", errDamaged, child)
				}
				parent[child] = uint64(id)
			}
		}
		id += page.OverflowCount
	}
	return nil
}

// checkRoot looks for damage to a bucket that is small enough to lie in the root page. bbolt copies that to
// the heap, where a wild offset makes a pointer that is fatal to the garbage collector.
func (f *file) checkRoot(tx *bolt.Tx) error {
	root := make([]byte, f.db.Info().PageSize)
	if _, err := f.os.ReadAt(root, int64(tx.Cursor().Bucket().Root())*int64(len(root))); err != nil {
		return err
	}
	buckets, ok := leafValues(root)
	for _, b := range buckets {
		if ok = ok && len(b) >= bucketBytes; ok && binary.NativeEndian.Uint64(b) == 0 { // it has no page of its own
			_, ok = leafValues(b[bucketBytes:])
		}
	}
	if !ok {
		return fmt.Errorf("%w: the root page points beyond itself", errDamaged)
	}
	return nil
}

// leafValues returns the values in a leaf page, if it is one and holds them all.
func leafValues(page []byte) (values [][]byte, ok bool) {
	if len(page) < headerBytes || binary.NativeEndian.Uint16(page[flagsOffset:]) != leafFlag {
		return nil, false
	}
	for i := range int64(binary.NativeEndian.Uint16(page[countOffset:])) {
		at := headerBytes + i*elementBytes
		if at+elementBytes > int64(len(page)) {
			return nil, false
		}
		field := func(n int64) int64 { return int64(binary.NativeEndian.Uint32(page[at+4*n:])) }
		keyAt, keyBytes, valueBytes := at+field(1), field(2), field(3)
		if keyAt+keyBytes+valueBytes > int64(len(page)) {
			return nil, false
		}
		values = append(values, page[keyAt+keyBytes:][:valueBytes])
	}
	return values, true
}
