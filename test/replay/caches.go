package main

import (
	"cmp"
	"container/heap"
	"container/list"
	"math"
	"slices"

	"github.com/lakecache/lakecache/internal/wear"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/pagestore/evict"
)

// A cache is an eviction policy at work on one trace.
type cache interface {
	// use counts access i, and reports whether any of its page is held.
	use(i int) bool
	// store offers the page of the access just used, or more of it, and reports whether it took that.
	store(i int, moreBytes int64) bool
	// remove drops a page, if it is held.
	remove(page int)
}

// An evictor makes an empty cache. Only the node's own eviction heeds quotas and a write budget.
type evictor func(t *trace, s setup) cache

// nodeCache is the eviction code that a node runs, called as the page store calls it.
type nodeCache struct {
	*trace
	evict   *evict.Cache[int]
	wear    wear.Meter
	entries []*evict.Entry[int] // by page; nil if it isn't held
}

func newNodeCache(t *trace, s setup) cache {
	c := &nodeCache{trace: t, wear: wear.Meter{BudgetBytes: s.writeBudgetBytes}, entries: make([]*evict.Entry[int], len(t.pages))}
	c.evict = evict.New(evict.Config[int]{
		CapacityBytes: s.capacityBytes,
		Limit:         func(account string) (int64, bool) { return s.policy.Quota(lake.Scope(account)) },
		Evicted:       func(e *evict.Entry[int], _ bool) { c.entries[e.Value] = nil },
	})
	return c
}

func (c *nodeCache) use(i int) bool {
	a := &c.accesses[i]
	e := c.entries[a.page]
	if e != nil {
		c.evict.Hit(e, a.offset, a.length, a.at)
	} else {
		c.evict.Miss(uint64(a.page), string(c.pages[a.page].scope), a.offset, a.length, c.pages[a.page].bytes)
	}
	return e != nil
}

func (c *nodeCache) store(i int, moreBytes int64) bool {
	a := &c.accesses[i]
	offer := evict.Offer{
		Hash: uint64(a.page), Account: string(c.pages[a.page].scope), Size: pageBytes, Price: c.wear.Price(moreBytes, a.time()),
	}
	if e := c.entries[a.page]; e != nil {
		if !c.evict.AdmitsMore(e, offer.Price) || !c.evict.Resize(e, e.Size()+moreBytes) {
			return false
		}
	} else {
		e = &evict.Entry[int]{Value: a.page}
		if !c.evict.Admits(offer) || !c.evict.AddAhead(e, offer.Hash, offer.Account, moreBytes, a.at) {
			return false
		}
		c.entries[a.page] = e
	}
	c.wear.Wrote(moreBytes, a.time())
	return true
}

func (c *nodeCache) remove(page int) {
	if e := c.entries[page]; e != nil {
		c.evict.Remove(e)
		c.entries[page] = nil
	}
}

// room is what a cache holds of each page.
type room struct {
	freeBytes int64
	heldBytes []int64 // by page
}

func newRoom(t *trace, s setup) room { return room{s.capacityBytes, make([]int64, len(t.pages))} }

func (r *room) take(page int, bytes int64) {
	r.heldBytes[page] += bytes
	r.freeBytes -= bytes
}

func (r *room) remove(page int) { r.take(page, -r.heldBytes[page]) }

type lru struct {
	*trace
	room
	order    list.List       // of pages, the last used first
	elements []*list.Element // by page
}

func newLRU(t *trace, s setup) cache {
	return &lru{trace: t, room: newRoom(t, s), elements: make([]*list.Element, len(t.pages))}
}

func (c *lru) use(i int) bool {
	e := c.elements[c.accesses[i].page]
	if e != nil {
		c.order.MoveToFront(e)
	}
	return e != nil
}

func (c *lru) store(i int, moreBytes int64) bool {
	page := c.accesses[i].page
	if c.elements[page] == nil {
		c.elements[page] = c.order.PushFront(page)
	}
	for c.take(page, moreBytes); c.freeBytes < 0; {
		c.remove(c.order.Back().Value.(int))
	}
	return c.elements[page] != nil
}

func (c *lru) remove(page int) {
	if e := c.elements[page]; e != nil {
		c.order.Remove(e)
		c.elements[page] = nil
		c.room.remove(page)
	}
}

// belady knows the future. It evicts the page whose next use is furthest off, and doesn't store a
// page that would be the one. That is the optimum if pages and reads are all of one size.
type belady struct {
	*trace
	room
	next []int // by access: the next access to the same page, or never
	uses uses  // each held page's next use, among past ones that sink to the bottom
}

const never = math.MaxInt

func newBelady(t *trace, s setup) cache {
	c := &belady{trace: t, room: newRoom(t, s), next: make([]int, len(t.accesses))}
	following := make([]int, len(t.pages)) // by page, or 0
	for i, a := range slices.Backward(t.accesses) {
		c.next[i], following[a.page] = cmp.Or(following[a.page], never), i
	}
	return c
}

func (c *belady) use(i int) bool {
	page := c.accesses[i].page
	if c.heldBytes[page] > 0 {
		heap.Push(&c.uses, use{c.next[i], page})
	}
	return c.heldBytes[page] > 0
}

func (c *belady) store(i int, moreBytes int64) bool {
	page := c.accesses[i].page
	if c.next[i] == never {
		return false
	}
	if c.heldBytes[page] == 0 {
		heap.Push(&c.uses, use{c.next[i], page})
	}
	for c.take(page, moreBytes); c.freeBytes < 0; {
		c.remove(heap.Pop(&c.uses).(use).page)
	}
	return c.heldBytes[page] > 0
}

type use struct{ access, page int }

// uses is a heap with the latest on top.
type uses []use

func (u uses) Len() int           { return len(u) }
func (u uses) Less(i, j int) bool { return u[i].access > u[j].access }
func (u uses) Swap(i, j int)      { u[i], u[j] = u[j], u[i] }
func (u *uses) Push(x any)        { *u = append(*u, x.(use)) }

func (u *uses) Pop() any {
	last := (*u)[len(*u)-1]
	*u = (*u)[:len(*u)-1]
	return last
}
