package auth

import (
	"fmt"

	"github.com/lakecache/lakecache/lake"
)

// The ways in which credentials fail. Each wraps [lake.ErrUnauthenticated].
var (
	ErrNoCredentials  = kind(lake.ErrUnauthenticated, "no credentials were sent")
	ErrUnknownKey     = kind(lake.ErrUnauthenticated, "no such key")
	ErrMalformed      = kind(lake.ErrUnauthenticated, "malformed credentials")
	ErrVersion2       = kind(ErrMalformed, "signature version 2 is not accepted; use SigV4 ("+algorithm+"), in boto3 with signature_version='s3v4'")
	ErrSignature      = kind(lake.ErrUnauthenticated, "the signature does not match")
	ErrUnsignedHeader = kind(lake.ErrUnauthenticated, "a header is not signed")
	ErrSkewed         = kind(lake.ErrUnauthenticated, "the request's time is over 15 minutes from the server's")
	ErrExpired        = kind(lake.ErrUnauthenticated, "the presigned URL has expired")
)

// The ways in which a [Body] fails, besides [ErrSignature]. Each wraps [lake.ErrInvalid].
var (
	ErrPayloadHash = kind(lake.ErrInvalid, "the body does not match x-amz-content-sha256")
	ErrChecksum    = kind(lake.ErrInvalid, "the body does not match its trailing checksum")
	ErrIncomplete  = kind(lake.ErrInvalid, "the body is not of the declared length")
	ErrEncoding    = kind(lake.ErrInvalid, "malformed body encoding")
)

func kind(parent error, detail string) error { return fmt.Errorf("%w: %s", parent, detail) }
