package plugin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/internal/serve/http1"
	"github.com/lakecache/lakecache/lake"
)

const (
	// target can't be a bucket, since no mount's name starts with an underscore.
	target = "/_plugin"

	// workerLife is how long a worker is listed after it checks in, which it does every second.
	workerLife      = 10 * time.Second
	maxWorkers      = 256
	maxAddressBytes = 300
)

// A Node is the part of a cache node that a check-in describes.
type Node interface {
	ID() string
	Mounts() lake.Mounts
}

// A Desk answers "GET /_plugin?worker=ADDRESS", which takes a bearer token. Without the parameter, the
// caller only looks. The zero value is ready, and safe for concurrent use.
//
// Neither end can tell from addresses that a worker and a node share a machine, as on Kubernetes each
// has its pod's. So a worker tells the node that it calls, and the scheduler asks the nodes.
type Desk struct {
	mu       sync.Mutex
	lastSeen map[string]time.Time // by the worker's address
}

type answer struct {
	ID      string   `json:"id"`
	Workers []string `json:"workers"`
	Mounts  []mount  `json:"mounts"`
}

type mount struct {
	Name string `json:"name"`
	URI  string `json:"uri"`
}

// IsCheckIn reports whether an exchange is for [Desk.Serve].
func IsCheckIn(x *http1.Exchange) bool {
	rest, ok := bytes.CutPrefix(x.Request.RequestURI(), []byte(target))
	return ok && (len(rest) == 0 || rest[0] == '?') && x.Request.IsGet()
}

// Serve answers with n's ID, the mounts that the caller may see, and the workers that have checked in.
func (d *Desk) Serve(x *http1.Exchange, n Node, guard *auth.Guard) {
	caller, refusal := guard.Bearer(string(x.Request.Peek("Authorization")))
	if refusal != nil {
		guard.Audit(auth.Event{From: x.ClientIP(), Protocol: "http", Op: "GET " + target, Refusal: refusal})
		x.Answer(http.StatusForbidden, nil, []byte(refusal.Error()))
		return
	}
	_, rawQuery, _ := bytes.Cut(x.Request.RequestURI(), []byte("?"))
	query, err := url.ParseQuery(string(rawQuery))
	if err != nil || len(query.Get("worker")) > maxAddressBytes {
		x.Answer(http.StatusBadRequest, nil, fmt.Appendf(nil, "worker must be a percent-encoded address of at most %d bytes", maxAddressBytes))
		return
	}

	a := answer{ID: n.ID(), Workers: d.checkIn(query.Get("worker"))}
	for m := range n.Mounts().All() {
		if caller.MaySee(m.Path("")) {
			a.Mounts = append(a.Mounts, mount{m.Name, m.URI})
		}
	}
	body, _ := json.Marshal(a) // strings can't fail
	x.Answer(http.StatusOK, http1.Fields(nil).Add("Content-Type", "application/json"), body)
}

// checkIn notes a worker, unless the address is empty, and returns all that are present.
func (d *Desk) checkIn(address string) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lastSeen == nil {
		d.lastSeen = map[string]time.Time{}
	}
	maps.DeleteFunc(d.lastSeen, func(_ string, seen time.Time) bool { return time.Since(seen) > workerLife })
	if _, known := d.lastSeen[address]; known || address != "" && len(d.lastSeen) < maxWorkers {
		d.lastSeen[address] = time.Now()
	}
	return slices.Sorted(maps.Keys(d.lastSeen))
}
