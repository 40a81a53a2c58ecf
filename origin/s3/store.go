package s3

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"

	"github.com/lakecache/lakecache/internal/network"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

const (
	dialTimeout = 5 * time.Second
	// credentialsTimeout bounds each request to a source of credentials, such as STS.
	credentialsTimeout = 10 * time.Second
	// renewBefore is how long before their end temporary credentials are renewed.
	renewBefore = time.Minute
	// reloadEvery spaces out the reloads that refused credentials cause, each of which may call STS.
	reloadEvery = 5 * time.Second
)

// A store is an endpoint and the node's identity there. The buckets of a wildcard mount share one.
type store struct {
	options            lake.Mount // its name and URI don't count
	pace               pace
	maxAttempts        int
	transport, replays *http.Transport
	files              [2]string // the AWS configuration and credentials

	mu struct {
		sync.Mutex // held while the files are read
		client     *s3.Client
		stamps     [2]stamp // of the files, as client was made from them
		loadedAt   time.Time
		refused    bool // the store has refused client's credentials
	}
}

// A stamp changes when a file does. It is zero for a missing one.
type stamp struct{ modNanos, size int64 }

func newStore(ctx context.Context, m *lake.Mount, p pace) (*store, error) {
	s := &store{options: *m, pace: p, files: [2]string{
		cmp.Or(os.Getenv("AWS_CONFIG_FILE"), config.DefaultSharedConfigFilename()),
		cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), config.DefaultSharedCredentialsFilename()),
	}}
	s.mu.stamps = s.stampFiles()
	cfg, err := s.loadConfig(ctx)
	if err != nil {
		return nil, err
	}
	s.maxAttempts = cmp.Or(cfg.RetryMaxAttempts, maxAttempts)
	s.transport, s.replays = newTransport(&cfg, network.Of(ctx)), newTransport(&cfg, network.Of(ctx))
	s.replays.Proxy = func(r *http.Request) (*url.URL, error) {
		if r.URL.Scheme == "http" {
			return nil, nil // a proxy would go where the caller's Host says, unless it only tunnels
		}
		return http.ProxyFromEnvironment(r)
	}
	s.mu.client = s.newClient(cfg)
	return s, nil
}

func newTransport(cfg *aws.Config, over network.Network) *http.Transport {
	t := cfg.HTTPClient.(*awshttp.BuildableClient).GetTransport() // it trusts AWS_CA_BUNDLE
	t.DialContext = network.Dialer(over, dialTimeout)
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 256, 256
	t.DisableCompression = true // an object stored with Content-Encoding: gzip is read as stored
	return t
}

func (s *store) loadConfig(ctx context.Context) (aws.Config, error) {
	renewEarly := func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewBefore }
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(s.options.Region), config.WithSharedConfigProfile(s.options.Profile),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(credentialsTimeout)),
		config.WithCredentialsCacheOptions(renewEarly), config.WithLogger(logging.Nop{}))
	if err != nil {
		return cfg, fmt.Errorf("loading the AWS configuration: %w", err)
	}
	cfg.Region = cmp.Or(cfg.Region, "us-east-1")
	if s.options.RoleARN != "" {
		tokens := sts.NewFromConfig(cfg, func(o *sts.Options) {
			// Stores other than Amazon's serve STS beside S3.
			endpoint := cmp.Or(s.options.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"))
			if u, err := url.Parse(endpoint); err == nil && u.Host != "" && !isAmazon(u.Hostname()) && os.Getenv("AWS_ENDPOINT_URL_STS") == "" {
				o.BaseEndpoint = &endpoint
			}
		})
		role := stscreds.NewAssumeRoleProvider(tokens, s.options.RoleARN, func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = "lakecache" })
		cfg.Credentials = aws.NewCredentialsCache(role, renewEarly)
	}
	return cfg, nil
}

func isAmazon(host string) bool {
	return strings.HasSuffix(host, ".amazonaws.com") || strings.HasSuffix(host, ".amazonaws.com.cn")
}

func (s *store) newClient(cfg aws.Config) *s3.Client {
	return s3.NewFromConfig(cfg, func(o *s3.Options) {
		if s.options.Endpoint != "" {
			o.BaseEndpoint = &s.options.Endpoint
		}
		o.UsePathStyle = o.BaseEndpoint != nil
		o.HTTPClient = remote.Watched{Transport: s.transport, Patience: s.pace.stall}
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0 // Origin.call does that
		// A stored checksum covers a whole object, and reads are of ranges.
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
}

// client returns the SDK's client, which it makes anew if the credentials may have been rotated. New
// credentials alone won't do: the SDK's signer keeps the first secret that it saw for a key's ID.
func (s *store) client(ctx context.Context) *s3.Client {
	stamps := s.stampFiles()
	s.mu.Lock()
	defer s.mu.Unlock()
	if stamps != s.mu.stamps || s.mu.refused && time.Since(s.mu.loadedAt) > reloadEvery {
		s.mu.stamps, s.mu.loadedAt, s.mu.refused = stamps, time.Now(), false
		// A file that is half written leaves the old credentials in force.
		if cfg, err := s.loadConfig(context.WithoutCancel(ctx)); err == nil {
			s.mu.client = s.newClient(cfg)
		}
	}
	return s.mu.client
}

// doubtCredentials has them fetched again, since their source may not have said when they end.
func (s *store) doubtCredentials() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mu.refused = true
}

func (s *store) stampFiles() (stamps [2]stamp) {
	for i, name := range s.files {
		if info, err := os.Stat(name); err == nil {
			stamps[i] = stamp{info.ModTime().UnixNano(), info.Size()}
		}
	}
	return stamps
}
