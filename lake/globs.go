package lake

import (
	"fmt"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Globs is a set of patterns for keys, which read as in .gitignore. One without a slash matches a
// file's name in any folder. One with a slash matches from the mount's root, and covers all that
// lies under a folder that it matches. The zero value matches nothing.
type Globs struct {
	lines string // each pattern and a newline, in one string so that a Mount is comparable
}

// ParseGlobs checks patterns, in which "*" stays within a segment and "**" stands for any folders.
func ParseGlobs(patterns ...string) (Globs, error) {
	var g Globs
	for _, pattern := range patterns {
		pattern = strings.TrimSpace(pattern)
		switch {
		case isURI(pattern):
			return Globs{}, fmt.Errorf("%q is a URI, and a pattern starts at the mount's root, as sales/**/*.orc does", pattern)
		case pattern == "" || strings.Contains(pattern, "\n") || !doublestar.ValidatePattern(pattern):
			return Globs{}, fmt.Errorf("%q is not a pattern such as *.parquet or sales/**/*.orc", pattern)
		}
		g.lines += pattern + "\n"
	}
	return g, nil
}

// Match reports whether any pattern covers the file at key.
func (g Globs) Match(key string) bool {
	for pattern := range strings.FieldsFuncSeq(g.lines, func(r rune) bool { return r == '\n' }) {
		if matchGlob(pattern, key) {
			return true
		}
	}
	return false
}

func matchGlob(pattern, key string) bool {
	if !strings.Contains(pattern, "/") {
		return doublestar.MatchUnvalidated(pattern, path.Base(key))
	}
	pattern = strings.Trim(pattern, "/")
	return pattern == "" || doublestar.MatchUnvalidated(pattern, key) || doublestar.MatchUnvalidated(pattern+"/**", key)
}

// String returns the patterns, with spaces between them.
func (g Globs) String() string { return strings.ReplaceAll(strings.TrimSpace(g.lines), "\n", " ") }
