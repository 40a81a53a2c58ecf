//go:build linux

package sim

import (
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const originAddress = "10.0.0.2:9000"

// buckets returns one bucket for each mount, and a last one to which a mount can be moved.
func buckets() []string { return []string{"lake0", "lake1", "lake2", "lake3"} }

// keys returns what each bucket holds, in order: each kind of file in docs/freshness.md.
func keys() []string {
	return []string{
		"db/log/_delta_log/00000000000000000001.json",
		"db/log/_delta_log/_last_checkpoint",
		"db/t/a.csv",
		"db/t/b.csv",
		"db/t/c.orc",
		"db/t/part-00000-0c6cbaaf-5e04-4c9d-8959-1088814f58ef-c000.parquet",
		"db/u/d.csv",
		"db/u/part-00001-0c6cbaaf-5e04-4c9d-8959-1088814f58ef-c000.parquet",
	}
}

// isSteady picks the files that nothing changes, and which an outage of the origin so must not affect.
func isSteady(key string) bool { return strings.HasPrefix(key, "db/u/") }

func isPointer(key string) bool { return strings.HasSuffix(key, "_last_checkpoint") }
func isLog(key string) bool     { return strings.Contains(key, "_delta_log/") }

// A mount is one line of a node's config file. Its methods are docs/freshness.md's table.
type mount struct {
	bucket                                               string
	writable, orcIsImmutable                             bool
	revalidateAfter, immutableFor, listFor, staleIfError time.Duration
}

// mounts are named m0, m1 and m2. The first is always writable, and the last never.
type mounts [3]mount

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func drawMount(random *rand.Rand, i int) mount {
	m := mount{
		bucket:          buckets()[i],
		writable:        i == 0 || i == 1 && random.IntN(2) == 0,
		revalidateAfter: pick(random, 0, time.Second, time.Second, 5*time.Second, lake.Never),
		immutableFor:    pick(random, 0, 8*time.Second, time.Hour, time.Hour),
		listFor:         pick(random, 0, 3*time.Second, time.Hour),
		staleIfError:    pick(random, 0, 6*time.Second, time.Hour, time.Hour),
	}
	m.orcIsImmutable = m.immutableFor > 0 && random.IntN(2) == 0
	return m
}

func (m mount) String() string {
	revalidateAfter := m.revalidateAfter.String()
	if m.revalidateAfter == lake.Never {
		revalidateAfter = "never"
	}
	uri := fmt.Sprintf("s3://%s?endpoint=http://%s&revalidate_after=%s&immutable_for=%v&list_for=%v&stale_if_error=%v",
		m.bucket, originAddress, revalidateAfter, m.immutableFor, m.listFor, m.staleIfError)
	if m.orcIsImmutable {
		uri += "&immutable=*.orc"
	}
	if m.writable {
		uri += "&writable"
	}
	return uri
}

func (ms mounts) config() []byte {
	text := []byte("mount:\n")
	for i, m := range ms {
		text = fmt.Appendf(text, "  - m%d=%v\n", i, m)
	}
	return text
}

// seenWithin returns how long a change behind the cache may go unseen by a call, while the origin answers.
func (m mount) seenWithin(c *call) time.Duration {
	switch {
	case c.lists && isLog(c.key), isPointer(c.key), isLog(c.key) && m.revalidateAfter == lake.Never:
		return 0
	case c.lists:
		return m.listFor
	case isLog(c.key):
		return min(m.revalidateAfter, time.Second)
	case c.vouches || path.Ext(c.key) == ".parquet" || m.orcIsImmutable && path.Ext(c.key) == ".orc":
		return max(m.revalidateAfter, m.immutableFor)
	}
	return m.revalidateAfter
}

// staleFor is seenWithin for an answer that says it is stale.
func (m mount) staleFor(c *call) time.Duration {
	if isPointer(c.key) || c.lists && (isLog(c.key) || m.listFor == 0) {
		return 0
	}
	return m.staleIfError
}
