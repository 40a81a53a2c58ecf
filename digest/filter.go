package digest

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
)

// The limits of a filter.
const (
	maxPredicates  = 100
	maxValues      = 10_000
	maxFilterBytes = 1 << 20
	maxWarnings    = 100
)

type operator uint8

const (
	opIn operator = iota
	opNotEqual
	opLess
	opAtMost
	opGreater
	opAtLeast
	opIsNull
	opIsNotNull
)

// A Filter is a list of predicates that a row must all satisfy. It is safe for concurrent use.
type Filter struct {
	predicates []predicate

	mu struct {
		sync.Mutex
		warnings []string
	}
}

type predicate struct {
	column string
	field  int32 // if not 0, it finds the column, whose name is then only for warnings
	op     operator
	values []string
	spans  sync.Map // columnType to []span, which is nil if a value doesn't fit the type
}

// NewFilter checks the predicates. Its errors are [lake.ErrInvalid].
func NewFilter(predicates []*api.Predicate) (*Filter, error) {
	if len(predicates) > maxPredicates {
		return nil, fmt.Errorf("%w: %d predicates are over the limit of %d", lake.ErrInvalid, len(predicates), maxPredicates)
	}
	f := &Filter{predicates: make([]predicate, len(predicates))}
	var values, size int
	for i, given := range predicates {
		op, err := parseOperator(given)
		if err != nil {
			return nil, fmt.Errorf("%w: predicate %d: %w", lake.ErrInvalid, i+1, err)
		}
		f.predicates[i] = predicate{column: given.GetColumn(), field: given.GetFieldId(), op: op, values: given.GetValues()}
		values += len(given.GetValues())
		size += len(given.GetColumn())
		for _, v := range given.GetValues() {
			size += len(v)
		}
	}
	if values > maxValues || size > maxFilterBytes {
		return nil, fmt.Errorf("%w: the predicates are over the limit of %d values or %s", lake.ErrInvalid, maxValues, lake.Size(maxFilterBytes))
	}
	return f, nil
}

func parseOperator(p *api.Predicate) (op operator, err error) {
	name := strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(p.GetOp(), "_", " "))), " ")
	values := 1
	switch name {
	case "=", "==":
		op = opIn
	case "in":
		op, values = opIn, max(len(p.GetValues()), 1)
	case "!=", "<>":
		op = opNotEqual
	case "<":
		op = opLess
	case "<=":
		op = opAtMost
	case ">":
		op = opGreater
	case ">=":
		op = opAtLeast
	case "is null":
		op, values = opIsNull, 0
	case "is not null":
		op, values = opIsNotNull, 0
	default:
		return 0, fmt.Errorf("unknown op %.40q (known: =, !=, <, <=, >, >=, in, is null, is not null)", p.GetOp())
	}
	if p.GetColumn() == "" {
		return 0, fmt.Errorf("%q needs a column", name)
	}
	if len(p.GetValues()) != values {
		return 0, fmt.Errorf("%q takes %d values, not %d", name, values, len(p.GetValues()))
	}
	return op, nil
}

// Groups returns the indexes of the groups that may hold a matching row, in order.
func (f *Filter) Groups(d *Digest) []int {
	kept := make([]int, 0, d.Groups())
	for g := range d.Groups() {
		if d.Group(g).Rows > 0 {
			kept = append(kept, g)
		}
	}
	for i := range f.predicates {
		p := &f.predicates[i]
		if column, kind, spans, ok := f.bind(p, d); ok {
			kept = slices.DeleteFunc(kept, func(g int) bool {
				return !mayMatch(p.op, kind, spans, d.Stats(g, column), d.Group(g).Rows)
			})
		}
	}
	return kept
}

// bind finds the predicate's column in a file, and reads its values as that column's type.
func (f *Filter) bind(p *predicate, d *Digest) (column int, kind Kind, spans []span, ok bool) {
	if p.field != 0 {
		column, ok = d.findField(p.field)
	} else {
		column, ok = d.Find(p.column)
	}
	if !ok {
		f.warn("column %.100q is missing or ambiguous in some files", p.column)
		return 0, 0, nil, false
	}
	c := d.Column(column)
	switch {
	case c.Repeated:
		f.warn("column %.100q lies in a list, map or union", p.column)
		return 0, 0, nil, false
	case len(p.values) == 0:
		return column, c.Kind, nil, true
	case c.Kind == Unordered:
		f.warn("column %.100q is of type %s, whose statistics have no order", p.column, c.Type)
		return 0, 0, nil, false
	}
	if spans = p.spansFor(columnType{d.Format(), c.Kind, c.Scale}); spans == nil {
		f.warn("a value for column %.100q can't be compared with its type, %s", p.column, c.Type)
	}
	return column, c.Kind, spans, spans != nil
}

func (p *predicate) spansFor(t columnType) []span {
	if known, ok := p.spans.Load(t); ok {
		return known.([]span)
	}
	var spans []span
	for _, literal := range p.values {
		s, err := t.readings(literal)
		if err != nil {
			spans = nil
			break
		}
		spans = append(spans, s...)
	}
	p.spans.Store(t, spans)
	return spans
}

func mayMatch(op operator, kind Kind, spans []span, s Stats, rows int64) bool {
	switch {
	case s.Doubtful:
		return true
	case op == opIsNull:
		return s.Nulls != 0
	case s.Nulls == rows && !s.Bounded:
		return false
	case op == opIsNotNull || !s.Bounded:
		return true
	}
	return slices.ContainsFunc(spans, func(v span) bool { return boundsAllow(op, kind, v, s) })
}

func boundsAllow(op operator, kind Kind, v span, s Stats) bool {
	// NaN is outside the bounds. Spark and DuckDB sort it above every number.
	maybeNaN := kind.isFloat() && !s.NoNaN
	switch op {
	case opLess:
		return kind.compare(s.Min, v.hi) < 0
	case opAtMost:
		return kind.compare(s.Min, v.hi) <= 0
	case opGreater:
		return maybeNaN || kind.compare(s.Max, v.lo) > 0
	case opAtLeast:
		return maybeNaN || kind.compare(s.Max, v.lo) >= 0
	case opNotEqual:
		return maybeNaN || kind.compare(s.Min, v.hi) < 0 || kind.compare(s.Max, v.lo) > 0
	default:
		return kind.compare(s.Min, v.hi) <= 0 && kind.compare(s.Max, v.lo) >= 0
	}
}

func (f *Filter) warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...) + ", so its predicate ruled nothing out there"
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.mu.warnings) < maxWarnings && !slices.Contains(f.mu.warnings, warning) {
		f.mu.warnings = append(f.mu.warnings, warning)
	}
}

// Warnings lists the predicates that some file so far couldn't be tested against, and why.
func (f *Filter) Warnings() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(slices.Values(f.mu.warnings))
}
