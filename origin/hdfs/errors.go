package hdfs

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/colinmarc/hdfs/v2"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
)

const (
	classNotFound      = "java.io.FileNotFoundException"
	classDenied        = "org.apache.hadoop.security.AccessControlException"
	classExists        = "org.apache.hadoop.fs.FileAlreadyExistsException"
	classNotEmpty      = "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException"
	classBadArgument   = "org.apache.hadoop.HadoopIllegalArgumentException"
	classBadPath       = "org.apache.hadoop.fs.InvalidPathException"
	classNotReplicated = "org.apache.hadoop.hdfs.server.namenode.NotReplicatedYetException"

	deniedText = "HDFS refuses the cache's user"
)

var (
	errErasureCoded = fmt.Errorf("%w: erasure-coded files can be read but not written", lake.ErrUnsupported)
	errSymlink      = fmt.Errorf("%w: HDFS symlinks aren't followed", lake.ErrUnsupported)

	// errDatanodes marks a fault that is worth another try, but no reason to leave the namenode.
	errDatanodes = errors.New("no datanode delivered the block")
)

// isAnswer tells what HDFS or this package has decided from a fault, which is worth another try.
func isAnswer(err error) bool {
	return err == nil || slices.ContainsFunc([]error{
		lake.ErrNotFound, lake.ErrExists, lake.ErrDenied, lake.ErrInvalid, lake.ErrChanged, lake.ErrRange,
		lake.ErrUnsupported, lake.ErrOrigin,
	}, func(kind error) bool { return errors.Is(err, kind) })
}

// unavailable makes a fault final. It keeps only the text, since the cause may wrap a timeout that
// would pass for the caller's own.
func unavailable(fault error) error { return fmt.Errorf("%w: %s", lake.ErrOrigin, fault.Error()) }

// turnedAway reports whether a fault is how a namenode that wants Kerberos treats a client without
// it. It answers out of turn and hangs up, and timing decides which of those the client meets first.
func turnedAway(fault error) bool {
	return slices.ContainsFunc([]string{
		"unexpected sequence number", errHungUp.Error(), syscall.EPIPE.Error(), syscall.ECONNRESET.Error(),
	}, func(ending string) bool { return strings.HasSuffix(fault.Error(), ending) })
}

// translate turns the namenode's refusals into an [origin.Exception], and other errors of the
// library into plain faults.
func translate(err error) error {
	// The library replaces five exceptions with errors of its own; put their classes back.
	cause := err
	if wrapped, ok := err.(*fs.PathError); ok { //nolint:errorlint // only the library's own wrapping
		cause = wrapped.Err
		switch {
		case cause == fs.ErrNotExist: //nolint:errorlint // an errno that merely matches is a local fault
			return refusal(classNotFound, "no such file or folder")
		case cause == fs.ErrPermission: //nolint:errorlint // as above
			return refusal(classDenied, deniedText)
		case cause == fs.ErrExist: //nolint:errorlint // as above
			return refusal(classExists, "the name is taken")
		case errors.Is(cause, syscall.ENOTEMPTY):
			return refusal(classNotEmpty, "the folder is not empty")
		case errors.Is(cause, fs.ErrInvalid):
			return refusal(classBadArgument, "HDFS refuses an argument")
		}
	}
	var remote hdfs.Error
	if errors.As(cause, &remote) {
		message, _, _ := strings.Cut(remote.Message(), "\n") // a stack trace follows
		return refusal(remote.Exception(), message)
	}
	if _, ok := errors.AsType[syscall.Errno](cause); ok {
		return errors.New(cause.Error()) // a firewall's EPERM must not pass for lake.ErrDenied
	}
	return cause
}

// refusal returns an exception as an answer, or as a fault if another try may get past it.
func refusal(class, message string) error {
	kind := lake.ErrOrigin
	switch class[strings.LastIndexAny(class, ".$")+1:] {
	case "RetriableException", "StandbyException", "ObserverRetryOnActiveException", "RpcServerException":
		return fmt.Errorf("%s: %s", class, message)
	case "FileNotFoundException":
		kind = lake.ErrNotFound
	case "AccessControlException":
		// The namenode's text describes whichever folder stood in the way, which the caller may have no right to see.
		kind, message = lake.ErrDenied, deniedText
	case "SnapshotAccessControlException", "AuthorizationException",
		"DSQuotaExceededException", "NSQuotaExceededException", "QuotaByStorageTypeExceededException":
		kind = lake.ErrDenied
	case "FileAlreadyExistsException", "AlreadyBeingCreatedException", "ParentNotDirectoryException",
		"PathIsNotEmptyDirectoryException":
		kind = lake.ErrExists
	case "HadoopIllegalArgumentException", "IllegalArgumentException", "InvalidPathException",
		"PathComponentTooLongException":
		kind = lake.ErrInvalid
	case "UnresolvedLinkException", "UnresolvedPathException":
		kind, message = lake.ErrUnsupported, "HDFS symlinks aren't followed"
	case "UnsupportedOperationException":
		kind = lake.ErrUnsupported
	}
	return &origin.Exception{Class: class, Message: message, Kind: kind}
}

func hasClass(err error, class string) bool {
	e, ok := errors.AsType[*origin.Exception](err)
	return ok && e.Class == class
}
