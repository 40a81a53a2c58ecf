package webhdfs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/user"
	"strings"
	"sync/atomic"

	"golang.org/x/text/unicode/norm"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

// maxErrorBytes bounds what is read of a body that isn't wanted.
const maxErrorBytes = 64 << 10

// userParameter ends a query.
const userParameter = "&user.name="

// errNoServer says that none of the mount's servers is up and active.
var errNoServer = fmt.Errorf("%w", lake.ErrOrigin)

// servers sends requests to whichever of a mount's servers is active.
type servers struct {
	bases  []*url.URL // each is followed by /webhdfs/v1
	active atomic.Int64
	client remote.Client

	user     string
	password *remote.Login[url.Userinfo] // nil unless the mount has a file of credentials
	tickets  *tickets                    // nil unless the mount has the node's own identity
	secured  atomic.Bool                 // a server has asked for a ticket, and would refuse a user's name beside it
	cookies  http.CookieJar              // spare the servers a login for each request
}

func newServers(m *lake.Mount, cfg Config) (s *servers, err error) {
	s = &servers{client: remote.NewClient()}
	if s.bases, err = basesOf(m); err != nil {
		return nil, err
	}
	s.cookies, _ = cookiejar.New(nil) // never fails
	switch m.Credentials {
	case remote.NoCredentials:
	case "":
		if s.user = cmp.Or(cfg.User, os.Getenv("HADOOP_USER_NAME")); s.user == "" {
			me, err := user.Current()
			if err != nil {
				return nil, fmt.Errorf("name the HDFS user, since the process has none: %w", err)
			}
			s.user = me.Username
		}
		s.tickets, err = newTickets(cfg, s.bases)
	default:
		s.password = &remote.Login[url.Userinfo]{Load: func() (*url.Userinfo, error) { return readPassword(m.Credentials) }}
		_, err = s.password.Get()
	}
	return s, err
}

func basesOf(m *lake.Mount) (bases []*url.URL, err error) {
	scheme, host, _ := m.Root()
	own, port := url.URL{Scheme: "http", Host: host}, "9870"
	if scheme == "swebhdfs" {
		own.Scheme, port = "https", "9871"
	}
	if host == "" {
		return nil, errors.New("the URI names no server")
	} else if own.Port() == "" {
		own.Host = net.JoinHostPort(own.Hostname(), port)
	}
	for endpoint := range strings.SplitSeq(cmp.Or(m.Endpoint, own.String()), ",") {
		base, err := remote.ParseEndpoint(endpoint)
		if err != nil {
			return nil, err
		}
		if own.Scheme == "https" && base.Scheme != "https" {
			return nil, errors.New("swebhdfs:// needs an https:// endpoint")
		}
		base.Path = strings.TrimSuffix(base.Path, "/webhdfs/v1")
		bases = append(bases, base)
	}
	return bases, nil
}

func readPassword(file string) (*url.Userinfo, error) {
	text, err := remote.ReadCredentials(file)
	if err != nil {
		return nil, err
	}
	name, password, ok := strings.Cut(text, ":")
	if !ok || strings.ContainsAny(text, "\r\n") {
		return nil, fmt.Errorf("%s must hold one line, USER:PASSWORD", file)
	}
	return url.UserPassword(name, password), nil
}

// ask makes a call, with retries, whose answer is JSON.
func (s *servers) ask(ctx context.Context, kind lake.Call, name string, query url.Values, answer any) error {
	_, err := remote.Try(ctx, kind, func(ctx context.Context) (any, error) {
		resp, err := s.send(ctx, name, query)
		if err != nil {
			return nil, err
		}
		defer drain(resp)
		if err := json.NewDecoder(resp.Body).Decode(answer); err != nil {
			return nil, remote.Unreachable(fmt.Errorf("read the server's JSON: %w", err))
		}
		return answer, nil
	})
	return err
}

// send returns the 200 answer of the first server that is active, or of the datanode that it names.
func (s *servers) send(ctx context.Context, name string, query url.Values) (*http.Response, error) {
	var failures []error
	for first, i := int(s.active.Load()), 0; i < len(s.bases); i++ {
		at := (first + i) % len(s.bases)
		base := s.bases[at]
		resp, err := s.get(ctx, base, s.url(base, name, query))
		if errors.Is(err, lake.ErrOrigin) {
			failures = append(failures, err)
			continue
		}
		if s.active.Store(int64(at)); err != nil || resp.StatusCode == http.StatusOK {
			return resp, err
		}
		return s.follow(ctx, base, name, resp, query.Get("op") == "OPEN")
	}
	return nil, fmt.Errorf("%w%s", errNoServer, strings.TrimPrefix(errors.Join(failures...).Error(), lake.ErrOrigin.Error()))
}

func (s *servers) url(base *url.URL, name string, query url.Values) *url.URL {
	u := *base
	setPath(&u, base.Path+"/webhdfs/v1"+name)
	if u.RawQuery = query.Encode(); s.user != "" && !s.secured.Load() {
		u.RawQuery += userParameter + url.QueryEscape(s.user)
	}
	return &u
}

// setPath escapes all that it can: servers take a bare ; for the start of parameters, and a + for a space.
func setPath(u *url.URL, path string) {
	u.Path, u.RawPath = path, strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(path))
}

// follow takes the one redirect that a read may have. Any other, as to a page for logging in, is no file's bytes.
func (s *servers) follow(ctx context.Context, base *url.URL, name string, resp *http.Response, isRead bool) (*http.Response, error) {
	drain(resp)
	target, err := resp.Location()
	if err != nil || !isRead || resp.StatusCode != http.StatusTemporaryRedirect {
		return nil, &remote.Refusal{Status: resp.StatusCode, Message: "a redirect that isn't a read's to its datanode; check the mount's address and credentials"}
	}
	if base.Scheme == "https" && target.Scheme != "https" {
		return nil, &remote.Refusal{Status: resp.StatusCode, Message: "a redirect out of TLS, which would expose the read and its token"}
	}
	// The namenode composes a name's accents as it redirects, and so names another file.
	if composed := norm.NFC.String(name); composed != name && !strings.HasSuffix(target.Path, name) {
		above, ok := strings.CutSuffix(target.Path, composed)
		if !ok {
			return nil, &remote.Refusal{Status: resp.StatusCode, Message: "a redirect that may have respelt the name's accents"}
		}
		setPath(target, above+name)
	}
	if resp, err = s.get(ctx, base, target); err != nil || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	return s.follow(ctx, base, name, resp, false)
}

// get returns an answer that is 200 or a redirect. It logs in only if the target is the server at base,
// as it is when Knox redirects.
func (s *servers) get(ctx context.Context, base, target *url.URL) (*http.Response, error) {
	req := (&http.Request{Method: http.MethodGet, URL: target, Header: http.Header{}}).WithContext(ctx)
	do := s.client.Do
	if sameServer(base, target) {
		do = func(req *http.Request) (*http.Response, error) { return s.doLoggedIn(base, req) }
	}
	resp, err := do(req)
	switch {
	case err != nil:
		return nil, remote.Unreachable(fmt.Errorf("%s: %w", target.Host, err))
	case resp.StatusCode == http.StatusOK || resp.StatusCode/100 == 3:
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, refusalOf(resp)
}

func sameServer(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

func (s *servers) doLoggedIn(base *url.URL, req *http.Request) (*http.Response, error) {
	for _, cookie := range s.cookies.Cookies(req.URL) {
		req.AddCookie(cookie)
	}
	if s.password != nil {
		login, err := s.password.Get()
		if err != nil {
			return nil, err
		}
		password, _ := login.Password()
		req.SetBasicAuth(login.Username(), password)
	}
	resp, err := s.client.Do(req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized {
		if s.password != nil {
			s.password.Forget()
		} else if s.tickets != nil && strings.HasPrefix(resp.Header.Get("WWW-Authenticate"), "Negotiate") {
			drain(resp)
			s.secured.Store(true)
			again := req.Clone(req.Context())
			again.URL.RawQuery, _, _ = strings.Cut(again.URL.RawQuery, userParameter)
			resp, err = s.tickets.do(s.client, base.Hostname(), again)
		}
	}
	if err == nil {
		s.cookies.SetCookies(req.URL, resp.Cookies())
	}
	return resp, err
}

// drain keeps the connection of a short answer.
func drain(resp *http.Response) {
	_, _ = io.CopyN(io.Discard, resp.Body, maxErrorBytes)
	resp.Body.Close()
}

// refusalOf goes by the exception, since Hadoop answers 403 to most.
func refusalOf(resp *http.Response) *remote.Refusal {
	var answer struct {
		RemoteException struct{ Exception, Message string }
	}
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxErrorBytes)).Decode(&answer) // a gateway's error may be any text
	exception := answer.RemoteException.Exception
	message, _, _ := strings.Cut(answer.RemoteException.Message, "\n")
	r := &remote.Refusal{Status: resp.StatusCode, Message: exception + ": " + message}
	switch {
	case exception == "" && r.Status == http.StatusNotFound:
		r.Kind, r.Message = lake.ErrUnsupported, "there is no WebHDFS at the mount's address"
	case exception == "":
		r.Message = http.StatusText(r.Status)
	case exception == "FileNotFoundException", exception == "InvalidPathException", exception == "ParentNotDirectoryException",
		strings.Contains(message, "(is not a directory)"), strings.HasPrefix(message, "Invalid path name"), strings.Contains(message, "is not a valid DFS filename"):
		r.Kind = lake.ErrNotFound
	case strings.Contains(message, "out of the range"):
		r.Kind = lake.ErrRange
	case strings.Contains(message, "StandbyException"):
		r.Kind = lake.ErrOrigin
	case exception == "UnsupportedOperationException":
		r.Kind = lake.ErrUnsupported
	case r.Status == http.StatusForbidden && exception != "AccessControlException" && exception != "SecurityException" && exception != "AuthorizationException":
		r.Kind = lake.ErrOrigin // a standby, safe mode, or a block that can't be had just now
	}
	return r
}
