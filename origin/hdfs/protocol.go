package hdfs

import (
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// The library registers the messages of Hadoop's protocols, but doesn't export their types. So they
// are built and read here by the names in Hadoop's .proto files. A wrong name is a panic.

// A message is one of Hadoop's.
type message struct{ protoreflect.Message }

// fields are a message's values by name: scalars, messages, nested fields, or a list of them.
type (
	fields map[protoreflect.Name]any
	list   []any
)

func newMessage(name string, values fields) message {
	t, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName("hadoop.hdfs." + name + "Proto"))
	if err != nil {
		panic(err)
	}
	return message{t.New()}.set(values)
}

func (m message) field(name protoreflect.Name) protoreflect.FieldDescriptor {
	return m.Descriptor().Fields().ByName(name)
}

func (m message) set(values fields) message {
	for name, value := range values {
		switch field := m.field(name); value := value.(type) {
		case nil:
		case fields:
			message{m.Mutable(field).Message()}.set(value)
		case list:
			for _, item := range value {
				m.Mutable(field).List().Append(protoValue(field, item))
			}
		default:
			m.Set(field, protoValue(field, value))
		}
	}
	return m
}

// protoValue takes an enum's value by its name, and an int64 for any kind of number.
func protoValue(field protoreflect.FieldDescriptor, value any) protoreflect.Value {
	switch value := value.(type) {
	case protoreflect.Value:
		return value
	case message:
		return protoreflect.ValueOf(value.Message)
	case string:
		if field.Kind() == protoreflect.EnumKind {
			return protoreflect.ValueOf(field.Enum().Values().ByName(protoreflect.Name(value)).Number())
		}
	case int64:
		switch field.Default().Interface().(type) {
		case int32:
			return protoreflect.ValueOf(int32(value))
		case uint32:
			return protoreflect.ValueOf(uint32(value))
		case uint64:
			return protoreflect.ValueOf(uint64(value))
		}
	}
	return protoreflect.ValueOf(value)
}

func (m message) has(name protoreflect.Name) bool               { return m.Has(m.field(name)) }
func (m message) get(name protoreflect.Name) protoreflect.Value { return m.Get(m.field(name)) }
func (m message) child(name protoreflect.Name) message          { return message{m.get(name).Message()} }
func (m message) text(name protoreflect.Name) string            { return m.get(name).String() }
func (m message) flag(name protoreflect.Name) bool              { return m.get(name).Bool() }

// number reads a field of any integer kind. A block's ID is negative in Java, and unsigned on the wire.
func (m message) number(name protoreflect.Name) int64 {
	switch value := m.get(name); value.Interface().(type) {
	case uint32, uint64:
		return int64(value.Uint())
	default:
		return value.Int()
	}
}

// enum returns the name of a field's value.
func (m message) enum(name protoreflect.Name) string {
	if value := m.field(name).Enum().Values().ByNumber(m.get(name).Enum()); value != nil {
		return string(value.Name())
	}
	return m.text(name)
}

func (m message) list(name protoreflect.Name) []protoreflect.Value {
	items := m.get(name).List()
	values := make([]protoreflect.Value, items.Len())
	for i := range values {
		values[i] = items.Get(i)
	}
	return values
}

// call runs a method of ClientNamenodeProtocol, and translates its error.
func (s *session) call(method string, args fields) (message, error) {
	conn, err := connectionOf(s.client)
	if err != nil {
		return message{}, err
	}
	stem := strings.ToUpper(method[:1]) + method[1:]
	response := newMessage(stem+"Response", nil)
	return response, translate(conn.Execute(method, newMessage(stem+"Request", args).Interface(), response.Interface()))
}

// receive reads a message that follows its length, and not a byte more.
func receive(r io.Reader, name string) (message, error) {
	m := newMessage(name, nil)
	return m, protodelim.UnmarshalFrom(unbuffered{r}, m.Interface())
}

type unbuffered struct{ io.Reader }

func (r unbuffered) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(r.Reader, b[:])
	return b[0], err
}
