package webhdfs_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/internal/serve/webhdfs"
	"github.com/lakecache/lakecache/node"
)

func TestWritesReachTheOriginAndThenEveryNode(t *testing.T) {
	f := start(t)
	for request, want := range map[string]string{
		"PUT /rw/a%20+b?op=CREATE": "201 create a +b [data {false -rw-r--r-- ---------- 0 0}];changed [rw/a +b];",
		"PUT /rw/a?op=CREATE&overwrite=TRUE&permission=600&unmaskedpermission=660&replication=2&blocksize=1024": "201 create a [data {true -rw------- -rw-rw---- 2 1024}];changed [rw/a];",
		"PUT /rw/a?op=CREATE&createflag=CREATE%2COVERWRITE&createparent=false":                                  "201 create a [data {true -rw-r--r-- ---------- 0 0}];changed [rw/a];",

		"POST /rw/a?op=APPEND":                                          "200 append a [data <nil>];changed [rw/a];",
		"PUT /rw/a?op=MKDIRS":                                           "200 true mkdirs a [-rwxr-xr-x ----------];changed [rw/a];",
		"PUT /rw/a?op=SETPERMISSION&permission=1777":                    "200 chmod a [trwxrwxrwx];changed [rw/a];",
		"DELETE /rw/a?op=DELETE&recursive=true":                         "200 false delete a [true];changed [rw/a];",
		"PUT /rw/a?op=RENAME&destination=%2Frw%2Fb+%2B;":                "200 true rename a [b +;];changed [rw/a rw/b +;];",
		"PUT /rw/a?op=RENAME&destination=/rw/b&renameoptions=NONE":      "200 move a [b false];changed [rw/a rw/b];",
		"PUT /rw/a?op=RENAME&destination=/rw/b&renameoptions=OVERWRITE": "200 move a [b true];changed [rw/a rw/b];",

		"PUT /rw/bad?op=MKDIRS":                      "403 DSQuotaExceededException mkdirs bad [-rwxr-xr-x ----------];changed [rw/bad];",
		"PUT /rw/no/a?op=CREATE&createparent=false":  "404 FileNotFoundException",
		"PUT /rw/a?op=CREATE&permission=0":           "400 UnsupportedOperationException",
		"PUT /rw/a?op=CREATE&createflag=append":      "400 UnsupportedOperationException",
		"PUT /rw/a?op=CREATE&overwrite=yes":          invalid,
		"PUT /rw/a?op=SETPERMISSION&permission=2777": invalid,
		"DELETE /rw/a?op=DELETE&recursive=1":         invalid,
		"PUT /rw/a?op=SETOWNER&owner=ann":            denied,
		"PUT /rw/a?op=SETREPLICATION&replication=9":  "200 true replicate a [9];changed [rw/a];",

		"PUT /.Trash/Current/rw?op=MKDIRS":                                            "200 true",
		"GET /.Trash/Current/rw/a?op=GETFILESTATUS":                                   "404 FileNotFoundException",
		"DELETE /.Trash?op=DELETE":                                                    denied,
		"PUT /rw/a?op=RENAME&destination=/.Trash/Current/rw/a&renameoptions=TO_TRASH": "200 trash a [];changed [rw/a];",
		"PUT /lake/file?op=RENAME&destination=/.Trash/a":                              denied,
		"PUT /pii/file?op=RENAME&destination=/.Trash/a":                               denied,
	} {
		method, target, _ := strings.Cut(request, " ")
		a := f.do(method, target, "data")
		got := fmt.Sprint(a.status)
		if a.status >= 400 {
			got = a.refusal()
		} else if len(a.body) > 0 {
			got += " " + a.field("boolean")
		}
		expect(t, request, strings.TrimSpace(got+" "+f.events.take()), want)
	}
}

func TestStepOneWritesNothing(t *testing.T) {
	f := start(t)
	location := f.do("PUT", "/rw/a?op=CREATE&noredirect=true", "").field("Location")
	expect(t, "after step one", f.events.take(), "")
	expect(t, "step two", f.do("PUT", location, "").header.Get("Location"), "webhdfs://"+f.address+"/rw/a")
}

func TestAnUploadThatBreaksOffIsAFailure(t *testing.T) {
	f := start(t)
	for _, body := range []string{"Content-Length: 9\r\n\r\n123", "Transfer-Encoding: chunked\r\n\r\n3\r\n123\r\n"} {
		conn := f.raw("PUT /webhdfs/v1/rw/a?op=CREATE&data=true HTTP/1.1\r\nHost: x\r\n" + body)
		f.check(conn.CloseWrite())
		_, _ = io.ReadAll(conn)
		expect(t, body, f.events.take(), "broken a [];changed [rw/a];")
	}
}

func TestWhatOnlyHDFSCanDoPointsToThePlugin(t *testing.T) {
	f := start(t)
	for _, request := range []string{
		"PUT CREATE&createflag=create,sync_block", "PUT CREATE&permission=0", "PUT SETTIMES", "PUT SETOWNER", "PUT SETACL", "POST CONCAT", "POST TRUNCATE",
	} {
		method, op, _ := strings.Cut(request, " ")
		if message := f.do(method, "/rw/file?op="+op, "").field("RemoteException", "message"); !strings.Contains(message, "plug-in") {
			t.Errorf("%s: %s", request, message)
		}
	}
	expect(t, "writes", f.events.take(), "")
}

func TestAWriteThatTheOriginFailsIsAnError(t *testing.T) {
	var n *node.Node
	f := start(t, func(c *webhdfs.Config) { n = c.Node })
	for _, key := range []string{"good", "bad", "down"} {
		f.do("PUT", "/rw/"+key+"?op=CREATE&data=true", "x")
	}
	if got := n.Failures(); len(got) != 1 || got[0].Count != 1 || n.Status().Served.Errors != 1 {
		t.Errorf("the failures are %+v", got)
	}
}
