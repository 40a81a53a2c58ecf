package notices

import (
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
)

const (
	journalNote = "writes"

	// A node that has missed more than a journal holds forgets all that the writer could reach.
	maxJournalBytes = 1 << 20
	entryBytes      = 64 // what an entry costs apart from its URI
)

// A journal is a writer's log: the origin URIs of its latest writes. It is not safe for concurrent use.
type journal struct {
	mark  *api.WriterMark // its Number is that of the last URI
	uris  []string
	bytes int
	// hadCompany says that the writer has had other nodes to tell, in this run or, until that is known, the last.
	hadCompany bool
}

// openJournal goes on with the log of the node's last run, if that is known to be whole.
func openJournal(cfg *Config) *journal {
	j := &journal{mark: &api.WriterMark{Node: cfg.Cache.ID(), Log: rand.Uint64()}}
	var kept api.KeptWrites
	if proto.Unmarshal(cfg.Cache.TakeNotes(journalNote)[""], &kept) != nil || kept.GetMark() == nil {
		j.mark.Run = time.Now().UnixNano()
		return j
	}
	last := kept.GetMark()
	j.hadCompany = kept.GetHadCompany()
	j.mark.Run, j.mark.Roots = max(time.Now().UnixNano(), last.GetRun()+1), last.GetRoots()
	if kept.GetUnsettled() || last.GetNode() != cfg.Cache.ID() {
		cfg.forget(last.GetRoots())
		j.restart()
	} else {
		j.mark.Log, j.mark.Number = last.GetLog(), last.GetNumber()-uint64(len(kept.GetUris()))
		j.add(kept.GetUris())
	}
	return j
}

// restart begins a new log. Its first write is one that no node can learn of, and stands for the old log.
func (j *journal) restart() {
	j.mark.Log, j.mark.Number, j.uris, j.bytes = rand.Uint64(), 1, nil, 0
}

func (j *journal) add(uris []string) {
	j.mark.Number += uint64(len(uris))
	j.uris = append(j.uris, uris...)
	for _, uri := range uris {
		j.bytes += len(uri) + entryBytes
	}
	for j.bytes > maxJournalBytes {
		j.bytes -= len(j.uris[0]) + entryBytes
		j.uris = j.uris[1:]
	}
}

// after returns URIs that hold every write after a number. They stay as they are when more are added.
func (j *journal) after(number uint64) []string {
	missed := j.mark.GetNumber() - number
	if missed > uint64(len(j.uris)) {
		return j.mark.GetRoots()
	}
	return j.uris[len(j.uris)-int(missed):]
}

// save queues the journal's note. Unsettled says that there may be writes that it lacks. The URIs are
// saved only at a stop: after a crash, only a node that was already behind misses them.
func (j *journal) save(cache Cache, unsettled bool) {
	kept := &api.KeptWrites{Mark: j.mark, Unsettled: unsettled, HadCompany: j.hadCompany}
	if j.mark.GetState() == closed {
		kept.Uris = j.uris
	}
	note, _ := proto.Marshal(kept) // paths and IDs are UTF-8
	cache.SetNote(journalNote, note)
}
