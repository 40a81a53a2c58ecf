package table

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/digest"
	"github.com/lakecache/lakecache/lake"
)

// A dataType is a type as either format writes it in JSON: a name, or an object with the types in it.
type dataType struct {
	name   string
	fields []field // of a struct
	// inner are the elements of a list, or the keys and values of a map.
	inner []field
}

type field struct {
	ID   int32
	Name string
	Type dataType
	// Physical is Delta's name for the field in data files, if the table maps its columns.
	Physical string
}

const maxSchemaDepth = 100

// UnmarshalJSON implements [json.Unmarshaler].
func (t *dataType) UnmarshalJSON(data []byte) error {
	var tree any
	if err := json.Unmarshal(data, &tree); err != nil {
		return err
	}
	return t.fill(tree, 0)
}

func (t *dataType) fill(tree any, depth int) error {
	if depth > maxSchemaDepth {
		return fmt.Errorf("%w: the schema is over the limit of %d levels", lake.ErrUnsupported, maxSchemaDepth)
	}
	t.name, _ = tree.(string)
	object, _ := tree.(map[string]any)
	fields, _ := object["fields"].([]any)
	for _, given := range fields {
		given, _ := given.(map[string]any)
		mapping, _ := given["metadata"].(map[string]any)
		f := field{ID: max(number(given["id"]), number(mapping["delta.columnMapping.id"]))}
		f.Name, _ = given["name"].(string)
		f.Physical, _ = mapping["delta.columnMapping.physicalName"].(string)
		if err := f.Type.fill(given["type"], depth+1); err != nil {
			return err
		}
		t.fields = append(t.fields, f)
	}
	for _, name := range [...]string{"element", "key", "value"} {
		for _, key := range [...]string{name, name + "Type"} { // Iceberg's, and Delta's
			if object[key] != nil {
				f := field{ID: number(object[name+"-id"]), Name: name}
				if err := f.Type.fill(object[key], depth+1); err != nil {
					return err
				}
				t.inner = append(t.inner, f)
			}
		}
	}
	return nil
}

func number(v any) int32 {
	n, _ := v.(float64)
	return int32(n)
}

// A column is a field that lies in no list or map. Its names are those from the root down, joined by dots.
type column struct {
	name, physical string
	field
	// around has the IDs of the structs that it is in.
	around []int32
}

func (t *dataType) columns(parent column) (columns []column) {
	for _, f := range t.fields {
		c := column{name: f.Name, physical: f.Physical, field: f}
		if parent.name != "" {
			c.name, c.physical = parent.name+"."+c.name, parent.physical+"."+c.physical
			c.around = append(slices.Clip(parent.around), parent.ID)
		}
		columns = append(append(columns, c), f.Type.columns(c)...)
	}
	return columns
}

// ids returns the IDs of the field and all that is in it.
func (f *field) ids() []int32 {
	ids := []int32{f.ID}
	for _, inner := range slices.Concat(f.Type.fields, f.Type.inner) {
		ids = append(ids, inner.ids()...)
	}
	return ids
}

// find returns the one column of that name in any letter case, or of several the one in the same case.
func find(columns []column, name string) (column, error) {
	var found []column
	for _, c := range columns {
		if c.name == name {
			return c, nil
		} else if strings.EqualFold(c.name, strings.TrimSpace(name)) {
			found = append(found, c)
		}
	}
	if len(found) != 1 {
		var names []string
		for _, c := range columns {
			names = append(names, c.name)
		}
		return column{}, fmt.Errorf("%w: it has no column %.100q (known: %.500s)", lake.ErrInvalid, name, strings.Join(names, ", "))
	}
	return found[0], nil
}

// order says how the values of a column compare. Those of floating point are left without an order.
func (c *column) order() digest.Column {
	order := digest.Column{Name: c.name, Type: c.Type.name}
	var precision int
	switch name := c.Type.name; name {
	case "byte", "short", "int", "integer", "long":
		order.Kind = digest.Number
	case "boolean":
		order.Kind = digest.Boolean
	case "string":
		order.Kind = digest.Text
	case "uuid", "binary":
		order.Kind = digest.Binary
	case "date":
		order.Kind = digest.Date
	case "time":
		order.Kind, order.Scale = digest.Time, 6
	case "timestamp", "timestamp_ntz":
		order.Kind, order.Scale = digest.Timestamp, 6
	case "timestamptz":
		order.Kind, order.Scale = digest.Instant, 6
	default:
		if _, err := fmt.Sscanf(strings.ReplaceAll(name, " ", ""), "decimal(%d,%d)", &precision, &order.Scale); err == nil {
			order.Kind = digest.Number
		}
	}
	return order
}

// A test is the request's predicates on one column.
type test struct {
	column
	predicates []*api.Predicate
	filter     *digest.Filter
	// partitions says that some file's partition has been held against it.
	partitions bool
}

// newTests groups the request's predicates by their columns.
func (r *reading) newTests(columns []column) (tests []*test, err error) {
	for _, given := range r.request.GetPredicates() {
		c, err := find(columns, given.GetColumn())
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(tests, func(t *test) bool { return t.name == c.name })
		if i < 0 {
			i, tests = len(tests), append(tests, &test{column: c})
		}
		tests[i].predicates = append(tests[i].predicates, &api.Predicate{Column: c.name, Op: given.GetOp(), Values: given.GetValues()})
	}
	for _, t := range tests {
		if t.filter, err = digest.NewFilter(t.predicates); err != nil {
			return nil, err
		}
	}
	return tests, nil
}

// allows reports whether a row of a partition may pass the test, given what the partition says of the column.
func (t *test) allows(order digest.Column, stats digest.Stats) bool {
	t.partitions = true
	var b digest.Builder
	b.AddColumn(order)
	b.AddChunk(stats)
	b.AddGroup(digest.Group{Rows: 1})
	d := b.Finish()
	return len(t.filter.Groups(&d)) > 0
}

func between(lo, hi []byte) digest.Stats { return digest.Stats{Min: lo, Max: hi, Bounded: true} }
func betweenInts(lo, hi int64) digest.Stats {
	return between(digest.AppendInt(nil, lo), digest.AppendInt(nil, hi))
}

func onlyNulls() digest.Stats { return digest.Stats{Nulls: 1} }
func anything() digest.Stats  { return digest.Stats{Nulls: -1} }

// pass hands a test on to the data files, which know its column by that ID if it isn't 0, or else by that name.
func (r *reading) pass(t *test, name string, id int32) {
	for _, p := range t.predicates {
		r.response.Predicates = append(r.response.Predicates, &api.Predicate{Column: name, Op: p.Op, Values: p.Values, FieldId: id})
	}
}

// warnOf reports the tests that couldn't be applied to partitions.
func (r *reading) warnOf(tests []*test) {
	for _, t := range tests {
		r.response.Warnings = append(r.response.Warnings, t.filter.Warnings()...)
		if !t.partitions {
			r.response.Unpartitioned = append(r.response.Unpartitioned, t.name)
		}
	}
}

// needColumn adds to what data files are read for.
func (r *reading) needColumn(name string, ids []int32) {
	if !slices.Contains(r.response.ColumnNames, name) {
		r.response.ColumnNames = append(r.response.ColumnNames, name)
	}
	r.response.FieldIds = append(r.response.FieldIds, ids...)
	slices.Sort(r.response.FieldIds)
	r.response.FieldIds = slices.Compact(r.response.FieldIds)
}
