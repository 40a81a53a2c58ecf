package ctl

import (
	"regexp"
	"strings"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
)

// A word is in quotes, with any such quote in it doubled, or else bare.
const quotedWord = `'(?:[^']|'')*'|"(?:[^"]|"")*"`

var (
	filterForm = regexp.MustCompile(`(?is)^\s*(` + quotedWord + `|[^\s=!<>'"]+)(?:\s*(==|=|!=|<>|<=|>=|<|>)(.*)|\s+(in)\s*\((.*)\)|\s+(is\s+(?:not\s+)?null))\s*$`)
	firstValue = regexp.MustCompile(`^\s*(` + quotedWord + `|[^\s,'"=<>][^,'"=<>]*?)\s*(,|$)`)
	connective = regexp.MustCompile(`(?i)\s(and|or)\s`)
)

// parseFilters reads filters such as "day >= 2024-01-31", "region in (eu, 'x, y')" and "day is null".
func parseFilters(filters []string) (predicates []*api.Predicate, err error) {
	for _, filter := range filters {
		p := parseFilter(filter)
		if p == nil {
			return nil, cli.Usagef(`--where: %q is not one test, such as "day >= 2024-01-31", "region in (eu, us)" or "day is null"; `+
				"repeat --where for several, and put quotes round a value with punctuation", filter)
		}
		predicates = append(predicates, p)
	}
	return predicates, nil
}

func parseFilter(filter string) *api.Predicate {
	match := filterForm.FindStringSubmatch(filter)
	if match == nil {
		return nil
	}
	p := &api.Predicate{Column: unquote(match[1]), Op: strings.ToLower(match[2] + match[4] + match[6])}
	for rest, more := match[3]+match[5], match[6] == ""; more; {
		value := firstValue.FindStringSubmatch(rest)
		if value == nil || unquote(value[1]) == value[1] && connective.MatchString(value[1]) {
			return nil
		}
		p.Values, rest, more = append(p.Values, unquote(value[1])), rest[len(value[0]):], value[2] == ","
	}
	if len(p.Values) > 1 && p.Op != "in" {
		return nil
	}
	return p
}

func unquote(word string) string {
	if quote := word[:1]; quote == "'" || quote == `"` {
		return strings.ReplaceAll(word[1:len(word)-1], quote+quote, quote)
	}
	return word
}
