package partition

import (
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A date is year, month, day, hour, minute and second, of which the first n are known.
type date struct {
	fields [6]int
	n      int
	offset time.Duration // from UTC
}

func (d *date) push(field int) {
	if d.n < len(d.fields) {
		d.fields[d.n] = field
		d.n++
	}
}

// span returns the half-open stretch of time that d names, in UTC.
func (d date) span() (start, end time.Time, ok bool) {
	if d.n == 0 || d.fields[0] < 1900 || d.fields[0] > 2199 {
		return start, end, false
	}
	f := [6]int{0, 1, 1}
	copy(f[:], d.fields[:d.n])
	at := func() time.Time { return time.Date(f[0], time.Month(f[1]), f[2], f[3], f[4], f[5], 0, time.UTC) }
	start = at()
	ok = int(start.Month()) == f[1] && start.Day() == f[2] && start.Hour() == f[3] && start.Minute() == f[4]
	f[d.n-1]++
	return start.Add(-d.offset), at().Add(-d.offset), ok
}

func (d date) valid() bool {
	_, _, ok := d.span()
	return ok
}

// How well a folder shows that it holds a date.
const (
	byKey    = iota // dt=20240105, or no key at all
	byHint          // shipdate=20240105, or by chance candidate=20240105
	byForm          // p=2024-01-05
	byDigits        // p=20240105, which might as well be a store's number
	never           // store_id=20240105
)

func evidence(key, value string) int {
	switch last := key[strings.LastIndexByte(key, '_')+1:]; {
	case key == "" || hasTimeWord(key):
		return byKey
	case namesTime(key):
		return byHint
	case strings.Trim(value, "0123456789") != "":
		return byForm
	case last != key && slices.Contains([]string{"id", "no", "num", "number"}, last):
		return never
	}
	return byDigits
}

// readDate finds the date in the folders that show it best. Others can only make it finer. It reports as
// ambiguous a date like 01-05-2024, whose month can't be told from its day.
func readDate(name string) (d date, ambiguous bool) {
	weakest := byKey
	for folder := range strings.SplitSeq(name, "/") {
		key, value := splitFolder(folder)
		if namesTime(key) && (value == "__HIVE_DEFAULT_PARTITION__" || value == "null") {
			return readDateBy(name, byKey) // the date is this folder's, and it has none
		}
		weakest = max(weakest, min(evidence(key, value), byDigits))
	}
	d, ambiguous = readDateBy(name, byKey)
	for weak := byHint; weak <= weakest && d.n < 3 && !ambiguous; weak++ {
		finer, unclear := readDateBy(name, weak)
		if ambiguous = unclear; !d.valid() || finer.valid() && slices.Equal(finer.fields[:d.n], d.fields[:d.n]) {
			d = finer
		}
	}
	return d, ambiguous
}

// readDateBy finds the first date in the folders whose evidence is no weaker than given, and extends it
// with finer fields such as "hour=13".
func readDateBy(name string, weakest int) (d date, ambiguous bool) {
	var named [5]string // the values of year=, month= and so on, which may come in any order
	for folder := range strings.SplitSeq(name, "/") {
		key, value := splitFolder(folder)
		field := fieldOf(key)
		if field >= 0 && named[field] == "" {
			named[field] = value
		}
		if n, err := strconv.Atoi(value); err == nil && key == "" && d.n > 0 && len(value) <= 2 {
			d.push(n)
		} else if d.n < 3 && evidence(key, value) <= weakest {
			value, offset := cutOffset(value, folder)
			found, unclear := readValue(key, value)
			found.offset = offset
			ambiguous = ambiguous || unclear
			if found.n > d.n && found.valid() {
				d = found
			}
		}
	}
	for d.n > 0 && d.n < len(named) {
		n, err := strconv.Atoi(named[d.n])
		if month := monthOf(named[d.n]); d.n == 1 && month > 0 {
			n = month
		} else if err != nil {
			break
		}
		d.push(n)
	}
	return d, ambiguous
}

// zoned matches a date, perhaps a time, and then the sign, hours and minutes of an offset.
var zoned = regexp.MustCompile(`^(\d{4}[-/.]?\d\d[-/.]?\d\d([T +_]\d\d[:\d.]*)?)[ +]??(?:UTC|GMT)?([+-])(\d\d)(:?)(\d\d)?$`)

// cutOffset cuts an offset from UTC, such as +01:00, from the end of a folder's value.
func cutOffset(value, folder string) (rest string, offset time.Duration) {
	if len(value) <= len(time.DateOnly) {
		return value, 0
	}
	m := zoned.FindStringSubmatch(value)
	if m == nil {
		return value, 0
	}
	rest, clock, sign, hours, colon, minutes := m[1], m[2], m[3], m[4], m[5], m[6]
	switch {
	case clock == "" && (sign == "-" || colon == "" || strings.Contains(folder, "+") && !strings.Contains(folder, ":")):
		return value, 0 // the time itself: Iceberg writes 2024-01-05-13, and a space as a plus
	case sign == "-" && len(clock) == len("T13") && colon == "":
		return value, 0 // T13-30
	case atoi(hours) > 14 || atoi(minutes) > 59:
		return value, 0
	}
	if offset = time.Duration(atoi(hours))*time.Hour + time.Duration(atoi(minutes))*time.Minute; sign == "-" {
		offset = -offset
	}
	return rest, offset
}

// splitFolder undoes the escaping that Hive and Iceberg apply to values.
func splitFolder(folder string) (key, value string) {
	key, value, ok := strings.Cut(folder, "=")
	if !ok {
		key, value = "", folder
	}
	if plain, err := url.PathUnescape(value); err == nil {
		value = plain
	}
	return strings.ToLower(key), value
}

// fieldOf returns the index of the field that a key such as "month" or "sold_month" names, or -1.
func fieldOf(key string) int {
	switch key[strings.LastIndexByte(key, '_')+1:] {
	case "year", "yyyy", "yr", "y":
		return 0
	case "month", "mm", "mon", "mo", "m":
		return 1
	case "day", "dd", "d":
		return 2
	case "hour", "hh", "hr", "h":
		return 3
	case "minute", "min", "mi":
		return 4
	}
	return -1
}

// hasTimeWord reports whether a key ends in a whole word for a time.
func hasTimeWord(key string) bool {
	last := key[strings.LastIndexByte(key, '_')+1:]
	return fieldOf(key) >= 0 || slices.Contains([]string{"dt", "ds", "ts", "ym", "epoch", "date", "time", "datetime", "timestamp"}, last)
}

func namesTime(key string) bool {
	return hasTimeWord(key) || strings.Contains(key, "date") || strings.Contains(key, "time") || strings.Contains(key, "month")
}

func monthOf(word string) int {
	for m := time.January; m <= time.December; m++ {
		if name := m.String(); strings.EqualFold(word, name) || strings.EqualFold(word, name[:3]) {
			return int(m)
		}
	}
	return 0
}

// readValue reads one folder's value as a date.
func readValue(key, value string) (d date, ambiguous bool) {
	var numbers [6]string
	n, month := 0, 0
	for rest := value; rest != "" && n < len(numbers); {
		var run string
		if run, rest = cutRun(rest); isDigit(run[0]) {
			numbers[n] = run
			n++
		} else if m := monthOf(strings.Trim(run, " -_.,/+")); m > 0 {
			month = m
		} else if n == 0 {
			return d, false
		}
	}
	switch {
	case n == 0:
	case month > 0:
		if len(numbers[1]) == 4 { // 05-Jan-2024
			numbers[0], numbers[1] = numbers[1], numbers[0]
		}
		d.push(atoi(numbers[0]))
		d.push(month)
	case len(numbers[0]) <= 2:
		return d, len(numbers[1]) <= 2 && len(numbers[2]) == 4
	case len(numbers[0]) < 8 && n == 1 && key != "" && !namesTime(key):
		return d, false // store=2024
	default:
		d.pushDigits(numbers[0])
		if epoch := numbers[0]; !d.valid() && namesTime(key) && (len(epoch) == 10 || len(epoch) == 13) {
			t := time.Unix(int64(atoi(epoch[:10])), 0).UTC()
			return date{fields: [6]int{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second()}, n: 6}, false
		}
	}
	for _, number := range numbers[min(1, n):n] {
		d.pushDigits(number)
	}
	return d, false
}

// pushDigits adds one field, or several that run together, as in "20240105" or "1330".
func (d *date) pushDigits(digits string) {
	if d.n == 0 {
		if len(digits) < 4 || len(digits)%2 == 1 || len(digits) > 14 {
			d.push(0)
			return
		}
		d.push(atoi(digits[:4]))
		digits = digits[4:]
	}
	for digits != "" {
		width := min(2, len(digits))
		d.push(atoi(digits[:width]))
		digits = digits[width:]
	}
}

func atoi(digits string) int {
	n, _ := strconv.Atoi(digits) // an overflow gives the largest int, which is no date
	return n
}
