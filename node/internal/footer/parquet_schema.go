package footer

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakecache/lakecache/digest"
)

// Parquet's physical types.
const (
	physicalBoolean = iota
	physicalInt32
	physicalInt64
	physicalInt96
	physicalFloat
	physicalDouble
	physicalBytes
	physicalFixedBytes

	physicalNone = -1
)

// maxScale is that of a 256-bit decimal.
const maxScale = 76

// A parquetLeaf is what it takes to read a column's statistics.
type parquetLeaf struct {
	physical int64
	kind     digest.Kind
	unsigned bool
	// ordered says that min_value and max_value are known to be in the type's own order.
	ordered bool
}

// A parquetElement is a node of the schema.
type parquetElement struct {
	name     []byte
	physical int64
	children int64
	fieldID  int32
	repeated bool
	// annotation has the logical type, or else the converted type. Its Type is empty if there is none.
	annotation annotation
}

type annotation struct {
	digest.Column
	unsigned bool
}

func annotate(typ string, kind digest.Kind, scale uint8) annotation {
	return annotation{Column: digest.Column{Type: typ, Kind: kind, Scale: scale}}
}

// readSchema walks the tree, which is stored depth first.
func (p *parquetFile) readSchema(ctx context.Context, t *thrift) error {
	type parent struct {
		pathBytes int
		left      int64
		repeated  bool
	}
	var parents []parent
	var path []byte
	for i := range t.elements() {
		e := readSchemaElement(t)
		switch {
		case t.broken:
			return errThrift
		case i == 0:
			parents = append(parents, parent{left: e.children})
			continue
		case len(parents) == 0 || parents[len(parents)-1].left <= 0:
			return unusable("the Parquet schema is not a tree")
		case len(parents) > maxDepth || len(p.leaves) == maxColumns:
			return errSchemaLimit
		}
		above := &parents[len(parents)-1]
		above.left--
		path = append(path[:above.pathBytes], e.name...)
		if e.children > 0 {
			path = append(path, '.')
			parents = append(parents, parent{len(path), e.children, above.repeated || e.repeated})
		} else if e.physical != physicalNone {
			column := e.column()
			column.Name, column.Repeated = strings.ToValidUTF8(string(path), "\uFFFD"), above.repeated || e.repeated
			column.FieldID = e.fieldID
			p.builder.AddColumn(column)
			p.leaves = append(p.leaves, parquetLeaf{physical: e.physical, kind: column.Kind, unsigned: e.annotation.unsigned})
			if err := p.grown(ctx); err != nil {
				return err
			}
		}
		for len(parents) > 0 && parents[len(parents)-1].left == 0 {
			parents = parents[:len(parents)-1]
		}
	}
	if t.broken || len(parents) > 1 || len(parents) == 1 && parents[0].left != 0 {
		return unusable("the Parquet schema is not a tree")
	}
	return nil
}

var errSchemaLimit = unusable("the schema is over the limit of %d columns or %d levels", maxColumns, maxDepth)

func readSchemaElement(t *thrift) parquetElement {
	e := parquetElement{physical: physicalNone}
	converted := int64(-1)
	var scale, precision int64
	for id := range t.fields() {
		switch id {
		case 1:
			e.physical = t.int()
		case 3:
			e.repeated = t.int() == 2
		case 4:
			e.name = t.binary()
		case 5:
			e.children = t.int()
		case 6:
			converted = t.int()
		case 7:
			scale = t.int()
		case 8:
			precision = t.int()
		case 9:
			e.fieldID = int32(t.int())
		case 10:
			e.annotation = readLogicalType(t)
		}
	}
	if e.annotation.Type == "" && converted >= 0 {
		e.annotation = convertedType(converted, precision, scale)
	}
	return e
}

// column describes a leaf. An annotation that doesn't suit the physical type gives no order.
func (e *parquetElement) column() digest.Column {
	c := e.annotation.Column
	if c.Type == "" {
		return physicalType(e.physical).Column
	}
	isInt := e.physical == physicalInt32 || e.physical == physicalInt64
	isBytes := e.physical == physicalBytes || e.physical == physicalFixedBytes
	suits := isInt
	switch c.Kind {
	case digest.Text, digest.Binary:
		suits = isBytes
	case digest.Number:
		suits = isInt || isBytes && strings.HasPrefix(c.Type, "decimal")
	}
	if !suits {
		c.Kind = digest.Unordered
	}
	return c
}

func physicalType(physical int64) annotation {
	switch physical {
	case physicalBoolean:
		return annotate("boolean", digest.Boolean, 0)
	case physicalInt32:
		return integerType(32, true)
	case physicalInt64:
		return integerType(64, true)
	case physicalInt96:
		return annotate("int96", digest.Unordered, 0)
	case physicalFloat:
		return annotate("float", digest.Float, 0)
	case physicalDouble:
		return annotate("double", digest.Double, 0)
	case physicalBytes, physicalFixedBytes:
		return annotate("binary", digest.Binary, 0)
	}
	return annotate("unknown", digest.Unordered, 0)
}

func integerType(bits int64, signed bool) annotation {
	a := annotate(fmt.Sprintf("int%d", bits), digest.Number, 0)
	if !signed {
		a.Type, a.unsigned = "u"+a.Type, true
	}
	return a
}

func decimalType(precision, scale int64) annotation {
	typ := fmt.Sprintf("decimal(%d,%d)", precision, scale)
	if precision <= 0 || scale < 0 || scale > maxScale {
		return annotate(typ, digest.Unordered, 0)
	}
	return annotate(typ, digest.Number, uint8(scale))
}

// timeType takes the digits of a second that the unit has.
func timeType(kind digest.Kind, digits int64) annotation {
	if digits != 3 && digits != 6 && digits != 9 {
		return annotate("unknown", digest.Unordered, 0)
	}
	format := "timestamp(%d)"
	switch kind {
	case digest.Time:
		format = "time(%d)"
	case digest.Instant:
		format += " with time zone"
	}
	return annotate(fmt.Sprintf(format, digits), kind, uint8(digits))
}

func convertedType(converted, precision, scale int64) annotation {
	switch converted {
	case 0:
		return annotate("string", digest.Text, 0)
	case 4:
		return annotate("enum", digest.Text, 0)
	case 5:
		return decimalType(precision, scale)
	case 6:
		return annotate("date", digest.Date, 0)
	case 7, 8:
		return timeType(digest.Time, 3*(converted-6))
	case 9, 10:
		return timeType(digest.Instant, 3*(converted-8))
	case 11, 12, 13, 14:
		return integerType(8<<(converted-11), false)
	case 15, 16, 17, 18:
		return integerType(8<<(converted-15), true)
	case 19:
		return annotate("json", digest.Text, 0)
	case 20:
		return annotate("bson", digest.Binary, 0)
	case 21:
		return annotate("interval", digest.Unordered, 0)
	}
	return annotate("unknown", digest.Unordered, 0)
}

func readLogicalType(t *thrift) annotation {
	a := annotate("unknown", digest.Unordered, 0)
	for id := range t.fields() {
		switch id {
		case 1:
			a = annotate("string", digest.Text, 0)
		case 4:
			a = annotate("enum", digest.Text, 0)
		case 5:
			scale, precision := readPair(t)
			a = decimalType(precision, scale)
		case 6:
			a = annotate("date", digest.Date, 0)
		case 7:
			_, unit := readPair(t)
			a = timeType(digest.Time, 3*unit)
		case 8:
			if utc, unit := readPair(t); utc != 0 {
				a = timeType(digest.Instant, 3*unit)
			} else {
				a = timeType(digest.Timestamp, 3*unit)
			}
		case 10:
			bits, signed := readPair(t)
			a = integerType(bits, signed != 0)
		case 11:
			a.Type = "null"
		case 12:
			a = annotate("json", digest.Text, 0)
		case 13:
			a = annotate("bson", digest.Binary, 0)
		case 14:
			a = annotate("uuid", digest.Binary, 0)
		case 15:
			a.Type = "float16"
		}
	}
	return a
}

// readPair reads the two fields of a logical type as numbers: a bool as 0 or 1, and a union as the
// ID of its member.
func readPair(t *thrift) (first, second int64) {
	for id := range t.fields() {
		var v int64
		switch {
		case id != 1 && id != 2:
			continue
		case t.next == thriftStruct:
			v = readUnion(t)
		case t.next != thriftTrue && t.next != thriftFalse:
			v = t.int()
		case t.bool():
			v = 1
		}
		if id == 1 {
			first = v
		} else {
			second = v
		}
	}
	return first, second
}

func readUnion(t *thrift) (member int64) {
	for id := range t.fields() {
		member = id
	}
	return member
}
