package partition

import (
	"cmp"
	"testing"
	"time"
)

func TestDates(t *testing.T) {
	const hour, day = time.Hour, 24 * time.Hour
	for _, c := range []struct {
		start string
		span  time.Duration
		names []string
	}{
		{"2024-01-05 00:00:00", day, []string{
			"dt=2024-01-05", "dt=2024-1-5", "DT=20240105", "anything=20240105", "ds=2024_01_05", "d=2024.01.05", "day=2024-01-05",
			"date=2024%2F01%2F05", "2024/01/05", "2024/1/5", "2024-01-05", "20240105", "dt=2024/01/05", "dt=05-Jan-2024", "dt=5JAN2024",
			"dt=January 5, 2024", "dt=2024-Jan-05", "year=2024/month=01/day=05", "year=2024/month=1/day=5", "day=5/month=1/year=2024",
			"Year=2024/Month=Jan/Day=05", "sold_year=2024/sold_month=1/sold_day=5", "region=eu/dt=2024-01-05", "dt=2024-01-05/store=2031",
			"month=2024-01/day=05", "year=2024/dt=2024-01-05", "ts_day=2024-01-05/id_bucket=7", "dt=2024-01-05/loaded=2025-02-02",
			"store=20190105/dt=2024-01-05", "store=20190105/dt=20240105", "store=20190105/year=2024/month=1/day=5", "store=20190105/p=2024-01-05",
			"candidate=20190105/dt=2024-01-05", "store=20190105/shipdate=20240105",
			"opened=2019-01-05/dt=2024-01-05", "year=2024/p=20240105", "p=20240105/timezone=utc", "store_id=20190105/p=20240105",
		}},
		{"2024-01-05 13:00:00", hour, []string{
			"ts_hour=2024-01-05-13", "dt=2024010513", "dt=2024-01-05/hour=13", "2024/01/05/13", "y=2024/m=1/d=5/h=13", "dt=20240105T13",
			"p=20240105/hour=13", "ts=2024-01-05T14+01:00", "ts=2024-01-05T08-05:00", "ts=2024-01-05+13",
		}},
		{"2024-01-04 23:00:00", day, []string{"dt=2024-01-05+01:00", "dt=2024-01-05%2B01%3A00"}},
		{"2024-01-05 13:30:00", time.Minute, []string{
			"ts=2024-01-05T14:30+01:00", "ts=2024-01-05T14%3A30%2B01%3A00", "ts=2024-01-05T13-30", "ts=2024-01-05+13%3A30", "ts=2024-01-05T19:00+0530",
		}},
		{"2024-01-05 13:30:00", time.Second, []string{
			"ts=2024-01-05 13%3A30%3A00", "ts=2024-01-05T13:30:00Z", "ts=2024-01-05 13:30:00.0", "ts=20240105133000",
			"ts=1704461400", "event_time=1704461400000", "ts=2024-01-05 14%3A30%3A00+01%3A00", "ts=2024-01-05T05:30:00.000-08:00",
			"ts=2024-01-05 14:30:00 +01", "ts=2024-01-06T00:30:00+11:00", "ts=2024-01-05+14%3A30%3A00%2B01%3A00",
		}},
		{"2024-01-01 00:00:00", 31 * day, []string{"ts_month=2024-01", "month=202401", "year=2024/month=01", "2024/01", "month=Jan-2024"}},
		{"2024-01-01 00:00:00", 366 * day, []string{"year=2024", "ts_year=2024"}},
	} {
		for _, name := range c.names {
			if p := Parse(name); p.Start.Format(time.DateTime) != c.start || p.End.Sub(p.Start) != c.span {
				t.Errorf("%q runs from %v to %v, want %s for %v", name, p.Start, p.End, c.start, c.span)
			}
		}
	}
}

func TestNotDates(t *testing.T) {
	for name, ordered := range map[string]bool{
		"store=2024": true, "batch=202401": true, "user=1704461400": true, "dt=2024-02-30": true, "dt=2024-13-01": true,
		"dt=__HIVE_DEFAULT_PARTITION__": true, "name=may": true, "month=01/day=05": true, "date_sk=2451545": true,
		"store_id=20190105": true, "store=20190105/dt=__HIVE_DEFAULT_PARTITION__": true, "store=20190105/dt=01-05-2024": false,
		"dt=01-05-2024": false, "dt=13.01.2024": false, "": false,
	} {
		if p := Parse(name); p.Dated() || p.Ordered() != ordered {
			t.Errorf("%q: dated %v and ordered %v, want false and %v", name, p.Dated(), p.Ordered(), ordered)
		}
	}
}

func TestOrder(t *testing.T) {
	for _, names := range [][]string{
		{"dt=__HIVE_DEFAULT_PARTITION__", "dt=2023-12-31", "dt=2024-1-9", "dt=20240110", "dt=2024-10-01"},
		{"year=2023/month=12/day=31", "year=2024/month=2/day=9", "year=2024/month=2/day=10", "year=2024/month=10/day=1"},
		{"region=us/dt=2024-01-01", "region=eu/dt=2024-01-02"},
		{"n=null", "n=-10", "n=-2", "n=1.25", "n=1.5", "n=9", "n=010", "n=9007199254740992", "n=9007199254740993"},
		{"run=v2", "run=v10", "run=v10b"},
		{"a=1/b=20", "a=2/b=3", "a=2/b=10"},
	} {
		for i, a := range names {
			for j, b := range names {
				if got := Compare(Parse(a), Parse(b)); got != cmp.Compare(i, j) {
					t.Errorf("Compare(%q, %q) = %d", a, b, got)
				}
			}
		}
	}
	if Compare(Parse("dt=2024-01-05/region=eu"), Parse("dt=2024-01-05/region=us")) != 0 {
		t.Error("the regions of one day aren't equally new")
	}
}

func FuzzParse(f *testing.F) {
	f.Add("dt=2024-01-05/hour=3", "year=2024/month=Jan")
	f.Add("ts=1704461400", "2024/01/05/13/30/00/00")
	f.Fuzz(func(t *testing.T, x, y string) {
		a, b := Parse(x), Parse(y)
		if a.Dated() && !a.End.After(a.Start) {
			t.Errorf("%q runs from %v to %v", x, a.Start, a.End)
		}
		if Compare(a, b) != -Compare(b, a) || Compare(a, a) != 0 {
			t.Errorf("%q and %q don't compare consistently", x, y)
		}
	})
}
