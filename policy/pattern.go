package policy

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

// tableLevels is the depth of a table's scope. Each folder of a partition adds one.
const tableLevels = 3

// A pattern is a rule's scope, level by level. A * stands for any text within one level.
type pattern []string

func parsePattern(text string) (pattern, error) {
	scope, err := lake.ParseScope(strings.TrimSpace(text))
	switch {
	case strings.Contains(text, "://"):
		return nil, errors.New("a scope is database/schema/table/partition, where the database is the mount's name, not a URI")
	case err != nil:
		return nil, err
	case scope == "":
		return nil, errors.New(`the scope is empty: write "*" for every database`)
	}
	p := pattern(strings.Split(string(scope), "/"))
	if len(p) > 1 {
		p[1] = schemaName(p[1])
	}
	if n, nested := nestingOf(lake.Scope(p.String())); nested {
		p = strings.Split(string(n.spell(styleFolders)), "/")
	}
	return p, nil
}

// alternatives returns what else the writer of p may have meant. They are added to p, and don't replace it,
// since a mount's or a folder's name may have dots, and a date's folders may follow a key=value.
func (p pattern) alternatives() (others []pattern) {
	names := p.withoutPartition()
	if dotted := strings.Split(names[len(names)-1], "."); len(names) < tableLevels && len(dotted) > 1 && !slices.Contains(dotted, "") {
		// As in SQL: lake.hr.pay. Dots to spare belong to the first name.
		first := max(len(dotted)-(tableLevels-len(names)), 1)
		if first > 1 || len(dotted) == tableLevels || !isWild(dotted[0]) {
			others = append(others, slices.Concat(names[:len(names)-1], pattern{strings.Join(dotted[:first], ".")}, dotted[first:], p[len(names):]))
		}
	}
	// A value with a slash in it, as in dt=2024/01/05, which its folder has escaped.
	joined := slices.Clone(names)
	for _, level := range p[len(names):] {
		if last := &joined[len(joined)-1]; strings.Contains(*last, "=") && !strings.Contains(level, "=") && level != "*" {
			*last += "%2F" + level
		} else {
			joined = append(joined, level)
		}
	}
	if len(joined) < len(p) {
		others = append(others, joined)
	}
	return others
}

// withoutPartition returns the levels before the first that can only be a partition's.
func (p pattern) withoutPartition() pattern {
	for i := 1; i < len(p); i++ {
		if (i >= tableLevels || i == len(p)-1) && strings.Contains(p[i], "=") || i >= tableLevels && dateFolders(p[i:]) > 0 {
			return p[:i]
		}
	}
	return p
}

// reach returns the index of the deepest level that is more than a *.
func (p pattern) reach() int {
	i := len(p) - 1
	for i > 0 && p.specificity(i) == 0 {
		i--
	}
	return max(i, 0)
}

// names reports whether p has that level and the one above it, with no wildcard.
func (p pattern) names(level int) bool {
	return level < len(p) && !isWild(p[level]) && !isWild(p[level-1])
}

func (p pattern) String() string { return strings.Join(p, "/") }

func isWild(level string) bool { return strings.Contains(level, "*") }

func (p pattern) wild() bool { return slices.ContainsFunc(p, isWild) }

// compareSpecificity is positive if a is more specific than b. The deepest level at which they differ
// decides: a name beats a partial wildcard, and more text beats less. Failing that, the longer wins.
func compareSpecificity(a, b pattern) int {
	for i := max(len(a), len(b)) - 1; i >= 0; i-- {
		if order := cmp.Compare(a.specificity(i), b.specificity(i)); order != 0 {
			return order
		}
	}
	return cmp.Compare(len(a), len(b))
}

func (p pattern) specificity(level int) int {
	switch {
	case level >= len(p):
		return 0
	case isWild(p[level]):
		return len(p[level]) - strings.Count(p[level], "*")
	}
	return lake.MaxScopeBytes
}

// overlaps reports whether some scope matches both patterns, which are equally specific.
func (p pattern) overlaps(other pattern) bool {
	for i, a := range p {
		b := other[i]
		if !isWild(a) {
			if a != b {
				return false
			}
			continue
		}
		headA, headB := a[:strings.IndexByte(a, '*')], b[:strings.IndexByte(b, '*')]
		tailA, tailB := a[strings.LastIndexByte(a, '*')+1:], b[strings.LastIndexByte(b, '*')+1:]
		heads := strings.HasPrefix(headA, headB) || strings.HasPrefix(headB, headA)
		tails := strings.HasSuffix(tailA, tailB) || strings.HasSuffix(tailB, tailA)
		if !heads || !tails {
			return false
		}
	}
	return true
}

// matchLevel reports whether name fits glob, which has at least one *.
func matchLevel(glob, name string) bool {
	head, glob, _ := strings.Cut(glob, "*")
	name, ok := strings.CutPrefix(name, head)
	for ok {
		part, rest, more := strings.Cut(glob, "*")
		if !more {
			return strings.HasSuffix(name, part)
		}
		glob = rest
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

// A tree indexes rules by their patterns, so that a look-up costs little however many tables have one.
type tree struct {
	rule  *rule
	named map[string]*tree
	wild  []branch
}

type branch struct {
	glob string
	*tree
}

// grow returns the subtree for p, and makes it if need be.
func (t *tree) grow(p pattern) *tree {
	for _, level := range p {
		level = canonicalLevel(level)
		next := t.named[level]
		if i := slices.IndexFunc(t.wild, func(b branch) bool { return b.glob == level }); i >= 0 {
			next = t.wild[i].tree
		}
		if next == nil {
			next = &tree{}
			switch {
			case isWild(level):
				t.wild = append(t.wild, branch{level, next})
			case t.named == nil:
				t.named = map[string]*tree{level: next}
			default:
				t.named[level] = next
			}
		}
		t = next
	}
	return t
}

// visit calls found with each rule that covers scope, and says whether the rule is for that very level.
func (t *tree) visit(scope string, found func(r *rule, exact bool)) {
	if t.rule != nil {
		found(t.rule, scope == "")
	}
	if scope == "" || t.named == nil && t.wild == nil {
		return
	}
	level, rest, _ := strings.Cut(scope, "/")
	level = canonicalLevel(level)
	plain := level // without what a catalog adds to a folder's name
	if !strings.Contains(level, "=") {
		plain = tableName(schemaName(level))
	}
	if next := t.named[level]; next != nil {
		next.visit(rest, found)
	}
	if next := t.named[plain]; next != nil && plain != level {
		next.visit(rest, found)
	}
	for _, b := range t.wild {
		if matchLevel(b.glob, level) || plain != level && matchLevel(b.glob, plain) {
			b.visit(rest, found)
		}
	}
}
