package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/lakecache/lakecache/lake"
)

// maxKeptBodyBytes bounds a body that is kept in memory, to be sent again if the region is wrong.
const maxKeptBodyBytes = 256 << 10

// conditionWait is how long a conditional write waits to be asked for its body. Others wait a second.
const conditionWait = 20 * time.Second

// ErrNoAnswer means that a request reached the store, which may or may not have acted on it. It comes
// with [lake.ErrOrigin].
var ErrNoAnswer = errors.New("the store's answer was lost")

// Forward sends one S3 request to the mount's bucket under the origin's identity, and returns the
// store's answer as it is. Since the call may not be safe to repeat, it is sent again only if the
// store says that the bucket is in another region. Only req's context limits the wait.
//
// Of req.URL only the query and the path count. The path is a slash and a key in the bucket,
// whatever the mount's folder. The payload is unsigned unless X-Amz-Content-Sha256 says otherwise.
func (o *Origin) Forward(req *http.Request) (*http.Response, error) {
	ctx, key := req.Context(), strings.TrimPrefix(req.URL.Path, "/")
	resp, err := o.forward(req.Clone(ctx), key)
	if err != nil {
		return nil, o.sendFailure(ctx, req.Method, strings.TrimPrefix(key, o.prefix), err)
	}
	return resp, nil
}

func (o *Origin) sendFailure(ctx context.Context, op, key string, err error) error {
	failure := o.failure(ctx, op, key, err)
	if errors.Is(err, ErrNoAnswer) {
		return errors.Join(failure, ErrNoAnswer)
	}
	return failure
}

func (o *Origin) forward(req *http.Request, key string) (*http.Response, error) {
	rewind := func() bool { return req.Body == nil }
	if req.Body != nil && o.region.Load() == nil {
		var err error
		if rewind, err = keepBody(req); err != nil {
			return nil, err
		}
	}
	for moved := false; ; moved = true {
		client := o.client(req.Context())
		region := o.regionFor(client)
		out, err := o.sign(req, key, client, region)
		if err != nil {
			return nil, err
		}
		resp, err := send(o.transport, out)
		switch {
		case err != nil:
			return nil, err
		case resp.StatusCode < http.StatusMultipleChoices:
			o.confirmRegion(region)
			return resp, nil
		case !o.learnFrom(ReadError(resp), region) || moved:
			return resp, nil
		case !rewind():
			return nil, errors.New("the bucket is in another region, which the next try will use")
		}
	}
}

// keepBody prepares req to be sent twice. The function that it returns readies the body for the second
// time, and reports whether it could.
func keepBody(req *http.Request) (rewind func() bool, err error) {
	body, rest := []byte(nil), req.Body
	if req.Header.Get("Expect") != "" {
		req.Close = true // or net/http would send the body after a refusal
	} else if body, err = io.ReadAll(io.LimitReader(rest, maxKeptBodyBytes)); err != nil {
		return nil, err
	}
	var lent *loan
	rewind = func() bool {
		if lent != nil && !lent.recall() {
			return false
		}
		lent = &loan{source: rest}
		if req.Header.Get("Expect") == "" && len(body) < maxKeptBodyBytes {
			req.Body = io.NopCloser(bytes.NewReader(body))
		} else {
			req.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), lent))
		}
		return true
	}
	rewind()
	return rewind, nil
}

// A loan is a reader that can be taken back until its first read.
type loan struct {
	source  io.Reader
	decided atomic.Bool
	begun   bool // only Read uses it
}

func (l *loan) recall() bool { return l.decided.CompareAndSwap(false, true) }

func (l *loan) Read(p []byte) (int, error) {
	if l.begun = l.begun || l.decided.CompareAndSwap(false, true); !l.begun {
		return 0, io.ErrClosedPipe
	}
	return l.source.Read(p)
}

// send makes one request. A failure wraps ErrNoAnswer unless the store can't have seen it.
func send(transport *http.Transport, req *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	req = req.WithContext(httptrace.WithClientTrace(req.Context(), trace))
	req.ProtoMajor, req.ProtoMinor = 1, 1 // or net/http sends "Expect: 100-continue" and doesn't wait
	// MinIO hangs up unannounced after it refuses a conditional write, which loses the answer to the next
	// request on that connection, and the refusal itself if the body is on its way.
	if req.Method != http.MethodGet && req.Method != http.MethodHead && req.Header.Get("If-Match")+req.Header.Get("If-None-Match") != "" {
		req.Close, transport = true, transport.Clone()
		transport.DisableKeepAlives, transport.ExpectContinueTimeout = true, conditionWait
	}
	resp, err := transport.RoundTrip(req)
	if err != nil && connected.Load() {
		err = fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	return resp, err
}

// endpoint returns the URL of the bucket's root, or with pathStyle that URL in path style.
func (o *Origin) endpoint(ctx context.Context, opts *s3.Options, region string, pathStyle bool) (url.URL, error) {
	endpoint, err := opts.EndpointResolverV2.ResolveEndpoint(ctx, s3.EndpointParameters{
		Bucket:         &o.bucket,
		Region:         &region,
		Endpoint:       opts.BaseEndpoint,
		ForcePathStyle: &pathStyle,
		UseFIPS:        aws.Bool(opts.EndpointOptions.UseFIPSEndpoint == aws.FIPSEndpointStateEnabled),
		UseDualStack:   aws.Bool(opts.EndpointOptions.UseDualStackEndpoint == aws.DualStackEndpointStateEnabled),
	})
	if err != nil {
		return url.URL{}, fmt.Errorf("%w: choosing an endpoint: %w", lake.ErrInvalid, err)
	}
	return endpoint.URI, nil
}

// objectURL returns the URL of a key in the bucket.
func (o *Origin) objectURL(ctx context.Context, opts *s3.Options, region, key string) (*url.URL, error) {
	u, err := o.endpoint(ctx, opts, region, opts.UsePathStyle)
	u.Path = strings.TrimSuffix(u.Path, "/") + "/" + key
	u.RawPath = httpbinding.EscapePath(u.Path, false)
	return &u, err
}

// sign returns a copy of req that is addressed to the key, and signed.
func (o *Origin) sign(req *http.Request, key string, client *s3.Client, region string) (*http.Request, error) {
	ctx, opts := req.Context(), client.Options()
	object, err := o.objectURL(ctx, &opts, region, key)
	if err != nil {
		return nil, err
	}
	credentials, err := opts.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, fmt.Errorf("getting credentials: %w", err)
	}

	out := req.Clone(ctx)
	out.URL, out.Host = object, ""
	out.URL.RawQuery = req.URL.RawQuery
	if o.options.RequesterPays {
		out.Header.Set(requestPayerHeader, "requester")
	}
	payloadHash := cmp.Or(out.Header.Get("X-Amz-Content-Sha256"), "UNSIGNED-PAYLOAD")
	out.Header.Set("X-Amz-Content-Sha256", payloadHash)
	return out, opts.HTTPSignerV4.SignHTTP(ctx, credentials, out, payloadHash, "s3", region, time.Now(),
		func(s *v4.SignerOptions) { s.DisableURIPathEscaping = true })
}
