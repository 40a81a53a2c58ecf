package webhdfs

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"

	"github.com/lakecache/lakecache/internal/auth"
	"github.com/lakecache/lakecache/lake"
)

// A reach says what an operation does with its path, and so what is checked before it runs.
type reach uint8

const (
	// readsPath needs a path in a served mount, or the root, which is a folder of those mounts.
	readsPath reach = iota
	// writesPath needs a path in a served mount that is writable.
	writesPath
	// movesPath needs a second such path, the destination.
	movesPath
	// ignoresPath tells nothing about any file.
	ignoresPath
)

type operation struct {
	method string
	reach  reach
	run    func(*call) error
}

// operations is all that the server does. Nothing in it runs before [call.admit].
var operations = map[string]operation{
	"OPEN":                  {http.MethodGet, readsPath, (*call).open},
	"GETFILESTATUS":         {http.MethodGet, readsPath, (*call).getFileStatus},
	"LISTSTATUS":            {http.MethodGet, readsPath, (*call).listStatus},
	"LISTSTATUS_BATCH":      {http.MethodGet, readsPath, (*call).listStatusBatch},
	"GETCONTENTSUMMARY":     {http.MethodGet, readsPath, (*call).getContentSummary},
	"CHECKACCESS":           {http.MethodGet, readsPath, (*call).checkAccess},
	"GET_BLOCK_LOCATIONS":   {http.MethodGet, readsPath, (*call).getLocatedBlocks},
	"GETFILEBLOCKLOCATIONS": {http.MethodGet, readsPath, (*call).getBlockLocations},

	"CREATE":         {http.MethodPut, writesPath, (*call).create},
	"APPEND":         {http.MethodPost, writesPath, (*call).append},
	"MKDIRS":         {http.MethodPut, writesPath, (*call).mkdirs},
	"RENAME":         {http.MethodPut, movesPath, (*call).rename},
	"DELETE":         {http.MethodDelete, writesPath, (*call).delete},
	"SETPERMISSION":  {http.MethodPut, writesPath, (*call).setPermission},
	"SETREPLICATION": {http.MethodPut, writesPath, (*call).setReplication},
	"SETOWNER":       {http.MethodPut, writesPath, (*call).refuseAttribute},
	"SETTIMES":       {http.MethodPut, writesPath, (*call).refuseAttribute},

	"GETHOMEDIRECTORY":   {http.MethodGet, ignoresPath, (*call).getHomeDirectory},
	"GETTRASHROOT":       {http.MethodGet, ignoresPath, (*call).getTrashRoot},
	"GETSERVERDEFAULTS":  {http.MethodGet, ignoresPath, (*call).getServerDefaults},
	"GETDELEGATIONTOKEN": {http.MethodGet, ignoresPath, (*call).getDelegationToken},
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	c := &call{Config: &s.cfg, w: w, r: r}
	op, err := c.admit()
	c.audit(err)
	if err == nil {
		if err = op.run(c); errors.Is(err, lake.ErrDenied) {
			c.audit(err) // a late refusal, as of a symlink that leaves its mount
		}
	}
	if err != nil {
		c.fail(err)
	}
}

// A browser on an allowed network must not write on behalf of a page from elsewhere.
var browsers = http.NewCrossOriginProtection()

// admit reads the request into c, and decides whether it may run.
func (c *call) admit() (operation, error) {
	err := c.parse()
	if !slices.ContainsFunc(c.Allow, func(network netip.Prefix) bool { return network.Contains(c.client) }) {
		return operation{}, fmt.Errorf("%w: %s is on no network that --webhdfs-allow names", lake.ErrDenied, c.client)
	}
	if err != nil {
		return operation{}, err
	}
	if err := browsers.Check(c.r); err != nil {
		return operation{}, fmt.Errorf("%w: %w", lake.ErrDenied, err)
	}
	op := operations[c.op]
	switch {
	case op.method != c.r.Method:
		// This is how Hadoop turns down an operation that it lacks, and newer clients fall back on it.
		return op, fmt.Errorf(`%w: Invalid value for webhdfs parameter "op": lakecache has no %.20s operation %q; its plug-in passes such calls directly to HDFS`, lake.ErrInvalid, c.r.Method, c.op)
	case op.reach == ignoresPath, op.reach == readsPath && c.path == root && !c.inTrash:
		return op, nil
	case c.inTrash:
		if op.run = trashOperations[c.op]; op.run == nil {
			return op, fmt.Errorf("%w: %s", lake.ErrDenied, trashAdvice)
		}
		return op, nil
	case op.reach == movesPath && !inTrash(c.params["destination"]):
		if c.destination, err = parsePath(c.params["destination"]); err != nil {
			return op, fmt.Errorf("destination: %w", err)
		}
		if err := c.checkMount(c.destination, true); err != nil {
			return op, err
		}
	}
	return op, c.checkMount(c.path, op.reach != readsPath)
}

// checkMount answers alike for a mount that isn't served and one that doesn't exist. Symlinks need
// no check here, since an origin follows none out of its mount.
func (c *call) checkMount(p lake.Path, write bool) error {
	if !slices.Contains(c.Mounts, p.Mount()) {
		return fmt.Errorf("%w: %q is in no mount that --webhdfs-mount names", lake.ErrDenied, "/"+p)
	}
	mount, err := c.Node.Mounts().Get(p.Mount())
	if err == nil && write && !mount.Writable {
		return fmt.Errorf("%w %s: to let writes through, add ?writable to its URI", lake.ErrReadOnly, mount.Name)
	}
	return err
}

func (c *call) audit(refusal error) {
	if !c.Guard.Auditing() {
		return
	}
	event := auth.Event{From: c.client.String(), Protocol: "webhdfs", Op: c.op, Path: c.path, Refusal: refusal}
	if user := c.user(); user != "" {
		event.Caller = &auth.Caller{Name: "unverified:" + user}
	}
	c.Guard.Audit(event)
	if c.destination != root {
		event.Op, event.Path = c.op+" to", c.destination
		c.Guard.Audit(event)
	}
}
