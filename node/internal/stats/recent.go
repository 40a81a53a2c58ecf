package stats

import (
	"container/list"
	"strings"
)

// recent is a map that holds the most recently used of its keys. It is not safe for concurrent use.
type recent[V any] struct {
	limit int
	items map[string]*list.Element // of *item[V]
	order list.List                // newest first
	// dropped, if set, hears of each value that makes way for another.
	dropped func(string, *V)
}

type item[V any] struct {
	key   string
	value V
}

func newRecent[V any](limit int) *recent[V] {
	return &recent[V]{limit: limit, items: map[string]*list.Element{}}
}

// use returns the key's value, which is zero if the key is new.
func (r *recent[V]) use(key string) *V {
	if e := r.order.Front(); e != nil && e.Value.(*item[V]).key == key {
		return &e.Value.(*item[V]).value
	}
	e, known := r.items[key]
	if !known {
		if len(r.items) < r.limit {
			e = r.order.PushFront(new(item[V]))
		} else {
			e = r.order.Back()
			oldest := e.Value.(*item[V])
			if delete(r.items, oldest.key); r.dropped != nil {
				r.dropped(oldest.key, &oldest.value)
			}
		}
		// The caller's string may be part of a large request, or of a buffer that it reuses.
		key = strings.Clone(key)
		*e.Value.(*item[V]) = item[V]{key: key}
		r.items[key] = e
	}
	r.order.MoveToFront(e)
	return &e.Value.(*item[V]).value
}

// peek returns the key's value, or nil.
func (r *recent[V]) peek(key string) *V {
	if e, ok := r.items[key]; ok {
		return &e.Value.(*item[V]).value
	}
	return nil
}

// all yields the keys and values, newest first.
func (r *recent[V]) all(yield func(string, *V) bool) {
	for e := r.order.Front(); e != nil; e = e.Next() {
		if it := e.Value.(*item[V]); !yield(it.key, &it.value) {
			return
		}
	}
}
