// Package partition reads the dates and numbers in partition names, and orders partitions from
// oldest to newest.
package partition

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"
)

// A Partition is the fourth level of a scope, such as "dt=2024-01-05" or "2024/01/05", as understood.
type Partition struct {
	// Start and End bound the time that the name gives. They are zero if it gives none.
	Start, End time.Time

	name string // empty if the partition has no place in the order
}

// Parse understands a partition's name. It never fails: a name with no date is ordered as text.
func Parse(name string) Partition {
	d, ambiguous := readDate(name)
	if start, end, ok := d.span(); ok {
		return Partition{Start: start, End: end, name: name}
	}
	if ambiguous {
		return Partition{}
	}
	return Partition{name: name}
}

// Dated reports whether the name gives a time.
func (p Partition) Dated() bool { return !p.End.IsZero() }

// Ordered is false for the empty name, and for a date such as 01-05-2024, which reads two ways.
func (p Partition) Ordered() bool { return p.name != "" }

// Ordinal returns the partition's time, or else its first number: enough to rank it, in eight bytes.
func (p Partition) Ordinal() (int64, bool) {
	if p.Dated() {
		return p.Start.Unix(), true
	}
	for folder := range strings.SplitSeq(p.name, "/") {
		_, value := splitFolder(folder)
		if n, err := strconv.ParseInt(value, 10, 64); err == nil {
			return n, true
		}
	}
	return 0, false
}

// Compare orders partitions from oldest to newest. Those of one time, as when a day is split by
// region, are equal. Without times, numbers go by value, and a name with no digit, such as Hive's
// partition for nulls, is older than one with.
func Compare(a, b Partition) int {
	if a.Dated() && b.Dated() {
		return a.Start.Compare(b.Start)
	}
	const digits = "0123456789"
	if x, y := strings.ContainsAny(a.name, digits), strings.ContainsAny(b.name, digits); x != y {
		if x {
			return 1
		}
		return -1
	}
	for x, y := a.name, b.name; x != "" || y != ""; {
		var folderX, folderY string
		folderX, x, _ = strings.Cut(x, "/")
		folderY, y, _ = strings.Cut(y, "/")
		_, valueX := splitFolder(folderX)
		_, valueY := splitFolder(folderY)
		if order := compareValues(valueX, valueY); order != 0 {
			return order
		}
	}
	return 0
}

func compareValues(a, b string) int {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	if errX == nil && errY == nil && x != y && !math.IsNaN(x+y) {
		return cmp.Compare(x, y)
	}
	for a != "" && b != "" {
		var runA, runB string
		runA, a = cutRun(a)
		runB, b = cutRun(b)
		longer := 0
		if isDigit(runA[0]) && isDigit(runB[0]) {
			runA, runB = strings.TrimLeft(runA, "0"), strings.TrimLeft(runB, "0")
			longer = cmp.Compare(len(runA), len(runB))
		}
		if order := cmp.Or(longer, strings.Compare(runA, runB)); order != 0 {
			return order
		}
	}
	return cmp.Compare(len(a), len(b))
}

// cutRun cuts from s, which is not empty, its leading digits, or else all before its first digit.
func cutRun(s string) (run, rest string) {
	i := 1
	for i < len(s) && isDigit(s[i]) == isDigit(s[0]) {
		i++
	}
	return s[:i], s[i:]
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
