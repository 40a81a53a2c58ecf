package wear

import (
	"math"
	"testing"
	"time"

	"github.com/lakecache/lakecache/internal/saved"
)

var noon = time.Date(2024, 1, 20, 12, 7, 0, 0, time.UTC)

func TestNoDayHasMoreThanTheBudget(t *testing.T) {
	m := Meter{BudgetBytes: 1000}
	var writes []time.Time
	for now := noon; now.Before(noon.Add(72 * time.Hour)); now = now.Add(time.Minute) {
		if !math.IsInf(m.Price(10, now), 1) {
			m.Wrote(10, now)
			writes = append(writes, now)
		}
	}
	for i := 100; i < len(writes); i++ {
		if span := writes[i].Sub(writes[i-100]); span < 24*time.Hour {
			t.Fatalf("1,010 bytes were written in %v", span)
		}
	}
	if len(writes) != 300 {
		t.Errorf("%d writes in three days, want 300", len(writes))
	}
}

func TestThePriceRisesAsTheBudgetIsSpent(t *testing.T) {
	m, last := Meter{BudgetBytes: 1000}, 0.0
	if m.Price(250, noon) != 0 || new(Meter).Price(1<<50, noon) != 0 {
		t.Error("want the first quarter free, and everything with no budget")
	}
	for m.Wrote(200, noon); !math.IsInf(last, 1); m.Promise(100, noon) {
		price := m.Price(100, noon)
		if price <= last {
			t.Fatalf("the price went from %v to %v", last, price)
		}
		last = price
	}
	if later := noon.Add(2 * promiseLasts); m.Price(50, later) != 0 || m.DayBytes(later) != 200 {
		t.Error("promises that came to nothing still count")
	}
}

func TestTheCountOutlastsARestartButNotADay(t *testing.T) {
	var m, next Meter
	m.Wrote(5, noon)
	m.Wrote(7, noon.Add(3*time.Hour))
	if err := saved.Decode("test", saved.Encode("test", m.Code), next.Code); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ hours, want int64 }{{4, 12}, {2, 12}, {25, 7}, {28, 0}} {
		if got := next.DayBytes(noon.Add(time.Duration(c.hours) * time.Hour)); got != c.want {
			t.Errorf("after %d hours: %d bytes, want %d", c.hours, got, c.want)
		}
	}
}
