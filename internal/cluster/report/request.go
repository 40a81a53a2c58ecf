package report

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/ledger"
	"github.com/lakecache/lakecache/lake"
)

// maxPrice keeps every sum of money finite.
const maxPrice = 1e9

// A query is a request that has been checked.
type query struct {
	from, to time.Time
	prices
}

// prices are for a GiB, for 1,000 GETs or HEADs, and for 1,000 LISTs or writes.
type prices struct{ gib, get, list float64 }

func (p prices) of(t ledger.Traffic) float64 {
	gets, lists := t.Requests[lake.CallGet]+t.Requests[lake.CallHead], t.Requests[lake.CallList]+t.Requests[lake.CallWrite]
	return p.gib*float64(t.Bytes)/(1<<30) + (p.get*float64(gets)+p.list*float64(lists))/1000
}

// Check returns what is wrong with a request, if anything.
func Check(request *api.SavingsRequest) error {
	_, err := parse(request, time.Now())
	return err
}

func parse(request *api.SavingsRequest, now time.Time) (query, error) {
	// These are S3 Standard's prices in dollars, for readers in the bucket's own region.
	p := prices{*cmp.Or(request.PriceGib, new(0.0)), *cmp.Or(request.PriceGet, new(0.0004)), *cmp.Or(request.PriceList, new(0.005))}
	for _, price := range []float64{p.gib, p.get, p.list} {
		if valid := price >= 0 && price <= maxPrice; !valid {
			return query{}, fmt.Errorf("%w: %v is no price; give a number from 0 to %.0f", lake.ErrInvalid, price, float64(maxPrice))
		}
	}
	text := cmp.Or(strings.TrimSpace(request.GetSince()), "7d")
	since, ok := parseSince(text, now)
	switch {
	case !ok:
		return query{}, fmt.Errorf("%w: since %.80q: give minutes (min), hours, days or weeks, as in 36h or 7d, or a date as YYYY-MM-DD", lake.ErrInvalid, text)
	case !since.Before(now):
		return query{}, fmt.Errorf("%w: since %.80q: that is not in the past", lake.ErrInvalid, text)
	case since.Before(ledger.Floor(now.Add(-ledger.Kept), now)):
		return query{}, fmt.Errorf("%w: since %.80q: the history covers 35 days", lake.ErrInvalid, text)
	}
	return query{ledger.Floor(since, now), now, p}, nil
}

var firstAmount = regexp.MustCompile(`^([0-9.]+)\s*([A-Za-z]+)\s*`)

// parseSince reads a moment, or how long ago it was, such as "7d", "2 weeks" or "1d12h".
func parseSince(text string, now time.Time) (time.Time, bool) {
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	var ago float64
	for text != "" {
		match := firstAmount.FindStringSubmatch(text)
		if match == nil {
			return time.Time{}, false
		}
		n, err := strconv.ParseFloat(match[1], 64)
		if err != nil || unit(match[2]) == 0 {
			return time.Time{}, false
		}
		ago, text = ago+n*float64(unit(match[2])), text[len(match[0]):]
	}
	return now.Add(-time.Duration(min(ago, float64(10*ledger.Kept)))), true
}

func unit(name string) time.Duration {
	if name == "M" { // which may mean months
		return 0
	}
	switch strings.ToLower(name) {
	case "s", "sec", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}
