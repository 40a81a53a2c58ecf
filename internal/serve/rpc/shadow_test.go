package rpc

import (
	"context"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/policy/shadow"
)

func TestShadowMergesAcrossNodes(t *testing.T) {
	var reports []shadow.Report
	var answers []*api.ShadowResponse
	for node := range int64(2) {
		c, now := shadow.New(100<<20, 1<<20), time.Unix(1e9, 0)
		for i := range int64(500) {
			c.Observe(shadow.Access{Scope: "l/s/hot/n=1", Version: uint64(i / 400), Page: i % (10 + node), PageBytes: 1 << 20, ReadBytes: 1 << 19, Now: now})
			c.Observe(shadow.Access{Scope: "l/s/scan", File: 1, Page: i, PageBytes: 1 << 20, ReadBytes: 1 << 20, Now: now})
		}
		report := c.Report(now.Add(time.Minute))
		answer, err := (&NodeShadow{Current: func() shadow.Report { return report }}).Report(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		reports, answers = append(reports, report), append(answers, answer)
	}
	missing := []string{"n3"}
	router := RouterShadow{AskNodes: func(context.Context) ([]*api.ShadowResponse, []string) { return answers, missing }}
	want := shadow.Merge(reports...)

	got, err := router.Report(t.Context(), nil)
	if err != nil || !proto.Equal(got, shadowToAPI(want, missing)) || got.Tables[1].Changes != 2 || len(got.CurveSizeBytes) != len(got.Tables[1].HitBytes) {
		t.Errorf("report: %v, %v", got, err)
	}
	advice, err := router.Advise(t.Context(), nil)
	if err != nil || advice.Policy != shadow.Advise(want).Policy || advice.HitRate < 0.3 || !slices.Equal(advice.Missing, missing) {
		t.Errorf("advice: %v, %v", advice, err)
	}
	answers = nil
	if _, err := router.Advise(t.Context(), nil); status.Code(err) != codes.Unavailable {
		t.Errorf("advice from no node: %v", err)
	}
}
