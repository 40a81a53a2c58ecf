package wire

import (
	"errors"
	"fmt"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	"github.com/lakecache/lakecache/lake"
)

func TestAMissingBucketIsToldFromAMissingFile(t *testing.T) {
	for cause, isBucket := range map[error]bool{lake.ErrNoBucket: true, lake.ErrNotFound: false} {
		sent := Status(fmt.Errorf("NoSuchBucket.txt: %w", cause))
		if got := Error(sent); !errors.Is(got, lake.ErrNotFound) || errors.Is(got, lake.ErrNoBucket) != isBucket {
			t.Errorf("with isBucket %v, the error arrives as %#v", isBucket, got)
		}
		if reason := status.Convert(sent).Details()[0].(*errdetails.ErrorInfo).GetReason(); reason != "NOT_FOUND" {
			t.Errorf("an earlier release wouldn't know the reason %s", reason)
		}
	}
}
