package pagestore

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// NodeID returns the ID kept in the cache folders, making one if there is none. Every folder gets a
// copy, so that the ID outlives any one disk, and gets it again if it is emptied or deleted.
func (s *Store) NodeID() (string, error) {
	s.nodeIDMu.Lock()
	defer s.nodeIDMu.Unlock()
	var id string
	var lacking []*folder
	for _, d := range s.disks {
		f := d.folder.Load()
		if f == nil || !d.inService() {
			continue
		}
		text, _ := f.root.ReadFile(nodeIDName) // one that can't be read is written again
		if kept := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")); kept == "" {
			lacking = append(lacking, f)
		} else if id == "" {
			id = kept
		}
	}
	saved := id != ""
	if !saved {
		id = "node-" + strings.ToLower(rand.Text()[:12])
	}
	var errs error
	for _, f := range lacking {
		err := f.writeDurably(nodeIDName, id+"\n")
		saved, errs = saved || err == nil, errors.Join(errs, err)
	}
	if !saved {
		return "", fmt.Errorf("saving the node's ID: %w", errs)
	}
	s.nodeID.Store(&id)
	return id, nil
}

// writeNodeID gives d its copy of the ID, if it lacks one.
func (s *Store) writeNodeID(d *disk) error {
	id, f := s.nodeID.Load(), d.folder.Load()
	if id == nil {
		return nil
	}
	if _, err := f.root.Lstat(nodeIDName); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return f.writeDurably(nodeIDName, *id+"\n")
}

// keepNodeID saves the ID at a stop, in case the folder was deleted too lately for Run to notice.
func (s *Store) keepNodeID(d *disk) {
	if s.nodeID.Load() == nil || d.folder.Load() == nil || !d.inService() && d.isBusy() {
		return
	}
	err := d.do(opCheck, d.claim)
	if err == nil {
		err = s.checkFolder(d)
	}
	if err != nil && d.inService() {
		s.cfg.Log.Warn("the cache folder may lack the node's ID", "dir", d.dir, "error", err)
	}
}
