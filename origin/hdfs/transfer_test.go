package hdfs

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/origintest"
)

func readPacket(encoded []byte) ([]byte, error) {
	info := newMessage("ReadOpChecksumInfo", fields{
		"chunkOffset": int64(1024), "checksum": fields{"type": "CHECKSUM_CRC32C", "bytesPerChecksum": int64(512)},
	})
	_, data, err := newPacketReader(bytes.NewReader(encoded), info, new([]byte)).next()
	return data, err
}

func TestNoDamageToAPacketGivesOtherBytes(t *testing.T) {
	data := origintest.Bytes(1, 1100)
	encoded := encodePacket(0, 1024, data, 512)
	if got, err := readPacket(encoded); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("a sound packet gave %d bytes, %v", len(got), err)
	}
	for bit := 2 * 8; bit < 8*len(encoded); bit++ { // the first two bytes only make the reader wait for more
		damaged := bytes.Clone(encoded)
		damaged[bit/8] ^= 1 << (bit % 8)
		if got, err := readPacket(damaged); err == nil && !bytes.Equal(got, data) {
			t.Errorf("with bit %d flipped, the packet gave %d other bytes", bit, len(got))
		}
	}
}

func FuzzPacketReader(f *testing.F) {
	f.Add(encodePacket(0, 1024, origintest.Bytes(1, 600), 512))
	f.Add(encodePacket(heartbeat, 1024, nil, 512))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if data, err := readPacket(encoded); err == nil && !bytes.Contains(encoded, data) {
			t.Error("the packet gave bytes that aren't in it")
		}
	})
}

func TestAnUploadPastTheLimitIsRefusedAtOnce(t *testing.T) {
	o, err := mount("hdfs://127.0.0.1:1/x?writable", Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer o.Close()
	o.uploads.Store(maxUploads)
	err = o.Create(t.Context(), "file", strings.NewReader("x"), origin.CreateOptions{})
	if !errors.Is(err, lake.ErrUnsupported) || !strings.Contains(err.Error(), "2048") || o.uploads.Load() != maxUploads {
		t.Errorf("got %v, with %d uploads counted", err, o.uploads.Load())
	}
}
