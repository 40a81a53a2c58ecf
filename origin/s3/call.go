package s3

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/internal/remote"
)

const (
	// maxAttempts bounds the tries of one request, unless AWS_MAX_ATTEMPTS says otherwise, and
	// the tries of a body that keeps breaking off.
	maxAttempts = 5

	// A bucket can save up savedRetries. It earns retriesPerSecond, and one for every successesPerRetry.
	savedRetries      = 100
	retriesPerSecond  = 10
	successesPerRetry = 5

	requestPayerHeader = "X-Amz-Request-Payer"
)

// A pace says how patient an origin is with its store.
type pace struct {
	stall        time.Duration // the longest wait for an answer to a read, and for its next bytes
	firstBackoff time.Duration // doubles with each attempt
}

// listStall replaces stall for a listing, which a store may take long to gather.
func (p pace) listStall() time.Duration { return 6 * p.stall }

// retryFor is the time after which a call is not tried again.
func (p pace) retryFor() time.Duration { return 9 * p.stall }

// An sdkCall makes one request, and must pass the option to the client.
type sdkCall func(client *s3.Client, option func(*s3.Options)) error

// call makes a request that is safe to repeat, in the bucket's region and with retries. It returns
// the header of the answer. If the store answered with an error, that is an [*Error].
func (o *Origin) call(ctx context.Context, kind lake.Call, do sdkCall) (http.Header, error) {
	began, moved, patience := time.Now(), false, o.pace.stall
	if kind == lake.CallList {
		patience = o.pace.listStall()
	}
	for attempt := 1; ; attempt++ {
		client := o.client(ctx)
		region, watched := o.regionFor(client), &watchedCall{transport: o.transport, patience: patience, kind: kind}
		err := do(client, func(opts *s3.Options) {
			opts.Region, opts.HTTPClient = region, watched
			if o.options.RequesterPays {
				opts.APIOptions = append(opts.APIOptions, smithyhttp.SetHeaderValue(requestPayerHeader, "requester"))
			}
		})
		if err == nil {
			o.confirmRegion(region)
			o.retries.earn()
			return watched.header, nil
		}
		transient := watched.sent
		if refusal := watched.refusal; refusal != nil {
			if o.learnFrom(refusal, region) && !moved {
				moved = true
				continue
			}
			err, transient = refusal, refusal.transient()
		}
		if !transient || time.Since(began) > o.pace.retryFor() || !o.backOff(ctx, attempt) {
			return nil, err
		}
	}
}

// backOff waits to follow a failed attempt, of which the first is 1, and reports whether to try again.
func (o *Origin) backOff(ctx context.Context, attempt int) bool {
	return attempt < o.maxAttempts && ctx.Err() == nil && o.retries.spend(time.Now()) && remote.Pause(ctx, o.pace.firstBackoff<<min(attempt-1, 5))
}

func (o *Origin) regionFor(client *s3.Client) string {
	if learned := o.region.Load(); learned != nil {
		return *learned
	}
	return client.Options().Region
}

func (o *Origin) confirmRegion(region string) {
	if o.region.Load() == nil {
		o.region.CompareAndSwap(nil, new(region))
	}
}

// learnFrom takes note of what a refusal says about the credentials and the region, and reports
// whether the bucket is in another region than the one asked.
func (o *Origin) learnFrom(refusal *Error, asked string) (moved bool) {
	if refusal.blamesCredentials() {
		o.doubtCredentials()
	}
	if refusal.Code == "NoSuchBucket" {
		o.region.Store(nil) // it may be made again anywhere
	}
	if moved = refusal.region != "" && refusal.region != asked; moved {
		o.region.Store(&refusal.region)
	}
	return moved
}

// A retryBudget keeps retries from multiplying the load on a store that is failing. The zero value is full.
type retryBudget struct {
	mu      sync.Mutex // leaf lock
	spent   float64
	spentAt time.Time
}

func (b *retryBudget) earn() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = max(b.spent-1.0/successesPerRetry, 0)
}

func (b *retryBudget) spend(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent, b.spentAt = max(b.spent-now.Sub(b.spentAt).Seconds()*retriesPerSecond, 0), now
	if b.spent+1 > savedRetries {
		return false
	}
	b.spent++
	return true
}
