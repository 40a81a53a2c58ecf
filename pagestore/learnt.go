package pagestore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"github.com/lakecache/lakecache/internal/saved"
	"github.com/lakecache/lakecache/internal/wear"
)

// What has been learnt is kept in a file for each subject, beside the metadata.
const (
	learntPrefix = "learnt-"

	subjectPages   = "pages"
	subjectFooters = "footers"
	subjectWrites  = "writes"
	subjectCaller  = "traffic"

	wearFormat = "lakecache writes 1"

	// Everything is saved this often, and at Close. The count of writes is small, and is saved more
	// often under a budget, so that a node that keeps crashing can't spend it again.
	saveEvery     = 10 * time.Minute
	saveWearEvery = 10 * time.Second
	// A file may take one part in this many of the capacity. A cache of up to tinyBytes saves none.
	learntShare = 16
	tinyBytes   = 1 << 20
)

// A Learner is something of the caller's that learns from traffic. The store keeps its state over a
// restart, along with its own.
type Learner interface {
	// Save may run at any time until Close returns.
	Save() []byte
	// Load runs within Open. If it fails, the learner starts afresh.
	Load([]byte) error
}

// loadLearnt runs within Open. A file that can't be used costs only what it knew.
func (s *Store) loadLearnt() {
	loads := map[string]func([]byte) error{
		subjectPages:   s.mu.queues[KindPage].Load,
		subjectFooters: s.mu.queues[KindFooter].Load,
		subjectWrites: func(data []byte) error {
			meter := wear.Meter{BudgetBytes: s.cfg.WriteBudgetBytes}
			err := saved.Decode(wearFormat, data, meter.Code)
			if err == nil {
				s.mu.wear = meter
			}
			return err
		},
	}
	if s.cfg.Learner != nil {
		loads[subjectCaller] = s.cfg.Learner.Load
	}
	for subject, load := range loads {
		data, err := s.readLearnt(subject)
		if err == nil {
			err = load(data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.cfg.Log.Warn("can't use what was learnt before the restart; it will be learnt again", "file", learntPrefix+subject, "error", err)
		}
		if errors.Is(err, errHung) {
			return
		}
	}
}

func (s *Store) readLearnt(subject string) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		file, err := s.metaDisk.folder.Load().root.OpenFile(learntPrefix+subject, os.O_RDONLY|unix.O_NONBLOCK, 0)
		if err == nil {
			// What is far larger than a save would make is cut short, and so fails its checksum.
			data, err = io.ReadAll(io.LimitReader(file, min(s.cfg.CapacityBytes, 1<<30)))
			file.Close()
		}
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-time.After(s.cfg.DiskTimeout):
		return nil, errHung
	}
}

// keepLearnt saves now and then.
func (s *Store) keepLearnt(ctx context.Context) {
	var writtenBytes int64
	for last := time.Now(); sleep(ctx, saveWearEvery); {
		before := writtenBytes
		if writtenBytes = s.writtenBytes.Load(); time.Since(last) >= saveEvery {
			s.saveLearnt()
			last = time.Now()
		} else if s.cfg.WriteBudgetBytes > 0 && writtenBytes != before {
			s.writeLearnt(subjectWrites, s.saveWear())
		}
	}
}

func (s *Store) saveWear() []byte {
	s.mu.Lock()
	defer s.unlock()
	return saved.Encode(wearFormat, s.mu.wear.Code)
}

// saveLearnt saves what has changed.
func (s *Store) saveLearnt() {
	s.writeLearnt(subjectWrites, s.saveWear())
	if s.cfg.Learner != nil {
		s.writeLearnt(subjectCaller, s.cfg.Learner.Save())
	}
	if !s.isRestored() {
		return // the last save knows pages that the index doesn't yet
	}
	for kind, subject := range [...]string{KindPage: subjectPages, KindFooter: subjectFooters} {
		s.mu.Lock()
		data := s.mu.queues[kind].Save()
		s.unlock()
		s.writeLearnt(subject, data)
	}
}

// writeLearnt replaces a file, unless this run has written the same to it already.
func (s *Store) writeLearnt(subject string, data []byte) {
	d, sum := s.metaDisk, xxhash.Sum64(data)
	if last, _ := s.learntSums.Load(subject); last == sum || !d.inService() || s.cfg.CapacityBytes <= tinyBytes {
		return
	}
	root, name := d.folder.Load().root, learntPrefix+subject
	if _, err := root.Lstat(formatName); err != nil {
		return // someone has emptied the folder, and a file would make the next start take it for theirs
	}
	if size := max(int64(len(data)), blockBytes); size > s.cfg.CapacityBytes/learntShare || size > d.spareBytes() {
		_ = root.Remove(name) // it would be ever more out of date
		return
	}
	// There is no fsync: a file that a power cut tears fails its checksum.
	err := root.WriteFile(name+tempSuffix, data, 0o600)
	if err == nil {
		err = root.Rename(name+tempSuffix, name)
	}
	if err != nil {
		_ = root.Remove(name + tempSuffix)
		s.cfg.Log.Warn("can't save what has been learnt; a restart would lose it", "file", name, "error", err)
		return
	}
	s.learntSums.Store(subject, sum)
	d.measureLearnt()
	s.mu.Lock()
	s.trim()
	s.unlock()
}

// learntGrowthBytes returns the room to leave for the files, so that a save seldom has to evict.
func (s *Store) learntGrowthBytes() int64 {
	if s.cfg.CapacityBytes <= tinyBytes {
		return 0
	}
	return max(min(max(s.cfg.CapacityBytes/256, 32<<10), 64<<20)-s.metaDisk.learntBytes.Load(), 0)
}

// measureLearnt notes the space that the files take.
func (d *disk) measureLearnt() {
	var sum int64
	for _, subject := range [...]string{subjectPages, subjectFooters, subjectWrites, subjectCaller} {
		var st unix.Stat_t
		if unix.Lstat(filepath.Join(d.dir, learntPrefix+subject), &st) == nil {
			sum += (st.Size + blockBytes - 1) &^ (blockBytes - 1)
		}
	}
	d.learntBytes.Store(sum)
}
