package footer

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/lakecache/lakecache/digest"
)

// The kinds of ORC type.
const (
	orcBoolean = iota
	orcByte
	orcShort
	orcInt
	orcLong
	orcFloat
	orcDouble
	orcString
	orcBinary
	orcTimestamp
	orcList
	orcMap
	orcStruct
	orcUnion
	orcDecimal
	orcDate
	orcVarchar
	orcChar
	orcInstant
)

// An orcType is a node of the schema. Types are numbered depth first.
type orcType struct {
	digest.Column
	kind, precision int64
	parent          int
	// hidden is set for the root, if it is a struct: the row itself is no column.
	hidden bool
	// hasNulls says that this type or one above it may be null in the stripe being read.
	hasNulls bool
}

var errORCSchema = unusable("the ORC schema is not a tree")

func (o *orcFile) readSchema(ctx context.Context, messages [][]byte) error {
	if len(messages) == 0 && len(o.stripes) == 0 {
		return nil
	}
	if err := o.readType(ctx, messages, orcType{parent: -1}, 0); err != nil {
		return err
	}
	if o.broken || len(o.types) != len(messages) {
		return errORCSchema
	}
	return nil
}

// readType reads the next type, of which t has what the parent says, and all below it.
func (o *orcFile) readType(ctx context.Context, messages [][]byte, t orcType, depth int) error {
	self := len(o.types)
	switch {
	case self == len(messages):
		return errORCSchema
	case depth > maxDepth:
		return errSchemaLimit
	}
	// What a type lists is counted before it is stored, since every level could claim every type.
	var children int
	var scale int64
	for id, v := range o.fields(messages[self]) {
		switch id {
		case 1:
			t.kind = v.int()
		case 2:
			for range o.numbers(v) {
				children++
			}
		case 5:
			t.precision = v.int()
		case 6:
			scale = v.int()
		case 7:
			t.FieldID = cmp.Or(t.FieldID, o.icebergID(v.bytes))
		}
	}
	described := orcColumn(t.kind, t.precision, scale)
	t.Type, t.Kind, t.Scale = described.Type, described.Kind, described.Scale
	t.hidden = self == 0 && t.kind == orcStruct
	o.types = append(o.types, t)
	if !t.hidden {
		o.builder.AddColumn(t.Column)
	}
	if err := o.grown(ctx); err != nil {
		return err
	}

	names := messages[self]
	for i := range children {
		child := orcType{parent: self}
		child.Repeated = t.Repeated || t.kind != orcStruct
		if child.Name, names = childName(t.kind, i, names); !t.hidden {
			child.Name = t.Name + "." + child.Name
		}
		if err := o.readType(ctx, messages, child, depth+1); err != nil {
			return err
		}
	}
	return o.checkChildren(messages[self], self)
}

// icebergID returns the field ID that an attribute of a type gives, or 0 if it is another attribute.
func (o *orcFile) icebergID(attribute []byte) int32 {
	var pair [3][]byte
	for id, v := range o.fields(attribute) {
		if id == 1 || id == 2 {
			pair[id] = v.bytes
		}
	}
	id, err := strconv.ParseInt(string(pair[2]), 10, 32)
	if err != nil || string(pair[1]) != "iceberg.id" {
		return 0
	}
	return int32(id)
}

// checkChildren makes sure that a type lists the children that depth-first order gave it.
func (o *orcFile) checkChildren(message []byte, self int) error {
	previous := uint64(self)
	for id, v := range o.fields(message) {
		if id != 2 {
			continue
		}
		for child := range o.numbers(v) {
			if child <= previous || child >= uint64(len(o.types)) || o.types[child].parent != self {
				return errORCSchema
			}
			previous = child
		}
	}
	return nil
}

// childName names a type's child. A struct's names are taken from the front of its message.
func childName(kind int64, i int, message []byte) (name string, rest []byte) {
	switch {
	case kind == orcList:
		return "element", message
	case kind == orcMap && i == 0:
		return "key", message
	case kind == orcMap:
		return "value", message
	}
	for {
		id, v, n := consumeField(message)
		if n < 0 {
			return "member", nil
		}
		if message = message[n:]; id == 3 {
			return strings.ToValidUTF8(string(v.bytes), "\uFFFD"), message
		}
	}
}

func orcColumn(kind, precision, scale int64) annotation {
	switch kind {
	case orcBoolean:
		return physicalType(physicalBoolean)
	case orcByte, orcShort, orcInt, orcLong:
		return integerType(8<<(kind-orcByte), true)
	case orcFloat:
		return physicalType(physicalFloat)
	case orcDouble:
		return physicalType(physicalDouble)
	case orcString, orcVarchar:
		return annotate("string", digest.Text, 0)
	case orcDecimal:
		return decimalType(precision, scale)
	case orcDate:
		return annotate("date", digest.Date, 0)
	case orcTimestamp: // the statistics are in milliseconds
		return annotate("timestamp(9)", digest.Timestamp, 3)
	case orcInstant:
		return annotate("timestamp(9) with time zone", digest.Instant, 3)
	case orcChar: // engines disagree on whether its padding counts
		return annotate("char", digest.Unordered, 0)
	case orcBinary:
		return annotate("binary", digest.Unordered, 0)
	case orcList, orcMap, orcStruct, orcUnion:
		return annotate([...]string{"list", "map", "struct", "union"}[kind-orcList], digest.Unordered, 0)
	}
	return annotate("unknown", digest.Unordered, 0)
}
