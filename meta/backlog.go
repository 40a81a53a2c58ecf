package meta

const (
	// maxPutBytes is the size of backlog past which records are dropped. Losing one costs only pages,
	// but losing a delete or a note could bring back a purged file or an outdated check. So those go on
	// to maxBacklogBytes, four million of them, and then give way to deleting everything.
	maxPutBytes     = 64 << 20
	maxBacklogBytes = 256 << 20

	changeBytes = 64 // what a change costs apart from its record
)

// A backlog is the changes that are not yet on disk.
type backlog struct {
	changes changes
	bytes   int
	// wipe says that all that is in the file is to be deleted before the changes are made.
	wipe bool
}

// add queues a change, and reports whether it lost no record or note.
func (b *backlog) add(k key, value []byte) (kept bool) {
	if old, ok := b.changes[k]; ok {
		b.bytes -= changeBytes + len(old)
	}
	if kept = value == nil || b.bytes < maxPutBytes || isNote(value); !kept {
		value = nil // the record that it was to replace must still go
	}
	if b.bytes >= maxBacklogBytes {
		*b = backlog{wipe: true}
		return false
	}
	if b.changes == nil {
		b.changes = changes{}
	}
	b.changes[k] = value
	b.bytes += changeBytes + len(value)
	return kept
}

// follow puts b behind an earlier backlog that couldn't be written, and returns how often that lost
// anything.
func (b *backlog) follow(earlier backlog) (losses int) {
	if b.wipe {
		return 0
	}
	later := b.changes
	*b = earlier
	for k, value := range later {
		if !b.add(k, value) {
			losses++
		}
	}
	return losses
}
