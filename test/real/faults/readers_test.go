//go:build real && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/cluster"
	"github.com/lakecache/lakecache/test/pattern"
	"github.com/lakecache/lakecache/test/sandbox"
)

// A reader gets one whole file from one node, and never retries.
type reader func(ctx context.Context, file int) ([]byte, error)

// readers returns one for each protocol: S3, WebHDFS and gRPC.
func (s *site) readers(m *cluster.Member) []reader {
	conn, err := grpc.NewClient(m.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	overHTTP := func(url string) reader {
		return func(ctx context.Context, file int) ([]byte, error) {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf(url, key(file)), nil)
			request.Close = true // or else the client would retry
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return nil, err
			}
			defer response.Body.Close()
			return io.ReadAll(response.Body)
		}
	}
	overGRPC := func(ctx context.Context, file int) (data []byte, err error) {
		stream, err := api.NewReaderClient(conn).Read(ctx, &api.ReadRequest{Path: "lake/" + key(file)})
		for err == nil {
			var message *api.ReadResponse
			message, err = stream.Recv()
			data = append(data, message.GetData()...)
		}
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return data, err
	}
	return []reader{overHTTP("http://" + m.HTTP + "/lake/%s"), overHTTP("http://" + m.WebHDFS + "/webhdfs/v1/lake/%s?op=OPEN"), overGRPC}
}

// readAtOnce reads every file, by each reader in turn, and returns how many reads failed. None may
// give wrong bytes, or go unanswered.
func (s *site) readAtOnce(readers []reader) int64 {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	var failed atomic.Int64
	var wg sync.WaitGroup
	for i := range s.files {
		wg.Go(func() {
			switch data, err := readers[i%len(readers)](ctx, i); {
			case err != nil && ctx.Err() != nil:
				s.t.Errorf("reader %d had no answer", i%len(readers))
			case err != nil:
				failed.Add(1)
			case int64(len(data)) != s.fileBytes || !pattern.Matches(key(i), 0, 0, data):
				s.t.Errorf("reader %d got %d bytes that aren't the file's: %.80q", i%len(readers), len(data), data)
			}
		})
	}
	wg.Wait()
	return failed.Load()
}

// A sickNode has every file of its site cached, checked and open.
type sickNode struct {
	*cluster.Member
	disk *sickDisk
	dir  string
}

func (s *site) addSickNode(fileSystem string) sickNode {
	n := sickNode{disk: newSickDisk(s.t)}
	if n.dir = n.disk.dir; fileSystem == "ext4" {
		n.dir = n.disk.ext4(s.t)
	}
	n.Member = s.AddNode("a", "--dir", n.dir, "--webhdfs", "127.0.0.1:0", "--webhdfs-mount", "lake", "--disk-timeout", "2s", "--drain-timeout", "1s")
	s.trustAt(n)
	return n
}

func (s *site) trustAt(n sickNode) {
	cluster.Eventually(s.t, "every page is on disk", func() bool {
		s.passThrough(n.Member)
		return !outOfService(n.Member) && len(sandbox.PageFiles(n.dir)) == s.files
	})
	s.cacheAt(n.Member)
	time.Sleep(50 * time.Millisecond) // the check of a page that was only just written isn't remembered
	s.cacheAt(n.Member)
}

// forget takes every page out of the kernel's memory, but for as many bytes at its end.
func (n sickNode) forget(t *testing.T, keptBytes int64) {
	time.Sleep(time.Second) // for which the node takes a page that it has sent to be in memory
	for _, name := range sandbox.PageFiles(n.dir) {
		f, err := os.Open(name)
		check(t, err)
		fd := int(f.Fd())
		check(t, errors.Join(f.Sync(), unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED), unix.Fadvise(fd, 0, 0, unix.FADV_RANDOM)))
		_, err = f.ReadAt(make([]byte, keptBytes), pageBytes-keptBytes)
		check(t, errors.Join(err, f.Close()))
	}
}

const pageBytes = 1 << 20

// With the end of a page in memory the node sends it as a file, and it is sendfile that meets the fault.
func eachSickDisk(t *testing.T, test func(s *site, n sickNode, keptBytes int64)) {
	for _, c := range []struct {
		name, fileSystem string
		keptBytes        int64
	}{{"FUSE", "fuse", 0}, {"ext4", "ext4", 0}, {"ext4 under sendfile", "ext4", 4 << 10}} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t, 12, pageBytes)
			test(s, s.addSickNode(c.fileSystem), c.keptBytes)
		})
	}
}

func TestOneDiskReadInTenFails(t *testing.T) {
	eachSickDisk(t, func(s *site, n sickNode, keptBytes int64) {
		every := int64(10)
		if keptBytes > 0 {
			every = 10_000 // so that sendfile is alone in meeting an error
		}
		n.disk.flakeEvery.Store(every)
		for _, one := range s.readers(n.Member) { // the first error takes the disk out of service, so each gets a turn
			s.trustAt(n)
			n.forget(s.t, keptBytes)
			n.disk.reads.Store(every - 1) // the first read fails
			heal := n.disk.sicken(s.t, flaky)
			if failed := s.readAtOnce([]reader{one}); failed > 0 {
				s.t.Errorf("%d reads failed", failed)
			}
			if heal(); n.disk.fired.Swap(0) == 0 {
				s.t.Error("the fault never fired")
			}
		}
	})
}

func TestTheDiskHangsUnderReads(t *testing.T) {
	eachSickDisk(t, func(s *site, n sickNode, keptBytes int64) {
		readers, state := s.readers(n.Member), int32(readsHanging)
		if n.dir == n.disk.dir {
			state = hanging
		}
		n.forget(s.t, keptBytes)
		n.disk.sicken(s.t, state)
		began := time.Now()
		cut := s.readAtOnce(readers)
		s.t.Logf("every read had ended after %v, and %d were cut", since(began), cut)
		if want := min(keptBytes, 1) * int64(s.files/len(readers)); cut != want || !outOfService(n.Member) {
			s.t.Errorf("want %d cut, and the disk out of service", want)
		}
		if failed := s.readAtOnce(readers); failed > 0 {
			s.t.Errorf("%d retries failed", failed)
		}

		began = time.Now()
		check(s.t, n.Signal(syscall.SIGTERM))
		cluster.Eventually(s.t, "the node has ended", func() bool { return !n.Alive() })
		s.t.Logf("SIGTERM ended the node in %v", since(began))
	})
}

func TestTheFolderIsDeletedUnderANode(t *testing.T) {
	s := newSite(t, 4, 64<<10)
	m := s.AddNode("", "--dir", filepath.Join(t.TempDir(), "cache"))
	id := m.ID
	deleteFolder := func() {
		s.cacheAt(m)
		// The node may be making it again already.
		cluster.Eventually(t, "the folder is deleted", func() bool { return os.RemoveAll(m.Dir) == nil })
	}
	deleteFolder()
	_ = m.Stop() // it may report that its last records had nowhere to go
	if m.Restart(); m.ID != id {
		t.Errorf("after a stop at once, the ID is %s and not %s", m.ID, id)
	}
	deleteFolder()
	cluster.Eventually(t, "the folder is made again", func() bool { _, err := os.Stat(filepath.Join(m.Dir, "node-id")); return err == nil })
	m.Kill()
	if m.Restart(); m.ID != id {
		t.Errorf("after a kill, the ID is %s and not %s", m.ID, id)
	}
	s.cacheAt(m)
}
