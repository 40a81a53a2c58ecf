package auth

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const (
	algorithm     = "AWS4-HMAC-SHA256"
	stampLayout   = "20060102T150405Z"
	scopeSuffix   = "/s3/aws4_request"
	contentSHA256 = "x-amz-content-sha256"

	unsignedPayload = "UNSIGNED-PAYLOAD"
	emptySHA256     = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

	maxSkew       = 15 * time.Minute
	maxExpiry     = 7 * 24 * time.Hour
	maxScopeBytes = 128
)

// A claim is what a request says about its signature, before any of it is believed.
type claim struct {
	keyID         []byte
	scope         []byte // "20240131/us-east-1/s3/aws4_request"
	stamp         []byte // the time of signing, in stampLayout
	signedHeaders []byte
	signature     digest

	presigned bool
	expiry    time.Duration // if presigned
}

func malformed(detail string) error { return fmt.Errorf("%w: %s", ErrMalformed, detail) }

// claim reads the Authorization header, or the parameters of a presigned URL.
func (p *parsedRequest) claim() (claim, error) {
	var c claim
	var named, credential, signature []byte
	authorization, presignedWith := first(p.headers, "authorization"), first(p.query, "X-Amz-Algorithm")
	switch {
	case len(authorization) > 0 && len(presignedWith) > 0:
		return c, malformed("the request is signed in both its header and its URL")
	case bytes.HasPrefix(authorization, []byte("AWS ")):
		return c, ErrVersion2
	case len(authorization) > 0:
		var parts []byte
		named, parts, _ = bytes.Cut(authorization, []byte(" "))
		for part := range bytes.SplitSeq(parts, []byte(",")) {
			switch name, value, _ := bytes.Cut(bytes.TrimSpace(part), []byte("=")); string(name) {
			case "Credential":
				credential = value
			case "SignedHeaders":
				c.signedHeaders = value
			case "Signature":
				signature = value
			}
		}
		c.stamp = p.headerStamp()
	case len(presignedWith) > 0:
		seconds, err := strconv.ParseUint(string(first(p.query, "X-Amz-Expires")), 10, 32)
		c.presigned, c.expiry = true, time.Duration(seconds)*time.Second
		if err != nil || c.expiry > maxExpiry {
			return c, malformed("X-Amz-Expires must be a number of seconds, up to 604800")
		}
		named, signature = presignedWith, first(p.query, "X-Amz-Signature")
		credential = p.decode(first(p.query, "X-Amz-Credential"))
		c.signedHeaders = p.decode(first(p.query, "X-Amz-SignedHeaders"))
		c.stamp = first(p.query, "X-Amz-Date")
	case first(p.query, "AWSAccessKeyId") != nil:
		return c, ErrVersion2
	default:
		return c, fmt.Errorf("%w: sign the request with a client key", ErrNoCredentials)
	}

	c.keyID, c.scope, _ = bytes.Cut(credential, []byte("/"))
	switch {
	case string(named) != algorithm:
		return c, malformed("only SigV4 (" + algorithm + ") is accepted")
	case len(c.stamp) != len(stampLayout):
		return c, malformed("X-Amz-Date is missing, or not like 20240131T235959Z")
	case !validScope(c.scope, c.stamp[:8]):
		return c, malformed("the credential is not ID/DATE/REGION" + scopeSuffix + ", with the date of the request")
	case !decodeHex(c.signature[:], signature):
		return c, malformed("the signature is not 64 hex digits")
	}
	return c, nil
}

// ClaimedKeyID returns the ID of the key that a request says has signed it, or "". It proves nothing.
func ClaimedKeyID(r Request) string {
	p := parsedRequests.Get().(*parsedRequest)
	defer parsedRequests.Put(p)
	if p.parse(r) != nil {
		return ""
	}
	c, _ := p.claim() // a malformed claim may still name a key
	return string(c.keyID[:min(len(c.keyID), maxScopeBytes)])
}

func (p *parsedRequest) headerStamp() []byte {
	if stamp := first(p.headers, "x-amz-date"); stamp != nil {
		return stamp
	}
	date := string(first(p.headers, "date"))
	signedAt, err := http.ParseTime(date)
	if err != nil {
		return []byte(date)
	}
	return signedAt.UTC().AppendFormat(nil, stampLayout)
}

// validScope accepts any region, even none: the cache has no region of its own.
func validScope(scope, date []byte) bool {
	dateAndRegion, forS3 := bytes.CutSuffix(scope, []byte(scopeSuffix))
	day, region, ok := bytes.Cut(dateAndRegion, []byte("/"))
	return forS3 && ok && bytes.Equal(day, date) && bytes.IndexByte(region, '/') < 0 && len(scope) <= maxScopeBytes
}

func (c *claim) checkTime(now time.Time) error {
	signedAt, err := time.Parse(stampLayout, string(c.stamp))
	switch age := now.Sub(signedAt); {
	case err != nil:
		return malformed("X-Amz-Date is not like 20240131T235959Z")
	case age < -maxSkew, !c.presigned && age > maxSkew:
		return ErrSkewed
	case c.presigned && age > c.expiry:
		return ErrExpired
	}
	return nil
}

// decodeHex fills all of dst from all of src, or reports false.
func decodeHex(dst, src []byte) bool {
	if len(src) != 2*len(dst) {
		return false
	}
	_, err := hex.Decode(dst, src)
	return err == nil
}

func appendSHA256(dst, data []byte) []byte {
	sum := sha256.Sum256(data)
	return hex.AppendEncode(dst, sum[:])
}
