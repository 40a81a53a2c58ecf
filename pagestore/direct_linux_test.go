package pagestore

import (
	"bytes"
	"errors"
	"testing"
)

func TestDirectReads(t *testing.T) {
	const length = 2*large - 1001
	f, key := open(t, Config{PageBytes: 2 * large}), pageKey("a", 0)
	data := content(key, length)
	must(t, f.Put(key, "", data))
	read := func(off, n int64) error {
		t.Helper()
		p := f.pinned(key)
		p.f.cold.Store(true) // whatever the file system of the test can say
		var got sink
		sent, err := p.Copy(&got, off, n)
		if !bytes.Equal(got.Bytes(), data[off:off+sent]) || err == nil && sent != n {
			t.Fatalf("%d bytes at %d gave %d, or wrong ones", n, off, sent)
		}
		return err
	}
	must(t, errors.Join(read(0, length), read(5, minDirectBytes), read(large+1, length-large-1)))
	if len(f.direct.free) != directBufferCount {
		t.Fatalf("%d buffers are free", len(f.direct.free))
	}
	free := f.direct.free
	f.direct.free = nil
	must(t, read(0, length))
	f.direct.free = free
	if flipBit(t, f.file(key), large+5); !errors.Is(read(0, length), ErrDamaged) {
		t.Error("damage went unnoticed")
	}
}
