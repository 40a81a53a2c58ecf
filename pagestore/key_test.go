package pagestore

import (
	"encoding/hex"
	"testing"

	"github.com/lakecache/lakecache/lake"
)

// A change here makes every existing cache unreadable, and needs a new formatVersion.
func TestKeysAreStable(t *testing.T) {
	key := Key{ObjectOf(FileIDOf("abc"), lake.Version{Tag: "v", Length: 9}), KindFooter, 258}
	const file, version = "900150983cd24fb0d6963f7d28e17f72", "9dd1d37523772e8e67b5a1fe58ed163d"
	if got, want := key.path(wholeShape(9)), "pages/90/"+file+"/"+version+"/f258.9"; got != want {
		t.Errorf("path is %s, want %s", got, want)
	}
	if got, want := key.binary(), file+version+"0201000000000000"+"01"; hex.EncodeToString(got[:]) != want {
		t.Errorf("the key is %x, want %s", got, want)
	}
}
