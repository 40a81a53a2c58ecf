package policy

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lakecache/lakecache/internal/doubt"
	"github.com/lakecache/lakecache/lake"
)

// maxNewest bounds newest_partitions, and with it what a filter remembers of one table.
const maxNewest = 10_000

// parse reads the field's value as a policy file spells it.
func (f field) parse(text string) (int64, error) {
	if f == fieldAdmit {
		return parseAdmission(text)
	}
	if f == fieldPin {
		return parseSwitch(text)
	}
	switch strings.ToLower(text) {
	case "none", "never", "unlimited", "all":
		return unlimited, nil
	}
	switch f {
	case fieldQuota, fieldClusterQuota:
		size, err := lake.ParseSize(text)
		if err == nil && size == 0 && f == fieldClusterQuota {
			err = errors.New(`zero would keep nothing: write "none" for no limit, or "admit: false"`)
		}
		return int64(size), err
	case fieldNewest:
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < 1 || n > maxNewest {
			return 0, fmt.Errorf(`%.80q is not a count from 1 to %d, nor "none"`, text, maxNewest)
		}
		return n, nil
	}
	d, err := parseDuration(text)
	if err == nil && d == 0 && f == fieldTTL {
		err = errors.New(`zero would keep nothing: write "never" for no limit, or "admit: false"`)
	}
	return int64(d), err
}

// doubt says why text may not mean what [field.parse] takes it for, or returns "".
func (f field) doubt(text string) string {
	switch f {
	case fieldQuota, fieldClusterQuota:
		return doubt.Size(text)
	case fieldNewest:
		return doubt.Number(text)
	case fieldMaxAge:
		if d, err := parseDuration(text); err == nil && d < time.Hour && strings.HasSuffix(text, "m") {
			return fmt.Sprintf("%.40s is minutes, not months: write min for minutes, or count the months in days", text)
		}
	}
	return doubt.Duration(text)
}

func parsePinShare(text string) (int64, error) {
	number, ok := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	if !ok || err != nil || percent < 0 || percent > maxPinPercent {
		return 0, fmt.Errorf("%.80q is not a whole percentage from 0%% to %d%%, with its sign", text, maxPinPercent)
	}
	return percent, nil
}

func parseAdmission(text string) (int64, error) {
	switch strings.ToLower(text) {
	case "admit", "true", "yes", "on":
		return admitAlways, nil
	case "skip", "false", "no", "off":
		return admitNever, nil
	case "auto":
		return admitAuto, nil
	}
	return 0, fmt.Errorf("%.80q is not admit (or true), skip (or false) or auto", text)
}

// parseSwitch returns 1 for true and 0 for false.
func parseSwitch(text string) (int64, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return 1, nil
	case "false", "no", "off":
		return 0, nil
	}
	return 0, fmt.Errorf("%.80q is neither true nor false", text)
}

// parseDuration reads one or more numbers with units, such as "36h", "7 days" or "1d12h".
func parseDuration(text string) (time.Duration, error) {
	const numeric = "0123456789."
	var total float64
	for rest := strings.ToLower(strings.Join(strings.Fields(text), "")); ; {
		afterNumber := strings.TrimLeft(rest, numeric)
		afterUnit := strings.TrimLeft(afterNumber, "abcdefghijklmnopqrstuvwxyz")
		n, err := strconv.ParseFloat(rest[:len(rest)-len(afterNumber)], 64)
		unit := durationUnit(afterNumber[:len(afterNumber)-len(afterUnit)])
		if err != nil || unit == 0 {
			return 0, fmt.Errorf(`%.80q is not a duration with a unit, such as 90m, 12h or 7d, nor "never"`, text)
		}
		total += n * float64(unit)
		if rest = afterUnit; rest == "" {
			break
		}
	}
	if total >= float64(lake.Never) {
		return lake.Never, nil
	}
	return time.Duration(total), nil
}

func durationUnit(name string) time.Duration {
	switch name {
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	}
	return 0
}
