package catalog

import (
	"strings"
	"sync/atomic"
	"time"
	"unique"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/meta"
	"github.com/lakecache/lakecache/pagestore"
)

// An Entry is a cached version. Its exported fields never change. There is one for each file, so it and
// its description are kept to 144 bytes, and each just fits a size class of the allocator.
type Entry struct {
	URI     string
	Version lake.Version
	Object  pagestore.Object

	described     atomic.Pointer[description] // replaced under Catalog.mu
	admittedNanos int64
	checkedNanos  atomic.Int64 // set under Catalog.mu; 0 if unknown
	ttl           atomic.Int64 // a time.Duration

	// Guarded by Catalog.mu.
	running int32  // fills
	begun   uint16 // fills; it wraps, and only its changes count
	dropped bool
}

// A description is a version's scope, and what the origin last said of it.
type description struct {
	traits     unique.Handle[traits]
	ownHeaders lake.Headers // those that follow the ones in traits
	modNanos   int64        // since 1970, unless traits has the time
}

// traits are what the files of a partition mostly have in common.
type traits struct {
	scope lake.Scope
	info  lake.Info // without its version, its own headers, and any time that modNanos can hold
}

func describe(scope lake.Scope, info lake.Info) description {
	var d description
	if nanos := info.ModTime.UnixNano(); nanos != 0 && time.Unix(0, nanos).Equal(info.ModTime) {
		d.modNanos, info.ModTime = nanos, time.Time{}
	} else {
		info.ModTime = info.ModTime.Local() // one form for each instant
	}
	// SettlesAt needn't be kept: a version is admitted only once that has passed.
	info.Version, info.SettlesAt = lake.Version{}, time.Time{}
	info.Headers, d.ownHeaders = info.Headers.Split()
	d.traits = unique.Make(traits{scope, info})
	return d
}

func (e *Entry) setDescription(d description) {
	d.ownHeaders = lake.Headers(strings.Clone(string(d.ownHeaders))) // or it would keep the common ones too
	e.described.Store(&d)
}

func newEntry(object pagestore.Object, r *meta.Record) *Entry {
	e := &Entry{URI: r.URI, Version: r.Info.Version, Object: object, admittedNanos: r.AdmittedAt.UnixNano()}
	e.setDescription(describe(r.Scope, r.Info))
	if !r.CheckedAt.IsZero() {
		e.checkedNanos.Store(r.CheckedAt.UnixNano())
	}
	return e
}

// Scope returns the scope of the version's first admission, or what [Catalog.SetScope] made of it.
func (e *Entry) Scope() lake.Scope { return e.described.Load().traits.Value().scope }

// Info returns what the origin last said of the version.
func (e *Entry) Info() lake.Info {
	d := e.described.Load()
	info := d.traits.Value().info
	if info.Version = e.Version; d.modNanos != 0 {
		info.ModTime = time.Unix(0, d.modNanos)
	}
	info.Headers += d.ownHeaders
	return info
}

// CheckedAt returns when the origin is last known to have said Info, or the zero time.
func (e *Entry) CheckedAt() time.Time {
	if nanos := e.checkedNanos.Load(); nanos != 0 {
		return time.Unix(0, nanos)
	}
	return time.Time{}
}

// SeenAt returns the last time at which the origin is known to have had the version.
func (e *Entry) SeenAt() time.Time { return time.Unix(0, max(e.admittedNanos, e.checkedNanos.Load())) }

// Age returns the time since the version's admission, by the wall clock.
func (e *Entry) Age(now time.Time) time.Duration {
	return time.Duration(now.UnixNano() - e.admittedNanos)
}

// SetTTL sets the age at which the version expires.
func (e *Entry) SetTTL(ttl time.Duration) { e.ttl.Store(int64(ttl)) }

// Expired reports whether the version has outlived its TTL.
func (e *Entry) Expired(now time.Time) bool { return e.Age(now) >= time.Duration(e.ttl.Load()) }
