package s3

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

// amazonHost matches the names under which Amazon takes the bucket from the path. Such a name after a
// bucket's and a dot is that bucket's own, and Amazon takes any other Host for the name of a bucket.
var amazonHost = regexp.MustCompile(`^s3(-fips)?(\.dualstack)?([.-][a-z]{2}(-gov)?-[a-z]+-\d+)?\.amazonaws\.com(\.cn)?$`)

// Replay sends a request that its caller has signed, with nothing added, and returns the store's
// answer as it is. It connects only to the mount's endpoint. Only req's context limits the wait.
//
// req.URL.Opaque is the path as it was signed. It starts with the bucket, unless req.Host does, which
// inHost says. The store, or a gateway before it, may choose a bucket or a service by the Host, so that
// must be one that can only mean this bucket. The domains are the names that the node goes by.
func (o *Origin) Replay(req *http.Request, inHost bool, domains []string) (*http.Response, error) {
	ctx := req.Context()
	client := o.client(ctx)
	opts := client.Options()
	endpoint, err := o.endpoint(ctx, &opts, o.regionFor(client), !inHost || opts.UsePathStyle)
	if err != nil {
		return nil, err
	}
	if err := o.checkHost(req.Host, inHost, endpoint.Hostname(), domains); err != nil {
		return nil, err
	}
	out := req.Clone(ctx)
	out.URL.Scheme, out.URL.Host = endpoint.Scheme, endpoint.Host
	resp, err := send(o.replays, out)
	if err != nil {
		return nil, o.sendFailure(ctx, req.Method, "", err)
	}
	if region := resp.Header.Get("X-Amz-Bucket-Region"); regionName.MatchString(region) {
		o.region.Store(&region)
	}
	return resp, nil
}

func (o *Origin) checkHost(host string, inHost bool, endpoint string, domains []string) error {
	name, ours := strings.ToLower((&url.URL{Host: host}).Hostname()), true
	if inHost {
		name, ours = strings.CutPrefix(name, o.bucket+".")
	}
	if isAmazon(endpoint) {
		if ours && (amazonHost.MatchString(name) || name == endpoint) {
			return nil
		}
		return fmt.Errorf("%w: Amazon would not take the Host %.100q for bucket %s; sign for Amazon's own host, and use the node as an HTTP proxy", lake.ErrInvalid, host, o.bucket)
	}
	_, notAddress := netip.ParseAddr(name)
	if ours && (notAddress == nil || name == "localhost" || strings.EqualFold(name, endpoint) || slices.Contains(domains, name)) {
		return nil
	}
	return fmt.Errorf("%w: with authorize=origin the Host must be an IP address, the origin's own name or one given to --s3-domain, and not %.100q", lake.ErrInvalid, host)
}
