package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

// A target is one scope as a policy file gives it. It may stand for several patterns.
type target struct {
	text string
	line int
	main pattern
}

// An UnmatchedRule is a rule's scope that covers nothing known.
type UnmatchedRule struct {
	// Scope is as the file spells it, and Source is the file and line.
	Scope, Source string
	// Nearest is the known scope that is most like it, if any is known, and Distance counts the edits
	// between the two.
	Nearest  lake.Scope
	Distance int
}

// Covers reports whether any rule covers the scope.
func (p *Policy) Covers(scope lake.Scope) (found bool) {
	p.visit(scope, func(match) { found = true })
	return found
}

// maxSuggestions bounds the work of one call to [Policy.Unmatched].
const maxSuggestions = 50

// Unmatched returns the rules that cover none of the scopes, in the file's order. Only the first 50 have a
// Nearest. If the scopes are only of tables, partial says so, and a rule for a partition needs just its table.
func (p *Policy) Unmatched(known []lake.Scope, partial bool) []UnmatchedRule {
	return p.unmatched(make([]bool, len(p.targets)), known, partial)
}

func (p *Policy) unmatched(matched []bool, known []lake.Scope, partial bool) (rules []UnmatchedRule) {
	byTable := map[lake.Scope][]lake.Scope{}
	for _, scope := range known {
		byTable[scope.Table()] = append(byTable[scope.Table()], scope)
		p.visit(scope, func(m match) {
			for _, i := range m.targets {
				matched[i] = matched[i] || p.holds(m.rule, scope)
			}
		})
	}
	tables := slices.Collect(maps.Keys(byTable))
	for i, t := range p.targets {
		if matched[i] {
			continue
		}
		u := UnmatchedRule{Scope: t.text, Source: fmt.Sprintf("%s:%d", p.name, t.line)}
		table := t.main.withoutPartition()
		tableMatches := len(table) < len(t.main) // unless a look shows otherwise
		if len(rules) < maxSuggestions {
			u.Nearest, u.Distance = nearest(table, tables)
			if tableMatches = tableMatches && table.coversAny(Spellings(u.Nearest)); tableMatches {
				u.Nearest, u.Distance = nearest(t.main, byTable[u.Nearest])
			}
		}
		if partial && tableMatches {
			continue
		}
		rules = append(rules, u)
	}
	return rules
}

// String returns the warning for people.
func (u UnmatchedRule) String() string {
	text := fmt.Sprintf("%s: the rule for %q matches nothing", u.Source, u.Scope)
	if u.Nearest != "" {
		text += fmt.Sprintf("; the nearest scope is %q", u.Nearest)
	}
	return text
}

func (p pattern) coversAny(scopes []lake.Scope) (found bool) {
	var t tree
	t.grow(p).rule = new(rule)
	for _, scope := range scopes {
		t.visit(string(scope), func(*rule, bool) { found = true })
	}
	return found
}

// nearest returns the scope that has a spelling, or a leading part of one, most like p.
func nearest(p pattern, scopes []lake.Scope) (best lake.Scope, least int) {
	text := p.String()
	for _, scope := range scopes {
		for _, spelling := range Spellings(scope) {
			levels := strings.Split(string(spelling), "/")
			for i := range min(len(levels), len(p)) {
				if isWild(p[i]) && matchLevel(p[i], levels[i]) {
					levels[i] = p[i]
				}
			}
			d := min(editDistance(text, strings.Join(levels, "/")), editDistance(text, strings.Join(levels[:min(len(p), len(levels))], "/")))
			if len(p) > 1 && strings.HasSuffix("/"+string(spelling), "/"+text) {
				d = 1 // only the mount is missing
			}
			if best == "" || d < least || d == least && scope < best {
				best, least = scope, d
			}
		}
	}
	return best, least
}

// editDistance counts the bytes to insert, delete or replace to turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal = 1 + min(diagonal, row[j], row[j+1])
			}
			diagonal, row[j+1] = row[j+1], diagonal
		}
	}
	return row[len(b)]
}
