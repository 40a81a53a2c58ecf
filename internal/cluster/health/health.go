// Package health is the one model of a cluster's health. Each member says what it knows to be wrong with
// itself ([Checkup]). A router merges that with what only a comparison of members shows, and gives one
// verdict ([Monitor]), which cachectl, the console and the alerts show as it is.
//
// What can't be known is a finding too, so a verdict of ok never stands for silence.
package health

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lakecache/lakecache/api"
)

// The severities of a finding.
const (
	// Warning is worth knowing, but reads are served and cached.
	Warning = api.Severity_SEVERITY_WARNING
	// Problem is for reads that fail or miss where they should hit, and for a setting that isn't in force.
	Problem = api.Severity_SEVERITY_PROBLEM
)

// A Source returns what is wrong now with one part of a member, as new messages that the caller may
// change. It is called for every verdict, perhaps by several at once, so it does no I/O.
//
// Members is filled in for it. Text continues a list of them, as in "n1, n2: can't reach mount lake".
// Findings of one Kind and Subject are told once, in the words of the first of the worst.
type Source func() []*api.Finding

// namedIDs is how many members a sentence names before it counts the rest.
const namedIDs = 5

// someIDs lists members for a sentence: the first few, and a count of the rest.
func someIDs(ids []string) string {
	if len(ids) > namedIDs {
		ids = append(ids[:namedIDs:namedIDs], fmt.Sprintf("%d more", len(ids)-namedIDs))
	}
	return english.WordSeries(ids, "and")
}

// validText makes a text fit for a message, whatever bytes a file or an origin put in it.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
