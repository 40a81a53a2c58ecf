package s3api

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/origin/origintest"
)

// hitter returns a function that makes one warm read over an open connection, and allocates
// nothing itself.
func hitter(t testing.TB, sizeBytes int, signed bool) func() {
	unaudited := auth.NewGuard(nil)
	f := newFixture(t, func(c *Config) { c.Guard = unaudited })
	f.guard = unaudited
	f.put("sales/orders/part-0", origintest.Bytes(1, sizeBytes))
	f.warm("lake/sales/orders/part-0")
	req := f.request("GET /lake/sales/orders/part-0?x-id=GetObject", "", fmt.Sprintf("Range: bytes=0-%d", sizeBytes-1), "X-Query-Id: q")
	if signed {
		f.requireKeys().sign(req, "sales")
	}
	var request bytes.Buffer
	must(t, req.Write(&request))

	conn, err := net.Dial("tcp", f.address)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	answer := make([]byte, sizeBytes+1024)
	return func() {
		_, err := conn.Write(request.Bytes())
		n := 0
		if err == nil {
			n, err = io.ReadAtLeast(conn, answer, 1024)
		}
		if err == nil {
			_, err = io.ReadFull(conn, answer[n:bytes.Index(answer, []byte("\r\n\r\n"))+4+sizeBytes])
		}
		if err != nil || !bytes.HasPrefix(answer, []byte("HTTP/1.1 206")) {
			t.Fatalf("got %.300q, %v", answer, err)
		}
	}
}

// BenchmarkHit times both ends of the connection.
func BenchmarkHit(b *testing.B) {
	for _, sizeBytes := range []int{4 << 10, pageBytes} {
		for _, signed := range []bool{false, true} {
			b.Run(fmt.Sprintf("%dKiB/signed=%v", sizeBytes>>10, signed), func(b *testing.B) {
				hit := hitter(b, sizeBytes, signed)
				b.ReportAllocs()
				b.SetBytes(int64(sizeBytes))
				for b.Loop() {
					hit()
				}
			})
		}
	}
}
