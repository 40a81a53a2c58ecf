package pagestore

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/pagestore/internal/pagefile"
)

// A FileID names a file of the origin, whatever its version.
type FileID [16]byte

// FileIDOf returns the ID of the file with that origin URI: its MD5, so that an operator can find
// the file's folder with md5sum.
func FileIDOf(uri string) FileID { return md5.Sum([]byte(uri)) }

// An Object is one version of one file.
type Object struct {
	File    FileID
	Version [16]byte
}

// ObjectOf returns the object that is version v of the file.
func ObjectOf(file FileID, v lake.Version) Object {
	b := binary.LittleEndian.AppendUint64(make([]byte, 0, 128), uint64(v.Length))
	sum := sha256.Sum256(append(b, v.Tag...))
	return Object{File: file, Version: [16]byte(sum[:16])}
}

// A Kind says which budget a page comes out of.
type Kind uint8

const (
	// KindPage is a page of the file. Its index counts pages.
	KindPage Kind = iota
	// KindFooter is a piece of the file's own metadata, of up to maxFooterBytes. Its index is any
	// that the caller likes, such as its offset in the file.
	KindFooter
)

// maxFooterBytes bounds the length of a page of [KindFooter].
const maxFooterBytes = 64 << 20

// A Key names a page. Its Index is not negative.
type Key struct {
	Object
	Kind  Kind
	Index int64
}

// An Account is what a page's bytes are charged to. Accounts nest at '/': "a/b/c" also counts in
// "a/b" and in "a". The empty account is none. All pages of an [Object] have the same one.
type Account string

// A Cause says why a page left the store.
type Cause uint8

// The causes.
const (
	Evicted    Cause = iota // to stay within the capacity, the footers' budget or the free-space floor
	OverQuota               // to stay within an account's quota
	Damaged                 // its file was missing, or failed a check
	DiskFailed              // its disk failed to read or write it, or was away when it was put again
	Dropped                 // by Drop or Remove, or refused by Config.AccountOf

	// causes is the number of causes.
	causes = iota
)

// String returns a word that suits a metric label.
func (c Cause) String() string {
	return [causes]string{"evicted", "over_quota", "damaged", "disk_failed", "dropped"}[c]
}

const footerPrefix = "f"

// folder returns the object's folder, from the top of a cache folder.
func (o Object) folder() string {
	return string(o.appendFolder(make([]byte, 0, 128)))
}

func (o Object) appendFolder(b []byte) []byte {
	b = hex.AppendEncode(append(b, pagesName+"/"...), o.File[:1])
	b = hex.AppendEncode(append(b, '/'), o.File[:])
	return hex.AppendEncode(append(b, '/'), o.Version[:])
}

// path returns the page's file, from the top of a cache folder.
func (k Key) path(shape pagefile.Shape) string {
	return string(k.appendName(append(k.appendFolder(make([]byte, 0, 128)), '/'), shape))
}

// name returns the name of the page's file in its object's folder.
func (k Key) name(shape pagefile.Shape) string {
	return string(k.appendName(make([]byte, 0, 64), shape))
}

func (k Key) appendName(b []byte, shape pagefile.Shape) []byte {
	if k.Kind == KindFooter {
		b = append(b, footerPrefix...)
	}
	return shape.AppendSuffix(strconv.AppendInt(b, k.Index, 10))
}

// parseKey returns the key of the file called name in o's folder, and the rest of the name.
func parseKey(o Object, name string) (k Key, suffix string, ok bool) {
	k = Key{Object: o}
	digits, footer := strings.CutPrefix(name, footerPrefix)
	if footer {
		k.Kind = KindFooter
	}
	if dot := strings.IndexByte(digits, '.'); dot >= 0 {
		digits, suffix = digits[:dot], digits[dot:]
	}
	var err error
	k.Index, err = strconv.ParseInt(digits, 10, 64)
	return k, suffix, err == nil && k.Index >= 0 && strconv.FormatInt(k.Index, 10) == digits
}

// parseID reads the name of a file's or a version's folder.
func parseID(name string) (id [16]byte, ok bool) {
	b, err := hex.DecodeString(name)
	if err != nil || len(b) != len(id) || name != strings.ToLower(name) {
		return id, false
	}
	return [16]byte(b), true
}

func (k Key) binary() (b [pagefile.KeyBytes]byte) {
	copy(b[:], k.File[:])
	copy(b[16:], k.Version[:])
	binary.LittleEndian.PutUint64(b[32:], uint64(k.Index))
	b[40] = byte(k.Kind)
	return b
}

func (k Key) hash() uint64 {
	b := k.binary()
	return xxhash.Sum64(b[:])
}
