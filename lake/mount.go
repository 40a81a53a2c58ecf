package lake

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Never is the revalidation time that trusts a stat for good. It suits immutable files.
const Never time.Duration = math.MaxInt64

// A Mount is a name for an origin root, with the settings that apply under it.
type Mount struct {
	Name string
	// URI is the root in canonical form, with no trailing slash: "hdfs://nn:8020/warehouse",
	// "s3://bucket/prefix" or "file:///data".
	URI string
	// Wildcard is the name of the wildcard mount that stands for this one, if any does.
	Wildcard string

	// RevalidateAfter is how long a stat is trusted, from its start. Nil takes the node's setting.
	RevalidateAfter *time.Duration
	// ImmutableFor is how long a stat is trusted for a file that is never rewritten: one whose name
	// shows that, or that Immutable matches. Nil, and no patterns, take the node's settings.
	ImmutableFor *time.Duration
	Immutable    Globs
	// ListFor is how long a listing of a plain data folder is kept. Nil takes the node's setting.
	ListFor *time.Duration
	// StaleIfError is how long after a file was last current it is served while the origin fails.
	// Nil takes the node's setting.
	StaleIfError *time.Duration
	// ScopePattern replaces the usual way from a key to its scope.
	ScopePattern string
	// Writable lets writes pass through to the origin.
	Writable bool

	// PublicOnly limits the mount to files that the origin lets everyone read.
	PublicOnly bool
	// CacheEncrypted lets files of HDFS encryption zones rest on the cache disk, as plaintext.
	CacheEncrypted bool

	// Endpoint replaces the URL at which the origin would look for its store, and Region the AWS SDK's choice.
	Endpoint, Region string
	// Credentials is the file that a GCS, Azure or WebHDFS origin logs in with, or "none".
	Credentials string
	// Profile names the AWS profile whose credentials an S3 origin uses, and RoleARN a role that it
	// assumes with them.
	Profile, RoleARN string
	// RequesterPays accepts the charges of a Requester Pays bucket.
	RequesterPays bool
	// AuthorizeAtOrigin lets an S3 origin decide what each caller of the S3 API may do.
	AuthorizeAtOrigin bool
}

var (
	mountName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	schemeName = regexp.MustCompile(`^[a-z][a-z0-9+.-]*$`)
)

func validName(name string, orWildcard bool) bool {
	if orWildcard {
		name = strings.Replace(name, "*", "x", 1)
	}
	return mountName.MatchString(name)
}

// ParseMount reads "NAME=URI" or "NAME=FOLDER". A URI may end in "?option=value&...". Whether
// there is an origin for its scheme is for the node to say.
func ParseMount(spec string) (Mount, error) {
	name, root, _ := strings.Cut(spec, "=")
	name, root = strings.TrimSpace(name), strings.TrimSpace(root)
	if !validName(name, true) || root == "" {
		return Mount{}, errors.New("a mount is NAME=URI, such as lake=hdfs://namenode:8020/warehouse, with a name of letters, digits, '.', '_', '-' and at most one '*'")
	}
	m := Mount{Name: name}
	if err := m.setRoot(root); err != nil {
		return Mount{}, fmt.Errorf("mount %s: %w", name, err)
	}
	return m, nil
}

func (m *Mount) setRoot(root string) error {
	var options string
	if isURI(root) {
		root, options, _ = strings.Cut(root, "?")
	} else {
		folder, err := filepath.Abs(root)
		if err != nil {
			return err
		}
		root = "file://" + folder
	}
	scheme, host, folder := splitURI(root)
	switch {
	case !schemeName.MatchString(scheme):
		return errors.New("the URI must start with a scheme, such as hdfs:// or s3://")
	case strings.Contains(folder, "://") || strings.HasSuffix(host, ":") && strings.Contains(host, "="):
		return errors.New("the URI runs into another; in a list, give each mount a line that starts with a dash, all indented alike")
	case mayHoldSecret(scheme, host):
		return errors.New("credentials belong in the environment, and a store's address in ?endpoint=URL")
	case scheme != "hdfs" && strings.ContainsAny(host, " &,="):
		return fmt.Errorf("%q is no bucket or server; options follow a ?, as in s3://bucket?writable&list_for=30s", host)
	case scheme == "s3" && host == "":
		return errors.New("the URI names no bucket")
	case scheme == "file" && host != "":
		return fmt.Errorf("a file URI takes three slashes and a whole path, such as file:///%s%s", host, folder)
	}
	m.URI = scheme + "://" + host + strings.TrimSuffix(path.Clean("/"+folder), "/")

	for option := range strings.FieldsFuncSeq(options, func(r rune) bool { return r == '&' }) {
		key, escaped, _ := strings.Cut(option, "=")
		value, err := url.PathUnescape(escaped)
		if err == nil {
			err = m.setOption(strings.ReplaceAll(strings.ToLower(key), "-", "_"), value)
		}
		if err != nil {
			return fmt.Errorf("option %q: %w", key, err)
		}
	}
	if scheme != "s3" && (m.Profile != "" || m.RoleARN != "" || m.RequesterPays || m.AuthorizeAtOrigin) {
		return errors.New("profile, role_arn, requester_pays and authorize=origin are for s3:// origins only")
	}
	if m.Credentials != "" && (scheme == "s3" || scheme == "hdfs" || scheme == "file") {
		return fmt.Errorf("%s:// origins take no credentials option", scheme)
	}
	return m.checkWildcard()
}

// mayHoldSecret reports whether a URI's host is more than a server, a bucket or Azure's container@account.
func mayHoldSecret(scheme, host string) bool {
	return strings.Contains(host, "@") && scheme != "abfss" || strings.Contains(host, ":") && isBucketScheme(scheme)
}

func isBucketScheme(scheme string) bool { return scheme == "s3" || scheme == "gs" || scheme == "abfss" }

// runOn finds a second option in a value that can't hold one, where it would go unnoticed.
var runOn = regexp.MustCompile(`\?|[,;\s]\s*(\w+=|writable\b|requester_pays\b)`)

func (m *Mount) setOption(key, value string) (err error) {
	if (key == "endpoint" || key == "region" || key == "profile" || key == "credentials") && runOn.MatchString(value) || key == "role_arn" && strings.ContainsAny(value, "?; ") {
		return errors.New("another option seems to follow in its value; put & between options")
	}
	switch key {
	case "revalidate_after":
		m.RevalidateAfter = new(time.Duration)
		*m.RevalidateAfter, err = ParseRevalidateAfter(value)
	case "immutable_for":
		m.ImmutableFor, err = parseSpan(value)
	case "immutable":
		var more Globs
		more, err = ParseGlobs(value)
		m.Immutable.lines += more.lines
	case "list_for":
		m.ListFor, err = parseSpan(value)
	case "stale_if_error":
		m.StaleIfError, err = parseSpan(value)
	case "scope_pattern":
		m.ScopePattern = value
	case "writable":
		m.Writable, err = parseSwitch(value)
	case "public_only":
		m.PublicOnly, err = parseSwitch(value)
	case "cache_encrypted":
		m.CacheEncrypted, err = parseSwitch(value)
	case "endpoint":
		m.Endpoint = value
	case "region":
		m.Region = value
	case "credentials":
		if m.Credentials = value; strings.EqualFold(value, "none") {
			m.Credentials = "none"
		} else if !filepath.IsAbs(value) {
			err = errors.New(`it takes the whole path of a file, or "none"`)
		}
	case "profile":
		if m.Profile = value; value == "" {
			err = errors.New("it takes the name of a profile in the AWS configuration files")
		}
	case "role_arn":
		if m.RoleARN = value; !strings.HasPrefix(value, "arn:") || strings.Count(value, ":") < 5 {
			err = fmt.Errorf("%q is not an ARN such as arn:aws:iam::123456789012:role/lake-reader", value)
		}
	case "requester_pays":
		m.RequesterPays, err = parseSwitch(value)
	case "authorize":
		if m.AuthorizeAtOrigin = strings.EqualFold(value, "origin"); !m.AuthorizeAtOrigin && !strings.EqualFold(value, "keys") {
			err = fmt.Errorf("%q is neither origin nor keys", value)
		}
	default:
		err = errors.New("unknown (known: revalidate_after, immutable_for, immutable, list_for, stale_if_error, scope_pattern, " +
			"writable, public_only, cache_encrypted, endpoint, region, credentials, profile, role_arn, requester_pays, authorize)")
	}
	return err
}

// parseSpan reads a duration that must end.
func parseSpan(value string) (*time.Duration, error) {
	d, err := ParseRevalidateAfter(value)
	if err != nil || d == Never {
		return nil, fmt.Errorf("%q is not a duration such as 30s or 1h, nor 0", value)
	}
	return &d, nil
}

// parseSwitch reads a boolean option, which is on if it has no value.
func parseSwitch(value string) (bool, error) {
	on, err := strconv.ParseBool(strings.ToLower(value))
	if err != nil && value != "" {
		return false, fmt.Errorf("%q is neither true nor false", value)
	}
	return on || value == "", nil
}

// ParseRevalidateAfter reads a duration such as "1s" or "0", or "never".
func ParseRevalidateAfter(s string) (time.Duration, error) {
	plain := strings.ToLower(strings.ReplaceAll(s, " ", ""))
	if plain == "never" {
		return Never, nil
	}
	d, err := time.ParseDuration(plain)
	if err != nil || d < 0 {
		return 0, fmt.Errorf(`%q is not a duration such as 500ms or 1m, nor 0 or "never"`, s)
	}
	return d, nil
}

// Root splits the URI into its scheme, such as "hdfs", "s3" or "file", its host or bucket, and its folder,
// which is empty or starts with a slash.
func (m *Mount) Root() (scheme, host, folder string) { return splitURI(m.URI) }

// Path returns the path of a key in m; the empty key is the mount's root.
func (m *Mount) Path(key string) Path {
	if key == "" {
		return Path(m.Name)
	}
	return Path(m.Name + "/" + key)
}

// FileURI returns the origin URI of a key in m.
func (m *Mount) FileURI(key string) string { return m.URI + "/" + key }

// isURI tells a URI from a path, whose first segment can't hold a colon.
func isURI(s string) bool {
	first, _, more := strings.Cut(s, "/")
	return more && strings.HasSuffix(first, ":")
}

// splitURI takes a URI as Hadoop prints it, with nothing percent-encoded. Where engines have several
// spellings for one place, it gives one. plugins/core's Mounts does the same.
func splitURI(uri string) (scheme, host, folder string) {
	scheme, folder, _ = strings.Cut(uri, ":")
	if rest, ok := strings.CutPrefix(folder, "//"); ok {
		host, _, _ = strings.Cut(rest, "/")
		folder = rest[len(host):]
	}
	switch scheme = strings.ToLower(scheme); scheme {
	case "s3a", "s3n":
		scheme = "s3"
	case "abfss", "abfs", "wasbs", "wasb":
		scheme, host = "abfss", strings.Replace(strings.ToLower(host), ".blob.", ".dfs.", 1)
	case "hdfs", "webhdfs", "swebhdfs":
		// A name without a port may be a nameservice, whose letter case counts.
		if strings.Contains(host, ":") {
			host = strings.ToLower(host)
		}
	}
	return scheme, host, folder
}
