package webhdfs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
)

const (
	urlPrefix = "/webhdfs/v1"
	// root is the folder that holds the mounts.
	root lake.Path = ""
)

// A call is one request under way.
type call struct {
	*Config
	w http.ResponseWriter
	r *http.Request

	client            netip.Addr
	op                string // in upper case
	path, destination lake.Path
	inTrash           bool              // the request's path is, and path is unset
	params            map[string]string // names in lower case; the first value of each
	lastParam         string
	// badParam is the first parameter that one of the typed getters couldn't read.
	badParam error
}

// An object is a JSON object. Hadoop wraps every answer in one, under the name of its class.
type object = map[string]any

func (c *call) parse() (err error) {
	remote, _ := netip.ParseAddrPort(c.r.RemoteAddr) // the zero address is on no network
	c.client = remote.Addr().Unmap().WithZone("")

	c.params = map[string]string{}
	for pair := range strings.SplitSeq(c.r.URL.RawQuery, "&") {
		name, escaped, _ := strings.Cut(pair, "=")
		name = strings.ToLower(name)
		if _, repeated := c.params[name]; repeated {
			continue
		}
		if c.params[name], err = url.QueryUnescape(escaped); err != nil {
			return fmt.Errorf("%w: parameter %.40q is not percent-encoded", lake.ErrInvalid, name)
		}
		c.lastParam = name
	}
	c.op = fmt.Sprintf("%.40s", strings.ToUpper(c.params["op"]))

	path, ok := strings.CutPrefix(c.r.URL.Path, urlPrefix)
	if !ok {
		return fmt.Errorf("%w: WebHDFS URLs start with %s/", lake.ErrNotFound, urlPrefix)
	}
	if c.inTrash = inTrash(path); !c.inTrash {
		c.path, err = parsePath(cmp.Or(path, "/"))
	}
	return err
}

func parsePath(absolute string) (lake.Path, error) {
	switch {
	case absolute == "/":
		return root, nil
	case !strings.HasPrefix(absolute, "/"):
		return root, fmt.Errorf("%w: %.200q is not a path that starts with a slash", lake.ErrInvalid, absolute)
	}
	return lake.ParsePath(absolute)
}

// user returns who the client claims to be.
func (c *call) user() string {
	return fmt.Sprintf("%.256s", cmp.Or(c.params["doas"], c.params["user.name"]))
}

// number reads a parameter that isn't negative and fits in so many bits. Check badParam after.
func (c *call) number(name string, base, bits int, missing int64) int64 {
	text := c.params[name]
	if text == "" || text == "null" { // as Java prints a missing value
		return missing
	}
	n, err := strconv.ParseUint(text, base, bits)
	if err != nil {
		c.reject(name, fmt.Sprintf("a number from 0 to %s", strconv.FormatUint(1<<bits-1, base)))
	}
	return int64(n)
}

// flag reads a parameter that is true or false. Check badParam after.
func (c *call) flag(name string, missing bool) bool {
	text := strings.ToLower(c.params[name])
	if text != "" && text != "true" && text != "false" {
		c.reject(name, "true or false")
	}
	return text == "true" || text == "" && missing
}

func (c *call) reject(name, expected string) {
	c.badParam = cmp.Or(c.badParam, fmt.Errorf("%w: Invalid value for webhdfs parameter %q: %.40q is not %s", lake.ErrInvalid, name, c.params[name], expected))
}

// span returns the offset and length parameters; the length is -1 if there is none.
func (c *call) span() (off, n int64, err error) {
	off, n = c.number("offset", 10, 63, 0), c.number("length", 10, 63, -1)
	return off, n, c.badParam
}

func (c *call) request() lake.Request {
	return lake.Request{Path: c.path, Client: c.client.String(), QueryID: c.r.Header.Get("X-Query-Id")}
}

// markStale says in the answer that it was last known to be current so long ago, if it is stale.
func (c *call) markStale(age time.Duration, stale bool) {
	if stale {
		c.w.Header().Set("X-Cache-Stale", strconv.Itoa(int(age.Seconds())))
		c.w.Header().Set("Warning", `110 - "Response is Stale"`)
	}
}

// Write sends part of the response's body, in pieces, so that the timeout bounds a stall and not
// the whole transfer.
func (c *call) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		c.allowWrite()
		var sent int
		sent, err = c.w.Write(p[n:min(len(p), n+bufferBytes)])
		n += sent
	}
	return n, err
}

func (c *call) allowWrite() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(c.StallTimeout)) // if it fails, so will the write
}

// reply answers with JSON, or with no body if it is nil. Only a client that has gone can make that
// fail, so it returns nil, for the operation to return.
func (c *call) reply(status int, body object) error {
	c.allowWrite()
	if body == nil {
		c.w.WriteHeader(status)
		return nil
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c).Encode(body)
	return nil
}

// stepTwo marks the URL that a namenode would send a client on to, as Hadoop's HttpFS does.
const stepTwo = "data"

// redirect sends the client to step two of its request, on the address by which it reached us.
func (c *call) redirect(extra url.Values) error {
	noRedirect := c.flag("noredirect", false)
	if c.badParam != nil {
		return c.badParam
	}
	query := url.Values{stepTwo: {"true"}}
	for name, value := range c.params {
		if value != "" && name != "noredirect" && name != stepTwo && !extra.Has(name) {
			query.Set(name, value)
		}
	}
	location := c.location("http", "https", urlPrefix)
	location.RawQuery = query.Encode()
	if len(extra) > 0 {
		location.RawQuery += "&" + extra.Encode()
	}
	if noRedirect {
		return c.reply(http.StatusOK, object{"Location": location.String()})
	}
	c.w.Header().Set("Location", location.String())
	return c.reply(http.StatusTemporaryRedirect, nil)
}

func (c *call) location(plainScheme, tlsScheme, prefix string) *url.URL {
	location := &url.URL{Scheme: plainScheme, Host: c.r.Host, Path: prefix + "/" + string(c.path)}
	if c.r.TLS != nil {
		location.Scheme = tlsScheme
	}
	return location
}
