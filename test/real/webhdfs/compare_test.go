//go:build real

package webhdfs_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// script holds a request a line: the method, the target, and any body. "@" is the side's folder.
const script = `GET ?op=LISTSTATUS
GET /none?op=GETFILESTATUS
GET /none?op=LISTSTATUS
GET /none?op=OPEN
GET /none?op=GET_BLOCK_LOCATIONS
GET ?op=NOSUCHTHING
GET ?op=MKDIRS
GET ?op=GETHOMEDIRECTORY
GET ?op=GETDELEGATIONTOKEN
PUT /t/a?op=CREATE first
GET /t/a?op=OPEN
GET /t/a?op=GETFILESTATUS
GET /t?op=GETFILESTATUS
PUT /t/a?op=CREATE refused
PUT /t/a?op=CREATE&overwrite=true&permission=600 second
GET /t/a?op=OPEN
POST /t/a?op=APPEND +more
GET /t/a?op=OPEN&offset=3&length=5
GET /t/a?op=OPEN&offset=3&length=500
GET /t/a?op=OPEN&offset=11
GET /t/a?op=OPEN&offset=-1
GET /t/a?op=GET_BLOCK_LOCATIONS
GET /t/a?op=GET_BLOCK_LOCATIONS&offset=11&length=1
GET /t/a?op=LISTSTATUS
GET /t/a?op=LISTSTATUS_BATCH
GET /t/a?op=CHECKACCESS&fsaction=rw-
GET /t?op=OPEN
GET /t?op=GET_BLOCK_LOCATIONS
POST /t/none?op=APPEND lost
PUT /t?op=CREATE&overwrite=true lost
PUT /t/a/b?op=CREATE lost
PUT /no/parent?op=CREATE&createparent=false&createflag=create lost
PUT /t/empty?op=CREATE
GET /t/empty?op=OPEN
GET /t/empty?op=GET_BLOCK_LOCATIONS
PUT /t/day=1%2000%253A00/%E8%A1%A8%3B%26?op=CREATE awkward
GET /t/day=1%2000%253A00/%E8%A1%A8%3B%26?op=OPEN
PUT /t/d/e?op=MKDIRS&permission=750
PUT /t/d/e?op=MKDIRS
PUT /t/a?op=MKDIRS
PUT /t/a/b?op=MKDIRS
PUT /t/d?op=SETPERMISSION&permission=1777
PUT /t/a?op=SETPERMISSION&permission=444
PUT /none?op=SETPERMISSION&permission=444
GET /t/a?op=GETFILESTATUS
GET /t?op=LISTSTATUS
GET /t?op=LISTSTATUS_BATCH&startAfter=d
GET /t?op=GETCONTENTSUMMARY
PUT /t/a?op=RENAME&destination=@/t/empty
PUT /t/a?op=RENAME&destination=@/no/parent
PUT /none?op=RENAME&destination=@/t/b
PUT /t/a?op=RENAME&destination=@/t/d
GET /t/a?op=OPEN
GET /t/d/a?op=OPEN
PUT /t/d?op=RENAME&destination=@/t/x+%2By
GET /t/d/a?op=OPEN
GET /t?op=LISTSTATUS
PUT /t/x+%2By?op=MKDIRS
PUT /t/empty?op=SETREPLICATION&replication=2
PUT /t?op=SETREPLICATION&replication=2
PUT /none?op=SETREPLICATION&replication=2
PUT /t/empty?op=CREATE&createflag=create refused
PUT /t?op=CREATE refused
PUT /t/empty/x/y?op=CREATE&overwrite=true lost
PUT /t/empty/x/y?op=MKDIRS
PUT /t/p/q/r?op=CREATE&permission=600 parents
GET /t/p?op=LISTSTATUS
PUT /t/m/n?op=MKDIRS&permission=500
GET /t/m?op=GETFILESTATUS
GET /t/m?op=LISTSTATUS
PUT /t/p?op=RENAME&destination=@/t/p/q/s
PUT /t/p?op=RENAME&destination=@/t/m&renameoptions=OVERWRITE
PUT /t/empty?op=RENAME&destination=@/t/empty
PUT /t/empty?op=RENAME&destination=@/t/empty&renameoptions=OVERWRITE
PUT /t/b?op=CREATE third
PUT /t/b?op=RENAME&destination=@/t/empty&renameoptions=NONE
PUT /none?op=RENAME&destination=@/t/empty&renameoptions=OVERWRITE
PUT /t/b?op=RENAME&destination=@/t/empty&renameoptions=OVERWRITE
GET /t/empty?op=OPEN
DELETE /t?op=DELETE
DELETE /none?op=DELETE
DELETE /t?op=DELETE&recursive=true
GET /t/empty?op=OPEN
GET ?op=LISTSTATUS`

// compared names the fields that must agree. Times, IDs, hosts and messages are each side's own.
var compared = strings.Fields(`FileStatus FileStatuses pathSuffix type length permission owner group boolean Path Token
	DirectoryListing partialListing remainingEntries ContentSummary fileCount directoryCount RemoteException exception javaClassName
	LocatedBlocks fileLength locatedBlocks lastLocatedBlock startOffset block numBytes isCorrupt isUnderConstruction`)

func prune(value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			prune(element)
		}
	case map[string]any:
		for name, field := range value {
			if prune(field); !slices.Contains(compared, name) {
				delete(value, name)
			}
		}
	}
}

func (s side) ask(t *testing.T, line string) string {
	t.Helper()
	words := append(strings.Fields(strings.ReplaceAll(line, "@", s.root)), "")
	request, err := http.NewRequest(words[0], "http://"+s.address+"/webhdfs/v1"+s.root+words[1]+"&user.name="+s.user, strings.NewReader(words[2]))
	must(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	var value any
	if json.Unmarshal(body, &value) != nil {
		return fmt.Sprintf("%d %s", response.StatusCode, body)
	}
	prune(value)
	return fmt.Sprint(response.StatusCode, " ", value)
}

func compare(t *testing.T, namenode, cache side, script string) {
	t.Helper()
	for line := range strings.SplitSeq(script, "\n") {
		if got, want := cache.ask(t, line), namenode.ask(t, line); got != want {
			t.Errorf("%s\n   cache: %s\nnamenode: %s", line, got, want)
		}
	}
}

func TestSameAnswersAsTheNamenode(t *testing.T) {
	namenode, cache := sides(t)
	compare(t, namenode, cache, script)
}

// folderOf returns the namenode's own view of the cache's folder.
func folderOf(namenode side) side {
	namenode.root = strings.TrimSuffix(namenode.root, "direct") + "cached"
	return namenode
}

func TestSameModesUnderADefaultACL(t *testing.T) {
	namenode, cache := sides(t)
	for _, s := range []side{namenode, folderOf(namenode)} {
		s.ask(t, "PUT ?op=MODIFYACLENTRIES&aclspec=default:user::rwx,default:group::rwx,default:group:team:rwx,default:other::r-x")
	}
	compare(t, namenode, cache, `PUT /a/b?op=MKDIRS&permission=755&unmaskedpermission=777
PUT /a/masked?op=MKDIRS&permission=750
PUT /a/new?op=CREATE&permission=644&unmaskedpermission=666 x
PUT /a/c/replacing?op=CREATE&permission=644&unmaskedpermission=666&overwrite=true x
GET ?op=LISTSTATUS
GET /a?op=LISTSTATUS
GET /a/c?op=LISTSTATUS`)
	if got := cache.ask(t, "GET /a/b?op=GETFILESTATUS"); !strings.Contains(got, "permission:775") {
		t.Errorf("the new folder is %s", got)
	}
}

func TestSameAnswersForAnOpenFile(t *testing.T) {
	namenode, cache := sides(t)
	client, err := cluster.Client()
	must(t, err)
	defer client.Close()
	for _, s := range []side{namenode, folderOf(namenode)} {
		w, err := client.Create(s.root + "/log")
		must(t, err)
		defer w.Close()
		_, first := w.Write(bytes.Repeat([]byte("a"), 1000))
		synced := w.Hsync()
		_, second := w.Write(bytes.Repeat([]byte("b"), 4000))
		must(t, errors.Join(first, synced, second, w.Sync()))
	}
	compare(t, namenode, cache, `GET /log?op=OPEN
GET /log?op=OPEN&offset=900&length=200
GET ?op=LISTSTATUS
PUT /log?op=CREATE refused
POST /log?op=APPEND refused`)
	if got := cache.ask(t, "GET /log?op=OPEN"); len(got) != len("200 ")+5000 {
		t.Errorf("the answer has %d bytes", len(got))
	}
}

func TestTheTrashIsHDFSsOwn(t *testing.T) {
	namenode, cache := sides(t)
	trash := side{namenode.address, "/user/" + cache.user + "/.Trash/Current" + folderOf(namenode).root, cache.user}
	// The second finds its name taken, and the third a file in place of its folder.
	for _, key := range []string{"/a", "/a", "/a/b"} {
		cache.ask(t, "PUT "+key+"?op=CREATE kept")
		if got := cache.ask(t, "PUT "+key+"?op=RENAME&destination=/.Trash/Current/lake"+key); got != "200 map[boolean:true]" {
			t.Errorf("%s: %s", key, got)
		}
	}
	if got := trash.ask(t, "GET ?op=GETCONTENTSUMMARY"); !strings.Contains(got, "fileCount:3") || trash.ask(t, "GET /a?op=OPEN") != "200 kept" {
		t.Errorf("the trash has %s", got)
	}
	if got := cache.ask(t, "GET /a/b?op=OPEN"); !strings.HasPrefix(got, "404") {
		t.Errorf("a file in the trash is still served: %s", got)
	}
}

func TestABrokenUploadLeavesTheOldFile(t *testing.T) {
	_, cache := sides(t)
	cache.ask(t, "PUT /a?op=CREATE old")
	conn, err := net.Dial("tcp", cache.address)
	must(t, err)
	defer conn.Close()
	part := strings.Repeat("x", 3<<20)
	_, err = fmt.Fprintf(conn, "PUT /webhdfs/v1/lake/a?op=CREATE&overwrite=true&data=true HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n", len(part), part)
	must(t, err)
	must(t, conn.(*net.TCPConn).CloseWrite())
	if answer, _ := io.ReadAll(conn); !strings.Contains(string(answer), "unexpected EOF") {
		t.Errorf("the upload was answered with %s", answer)
	}
	if got := cache.ask(t, "GET /a?op=OPEN"); got != "200 old" {
		t.Errorf("got %.50s", got)
	}
}
