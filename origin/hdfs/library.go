package hdfs

import (
	"context"
	"errors"
	"net"
	"reflect"
	"unsafe"

	"github.com/colinmarc/hdfs/v2"
	"google.golang.org/protobuf/proto"
)

// This file holds all that is reached of the library's unexported parts: its namenode connection, and
// its three ways of authenticating to other servers. Compare the signatures with the library's after
// an upgrade; test/real/hdfs calls each of them.

type namenodeConnection interface {
	Execute(method string, request, response proto.Message) error
}

func connectionOf(c *hdfs.Client) (namenodeConnection, error) {
	if field := reflect.ValueOf(c).Elem().FieldByName("namenode"); field.Kind() == reflect.Pointer {
		if conn, ok := reflect.NewAt(field.Type().Elem(), field.UnsafePointer()).Interface().(namenodeConnection); ok {
			return conn, nil
		}
	}
	return nil, errors.New("this version of the HDFS library hides its namenode connection")
}

// pointer returns the address of the library's own struct for m.
func (m message) pointer() unsafe.Pointer { return reflect.ValueOf(m.Interface()).UnsafePointer() }

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// wrapDatanodeDial adds the SASL handshake that the cluster asks for, given a TokenProto.
//
//go:linkname wrapDatanodeDial github.com/colinmarc/hdfs/v2.(*Client).wrapDatanodeDial
func wrapDatanodeDial(c *hdfs.Client, dial dialFunc, token unsafe.Pointer) (dialFunc, error)

// replicaVisibleLength asks the datanodes of a LocatedBlockProto how much of it may be read.
//
//go:linkname replicaVisibleLength github.com/colinmarc/hdfs/v2.(*Client).datanodeReplicaVisibleLength
func replicaVisibleLength(c *hdfs.Client, block unsafe.Pointer) (int64, error)

// A fileKey is the start of the library's transparentEncryptionInfo.
type fileKey struct{ key, iv []byte }

// fetchFileKey has the key server decrypt the key in a FileEncryptionInfoProto.
//
//go:linkname fetchFileKey github.com/colinmarc/hdfs/v2.(*Client).kmsGetKey
func fetchFileKey(c *hdfs.Client, info unsafe.Pointer) (*fileKey, error)
