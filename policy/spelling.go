package policy

import (
	"net/url"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

// A table that lies deeper than mount/schema/table has all the folders above its own as its schema, joined
// by nestedBy, as in "lake/warehouse:mart/orders". So its scope alone gives each way that a rule may spell it.
const nestedBy = ":"

// A style is one way to spell a nested scope.
type style int

const (
	styleShort      style = iota // lake/mart/orders; and the only style of a scope that isn't nested
	styleFolders                 // lake/warehouse/mart/orders
	stylePositional              // lake/warehouse/mart, as [Layout.Scope] gives it
	styleCount
)

// A nesting is a nested scope taken apart.
type nesting struct {
	database string
	folders  []string // those of the schema
	rest     string   // "/table/partition", or a leading part of that
}

// nestingOf allocates only if the scope is nested.
func nestingOf(scope lake.Scope) (n nesting, nested bool) {
	database, rest, _ := strings.Cut(string(scope), "/")
	schema, _, _ := strings.Cut(rest, "/")
	if !strings.Contains(schema, nestedBy) {
		return n, false
	}
	n = nesting{database, strings.Split(schema, nestedBy), rest[len(schema):]}
	return n, !slices.Contains(n.folders, "")
}

func (n nesting) spell(s style) lake.Scope {
	if s == styleShort {
		return lake.Scope(n.database + "/" + n.folders[len(n.folders)-1] + n.rest)
	}
	folders := n.database + "/" + strings.Join(n.folders, "/") + n.rest
	if s == styleFolders {
		return lake.Scope(folders)
	}
	return matchUsual(lake.Path(folders + "/file")).scope()
}

// Spellings returns the scope, and then the other names that it answers to.
func Spellings(scope lake.Scope) []lake.Scope {
	all := []lake.Scope{scope}
	if n, nested := nestingOf(scope); nested {
		for s := range styleCount {
			all = append(all, n.spell(s))
		}
	}
	return all
}

// Parent returns the scope whose quota encloses this one, or "" for a database. A nested schema lies in
// what its folder is by position, so that a quota on "lake/warehouse" covers "lake/warehouse:mart".
func Parent(scope lake.Scope) lake.Scope {
	if n, nested := nestingOf(scope); nested && n.rest == "" {
		return n.spell(stylePositional)
	}
	return scope[:max(strings.LastIndexByte(string(scope), '/'), 0)]
}

// A match is a rule that covers a scope.
type match struct {
	*rule
	style style
	exact bool // the rule is for that very level
	// reach is the depth of the deepest folder that the rule names, which ranks rules of different styles.
	reach int
	// namesTable says that the rule names the scope's table, and where it lies, with no wildcard. Naming
	// a Hive schema's folder does as well, since all in it are tables.
	namesTable bool
}

func (m match) beats(other match) bool {
	return m.reach > other.reach || m.reach == other.reach && compareSpecificity(m.scope, other.scope) > 0
}

// visit calls found with each rule that covers scope, once for each style in which it does.
func (p *Policy) visit(scope lake.Scope, found func(match)) {
	n, nested := nestingOf(scope)
	if !nested {
		p.rules.visit(string(scope), func(r *rule, exact bool) {
			found(match{r, styleShort, exact, r.scope.reach(), r.scope.names(tableLevels - 1)})
		})
		return
	}
	hidden := len(n.folders) - 1 // how many more levels the folders have than a scope
	for s := range styleCount {
		p.rules.visit(string(n.spell(s)), func(r *rule, exact bool) {
			m := match{rule: r, style: s, exact: exact, reach: r.scope.reach()}
			switch {
			case s == styleFolders && len(r.scope) > tableLevels && isWild(r.scope[tableLevels-1]):
				return // as in lake/*/*/*, which is for partitions
			case s == styleFolders:
				table := tableLevels - 1 + hidden
				m.namesTable = r.scope.names(table) || len(r.scope) == table && isHiveSchema(n.folders[hidden]) && r.scope.names(table-1)
			case s == styleShort && m.reach > 0:
				m.reach, m.namesTable = m.reach+hidden, r.scope.names(tableLevels-1)
			case m.reach >= tableLevels:
				m.reach += hidden
			case s == stylePositional && len(r.scope) <= tableLevels:
				m.exact = false // that level is the schema's [Parent]
			}
			found(m)
		})
	}
}

// holds reports whether r covers scope. A quota must also be for one of the scope's levels, which most of
// the folders in a nested schema are not.
func (p *Policy) holds(r *rule, scope lake.Scope) (found bool) {
	limits := r.hasQuota()
	for ; scope != "" && !found; scope = Parent(scope) {
		p.visit(scope, func(m match) { found = found || m.rule == r && (m.exact || !limits) })
		if !limits {
			break
		}
	}
	return found
}

// unanswered returns a rule that forbids a nested scope, and that no rule in its own style makes an exception
// to. Admitting lake/hr/pay must not admit lake/backup:hr/pay if lake/backup is forbidden.
func (p *Policy) unanswered(scope lake.Scope) *rule {
	var winners [styleCount]match
	p.visit(scope, func(m match) {
		if w := &winners[m.style]; m.settings[fieldAdmit].given() && (w.rule == nil || m.beats(*w)) {
			*w = m
		}
	})
	for _, w := range winners {
		if w.rule == nil || !w.forbids() {
			continue
		}
		answered := false
		p.visit(scope, func(m match) { answered = answered || m.rule == w.rule && !winners[m.style].forbids() })
		if !answered {
			return w.rule
		}
	}
	return nil
}

// canonicalLevel returns a level as rules and scopes are compared. A name is in lower case. A partition's
// value is in plain text, where Hive and Iceberg escape it, but for a slash and a star, which mean something
// in a rule. Since Iceberg writes a space as a plus, the two are alike.
func canonicalLevel(level string) string {
	if !strings.Contains(level, "=") {
		return strings.ToLower(level)
	}
	if strings.Contains(level, "%") {
		kept := level
		for _, escape := range [...]string{"%2F", "%2f", "%2A", "%2a"} {
			kept = strings.ReplaceAll(kept, escape, "%25"+strings.ToUpper(escape[1:]))
		}
		if plain, err := url.PathUnescape(kept); err == nil {
			level = plain
		}
	}
	return strings.ReplaceAll(level, "+", " ")
}
