package pagestore

import (
	"context"
	"errors"
	"io/fs"
	"path"

	"github.com/lakecache/lakecache/pagestore/internal/pagefile"
)

// trash is a page file that has left the index and awaits deletion. A Put deletes what it needs the
// room of, and Run deletes the rest.
type trash struct {
	key     Key
	shape   pagefile.Shape
	bytes   int64
	retried bool
}

// discard needs Store.mu.
func (d *disk) discard(t trash) {
	d.trash = append(d.trash, t)
	d.trashBytes += t.bytes
	signal(d.hasTrash)
}

// takeTrash hands over the oldest trash, enough to free that many bytes if there is so much. The
// caller holds Store.mu, and must go on to delete it.
func (d *disk) takeTrash(bytes int64) []trash {
	n := 0
	for ; n < len(d.trash) && bytes > 0; n++ {
		bytes -= d.trash[n].bytes
		d.trashBytes -= d.trash[n].bytes
	}
	taken := d.trash[:n:n]
	if d.trash = d.trash[n:]; len(d.trash) == 0 {
		d.trash = nil
	}
	return taken
}

func (s *Store) emptyTrash(ctx context.Context, d *disk) {
	for ctx.Err() == nil && d.inService() {
		s.mu.Lock()
		taken := d.takeTrash(1)
		s.unlock()
		if len(taken) == 0 {
			return
		}
		s.delete(d, taken)
	}
}

// delete removes files from d. If the disk fails they go back in the trash, for one more try.
func (s *Store) delete(d *disk, taken []trash) {
	for _, t := range taken {
		if d.inService() {
			err := d.do(opDelete, func() error { return s.unlink(d, t.key, t.shape) })
			if err == nil {
				continue
			}
			if t.retried || isMisplaced(err) {
				s.cfg.Log.Warn("can't delete a page file; leaving it", "dir", d.dir, "error", err)
				continue
			}
			t.retried = true
			d.blame(err)
		}
		s.mu.Lock()
		d.discard(t)
		s.unlock()
	}
}

// unlink removes a page's file, unless its name is in use on that disk again, and any folders that
// this leaves empty.
func (s *Store) unlink(d *disk, key Key, shape pagefile.Shape) error {
	shard := &d.shards[key.File[0]]
	shard.Lock()
	defer shard.Unlock()

	s.mu.Lock()
	p := s.find(key)
	reused := p != nil && p.Value.disk == d.number && p.Value.shape() == shape
	alone := !s.object(key.Object).isOn(d)
	s.mu.Unlock()
	if reused {
		return nil
	}
	f := d.folder.Load()
	dir, err := f.openDir(key.folder())
	if err == nil {
		err = dir.unlink(key.name(shape))
		dir.close()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if alone {
		f.prune(key.folder())
	}
	return nil
}

// prune removes dir and the folders above it, as far as they are empty. The caller holds its shard.
func (f *folder) prune(dir string) {
	for ; dir != pagesName; dir = path.Dir(dir) {
		if err := f.root.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
}
