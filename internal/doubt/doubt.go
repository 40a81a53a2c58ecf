// Package doubt finds the numbers in a file of settings that can be read, but perhaps not as their writer
// meant. Each function returns the doubt as a sentence that says how to settle it, or "" if there is none.
package doubt

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// leastBareBytes is the smallest size that is believed without a unit. Programs write sizes that way,
// while people who write 500 mean megabytes or gigabytes.
const leastBareBytes = 4096

var (
	padded    = regexp.MustCompile(`^[+-]?0[0-9_]+$`)
	thousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d00\s*[A-Za-z]`)
	bits      = regexp.MustCompile(`\d\s*[KMGT]i?b(/s)?$`)
	months    = regexp.MustCompile(`\d\s*M($|[^A-Za-z])`)
)

// Number doubts a leading zero, which some programs take for octal and some don't.
func Number(text string) string {
	if !padded.MatchString(text) {
		return ""
	}
	decimal, err := strconv.ParseInt(text, 10, 64)
	if octal, notOctal := strconv.ParseInt(text, 0, 64); notOctal != nil || err == nil && octal == decimal {
		return ""
	}
	return fmt.Sprintf("%.40s starts with a zero, so it may be octal or decimal: write it without the zero", text)
}

// Size doubts a small number with no unit, and a point that may separate thousands.
func Size(text string) string {
	switch n, err := strconv.ParseFloat(text, 64); {
	case err == nil && n > 0 && n < leastBareBytes:
		return fmt.Sprintf("%[1]s has no unit, so it is bytes: write %[1]sMB or %[1]sGB, or %[1]sB if you mean that", text)
	case thousands.MatchString(text):
		return fmt.Sprintf("the point in %.40s is a decimal point: leave it out if it separates thousands, or else leave out the last zeros", text)
	}
	return Number(text)
}

// Rate is [Size] for each second, and also doubts a unit of bits. Nobody counts space in those.
func Rate(text string) string {
	if bits.MatchString(text) {
		return fmt.Sprintf("%.40s is read as bytes, not bits: write %.40s if you mean that", text, strings.Replace(text, "b", "B", 1))
	}
	return Size(text)
}

// Duration doubts a capital M, which many programs take for months.
func Duration(text string) string {
	if months.MatchString(text) {
		return fmt.Sprintf("the M in %.40s is minutes, not months: write m for minutes, or count the months in days or hours", text)
	}
	return ""
}
