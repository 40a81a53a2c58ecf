package policy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

// icebergMetadata matches the files that only an Iceberg table has in a folder called metadata.
var icebergMetadata = regexp.MustCompile(`\.metadata\.json(\.gz)?$|^snap-.*\.avro$|-m\d+\.avro$|^version-hint\.text$`)

// TableFolder returns the folder of the Iceberg, Delta or Hudi table that p is the metadata of. A folder's
// path ends in a slash. It doesn't allocate.
func TableFolder(p lake.Path) (folder lake.Path, ok bool) {
	end := len(p)
	for _, marker := range [...]string{"/_delta_log/", "/.hoodie/"} {
		if at := strings.Index(string(p), marker); at >= 0 {
			end = min(end, at)
		}
	}
	if end < len(p) {
		return p[:end], true
	}
	slash := max(strings.LastIndexByte(string(p), '/'), 0)
	if table, ok := strings.CutSuffix(string(p[:slash]), "/metadata"); ok && icebergMetadata.MatchString(string(p[slash+1:])) {
		return lake.Path(table), true
	}
	return "", false
}

// Scope returns the scope of the file at path. It improves on [Layout.Scope] where the path, isTable or a
// rule shows which folder is the table's. Every rule that covers the layout's scope covers this one too,
// unless this one is forbidden. And if any folder would be forbidden as a table, the file is forbidden,
// so that nothing is cached for want of knowing. isTable reports whether [TableFolder] has given a folder.
func (p *Policy) Scope(l *Layout, path lake.Path, isTable func(folder lake.Path) bool) lake.Scope {
	r := l.read(path)
	positional := r.positional.scope()
	best, deepest := positional, len(r.folders)
	if at, depth, found := r.recognise(isTable); found {
		if scope := at.scope(); p.mayRename(positional, scope) {
			best = scope
		}
		if depth < deepest && isTablesOwn(r.folders[depth]) {
			deepest = depth
		}
	}
	if len(p.targets) == 0 {
		return best
	}
	guesses := r.guesses(deepest)
	best = p.named(guesses, best, positional)
	if p.forbidder(best) == nil {
		for _, guess := range r.guesses(len(r.folders)) {
			// A rule that covers best too has met with an exception. Inside a table, only a rule that spells
			// out the folders counts, or */*/data would forbid every Iceberg table.
			if r := p.forbidder(guess); r != nil && !p.holds(r, best) &&
				(slices.Contains(guesses, guess) || len(r.scope.withoutPartition()) > tableLevels) {
				return guess
			}
		}
	}
	return best
}

// named returns the first guess whose table is named by a rule that doesn't cover best, or else best.
func (p *Policy) named(guesses []lake.Scope, best, positional lake.Scope) lake.Scope {
	for _, guess := range guesses {
		isNew := false
		p.visit(guess, func(m match) { isNew = isNew || m.namesTable && !p.holds(m.rule, best) })
		if isNew && p.mayRename(positional, guess) && p.mayRename(best, guess) {
			return guess
		}
	}
	return best
}

// forbidder returns the rule that keeps scope out of the cache, or nil.
func (p *Policy) forbidder(scope lake.Scope) *rule {
	if admit, from := p.resolve(scope).admission(); admit.value == admitNever && from.scope != nil {
		return from
	}
	return nil
}

// mayRename reports whether a file can go by another scope with no rule losing its hold.
func (p *Policy) mayRename(from, to lake.Scope) bool {
	held := true
	if from != to {
		p.visit(from, func(m match) { held = held && (p.holds(m.rule, to) || !p.holds(m.rule, from)) })
	}
	return held || p.forbidder(to) != nil
}

// Implies reports whether [Policy.Scope] could give that scope for the file at path.
func (l *Layout) Implies(path lake.Path, scope lake.Scope) bool {
	return slices.Contains(l.read(path).all(), scope)
}

// Within reports whether the file at path lies within a scope, by position or under any name that its
// table may have.
func (l *Layout) Within(path lake.Path, outer lake.Scope) bool {
	if l.Scope(path).Within(outer) {
		return true
	}
	return (strings.Count(string(outer), "/") > 1 || strings.Contains(string(outer), nestedBy)) &&
		slices.ContainsFunc(l.read(path).all(), func(s lake.Scope) bool {
			return slices.ContainsFunc(Spellings(s), func(s lake.Scope) bool { return s.Within(outer) })
		})
}

// A reading is a path whose table's folder is in question.
type reading struct {
	path       lake.Path
	folders    []string // none if the mount's pattern settles it
	positional place
}

func (l *Layout) read(path lake.Path) reading {
	if at, ok := l.matchPattern(path); ok {
		return reading{path: path, positional: at}
	}
	return reading{path, foldersOf(path.Key()), matchUsual(path)}
}

// recognise finds the table's folder, and says how many folders lead to it, its own included.
func (r reading) recognise(isTable func(lake.Path) bool) (at place, depth int, found bool) {
	if len(r.folders) == 0 && r.positional.table != "" {
		return at, 0, false
	}
	if folder, ok := TableFolder(r.path); ok {
		depth = strings.Count(string(folder), "/")
		return r.tableAt(depth), depth, true
	}
	folder := r.path
	for depth = len(r.folders); depth >= 0; depth-- {
		folder = folder[:max(strings.LastIndexByte(string(folder), '/'), 0)]
		// A catalog's suffix marks a table's folder too.
		if isTable(folder) || depth > 0 && depth < len(r.folders) && isTablesOwn(r.folders[depth]) && hasUUID(r.folders[depth-1]) {
			return r.tableAt(depth), depth, true
		}
	}
	// Position finds a Hive schema, unless that lies under a folder such as env=prod.
	if schema := slices.IndexFunc(r.folders, isHiveSchema); schema >= 0 && schema+1 < len(r.folders) && r.mayBeTable(schema+2) {
		return r.tableAt(schema + 2), len(r.folders), true
	}
	return at, 0, false
}

// tableAt returns the place of the file if its table's folder is at that depth.
func (r reading) tableAt(depth int) place {
	at := r.nestedAt(depth)
	// Hive marks a schema's folder, so what comes before it is only the warehouse's location.
	if depth > 1 && slices.IndexFunc(r.folders, isHiveSchema) == depth-2 {
		at.schema = r.folders[depth-2]
	}
	return at
}

// nestedAt is tableAt with every folder kept. A table that has no schema takes the schema's level.
func (r reading) nestedAt(depth int) place {
	at := place{database: r.path.Mount(), schema: noName, table: noName, partition: partitionFolders(r.folders[depth:])}
	if depth == 1 {
		at.schema = r.folders[0]
	} else if depth > 1 {
		at.schema, at.table = strings.Join(r.folders[:depth-1], nestedBy), r.folders[depth-1]
	}
	return at
}

func (r reading) mayBeTable(depth int) bool {
	name := r.folders[depth-1]
	return !strings.Contains(name, "=") && !isTableInternal(name) && dateFolders(r.folders[depth-1:]) == 0
}

// guesses returns the scopes that the file would have if each folder were its table's, the deepest first.
func (r reading) guesses(deepest int) (scopes []lake.Scope) {
	add := func(at place) {
		if at.keepsUUID = hasUUID(at.table); at.keepsUUID {
			scopes = append(scopes, at.scope())
		}
	}
	if len(r.folders) == 0 {
		add(r.positional)
	}
	for depth := deepest; depth > 1; depth-- {
		if r.mayBeTable(depth) {
			places := []place{r.tableAt(depth), r.nestedAt(depth)}
			for _, at := range slices.CompactFunc(places, func(a, b place) bool { return a.schema == b.schema }) {
				scopes = append(scopes, at.scope())
				add(at)
			}
		}
	}
	// A table with no schema is guessed only where the file lies as such a table's would.
	for depth := min(deepest, 1); depth >= 0 && len(r.folders) > 0; depth-- {
		if depth == len(r.folders) || isTablesOwn(r.folders[depth]) {
			scopes = append(scopes, r.tableAt(depth).scope())
		}
	}
	return scopes
}

// all returns every scope that the file could be given.
func (r reading) all() []lake.Scope {
	scopes := append(r.guesses(len(r.folders)), r.positional.scope())
	for depth := range len(r.folders) + 1 {
		scopes = append(scopes, r.tableAt(depth).scope())
	}
	return scopes
}

// isTablesOwn reports whether a table's format makes a folder of that name, so that no other table is in it.
func isTablesOwn(folder string) bool {
	return folder == "data" || folder == "metadata" || isTableInternal(folder)
}

func isHiveSchema(folder string) bool { return schemaName(folder) != strings.ToLower(folder) }

func hasUUID(folder string) bool { return len(tableName(folder)) < len(strings.ToLower(folder)) }
