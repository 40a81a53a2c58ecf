package auth

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
)

// A Request is the head of an HTTP request, as it came over the wire. A *fasthttp.RequestHeader
// is one. The slices are neither changed nor kept.
type Request interface {
	Method() []byte
	// RequestURI is the path and query, still percent-encoded, or a whole URL as a proxy is sent.
	RequestURI() []byte
	// RawHeaders is the lines of "Name: value" that follow the request line.
	RawHeaders() []byte
}

type field struct{ name, value []byte }

// A parsedRequest is a Request taken apart. It is pooled, so that verifying allocates nothing.
type parsedRequest struct {
	method, path []byte
	headers      []field // names in lower case; sorted by name, then as they came
	query        []field // in SigV4's encoding and order

	text    []byte // backs the fields that had to be rewritten; only appended to
	scratch []byte // for the strings that are hashed
}

var parsedRequests = sync.Pool{New: func() any { return new(parsedRequest) }}

func (p *parsedRequest) parse(r Request) error {
	*p = parsedRequest{method: r.Method(), headers: p.headers[:0], query: p.query[:0], text: p.text[:0], scratch: p.scratch}

	for line := range bytes.Lines(r.RawHeaders()) {
		if line = bytes.TrimRight(line, "\r\n"); len(line) == 0 {
			break
		}
		// A folded line, or a name with a space, could mean one thing here and another to the server.
		name, value, ok := bytes.Cut(line, []byte(":"))
		start := len(p.text)
		p.text = append(p.text, name...)
		lower := p.text[start:]
		for i, c := range lower {
			ok = ok && c > ' '
			if 'A' <= c && c <= 'Z' {
				lower[i] = c + 'a' - 'A'
			}
		}
		if !ok {
			return fmt.Errorf(`%w: a header line is not "Name: value"`, ErrMalformed)
		}
		p.headers = append(p.headers, field{lower, bytes.Trim(value, " \t")})
	}
	slices.SortStableFunc(p.headers, func(a, b field) int { return bytes.Compare(a.name, b.name) })

	hostHeader := first(p.headers, "host")
	host, uri := Address(hostHeader, r.RequestURI())
	if !bytes.Equal(host, hostHeader) { // the host that counts is the one that must be signed
		for i := range p.headers {
			if string(p.headers[i].name) == "host" {
				p.headers[i].value = host
			}
		}
	}
	var query []byte
	p.path, query, _ = bytes.Cut(uri, []byte("?"))
	for pair := range bytes.SplitSeq(query, []byte("&")) {
		if len(pair) > 0 {
			name, value, _ := bytes.Cut(pair, []byte("="))
			p.query = append(p.query, field{p.recode(name, inQuery), p.recode(value, inQuery)})
		}
	}
	slices.SortFunc(p.query, func(a, b field) int {
		if order := bytes.Compare(a.name, b.name); order != 0 {
			return order
		}
		return bytes.Compare(a.value, b.value)
	})
	return nil
}

// Address returns the host that a request is for, and its path and query. A target that is a whole URL
// overrides the Host header, unless it only spells out the default port.
func Address(hostHeader, target []byte) (host, uri []byte) {
	if len(target) == 0 || target[0] == '/' {
		return hostHeader, target
	}
	scheme, rest, _ := bytes.Cut(target, []byte("://"))
	defaultPort := ":80"
	if bytes.EqualFold(scheme, []byte("https")) {
		defaultPort = ":443"
	} else if !bytes.EqualFold(scheme, []byte("http")) {
		return hostHeader, target
	}
	host = rest
	if end := bytes.IndexAny(rest, "/?"); end >= 0 {
		host, uri = rest[:end], rest[end:]
	}
	if !bytes.HasPrefix(uri, []byte("/")) {
		uri = append([]byte("/"), uri...)
	}
	if bytes.EqualFold(bytes.TrimSuffix(host, []byte(defaultPort)), bytes.TrimSuffix(hostHeader, []byte(defaultPort))) {
		host = hostHeader
	}
	return host, uri
}

// first returns the first value of that name, or nil.
func first(fields []field, name string) []byte {
	for _, f := range fields {
		if string(f.name) == name {
			return f.value
		}
	}
	return nil
}

// payloadHash returns what the request says of its body: a hash, the name of an encoding, or nil.
func (p *parsedRequest) payloadHash() []byte {
	if hash := first(p.headers, contentSHA256); hash != nil {
		return hash
	}
	return first(p.query, "X-Amz-Content-Sha256")
}

type urlPart bool

const inPath, inQuery urlPart = false, true

// recode returns percent-encoded text in the one spelling that SigV4 signs.
func (p *parsedRequest) recode(s []byte, part urlPart) []byte {
	const digits = "0123456789ABCDEF"
	text, start := p.text, len(p.text)
	for len(s) > 0 {
		c, width := s[0], 1
		if c == '%' {
			c, width = decodeByte(s)
		} else if c == '+' && part == inQuery {
			c = ' '
		}
		if s = s[width:]; unreserved(c) || c == '/' && part == inPath {
			text = append(text, c)
		} else {
			text = append(text, '%', digits[c>>4], digits[c&15])
		}
	}
	p.text = text
	return text[start:]
}

// decode undoes percent-encoding.
func (p *parsedRequest) decode(s []byte) []byte {
	start := len(p.text)
	for len(s) > 0 {
		c, width := decodeByte(s)
		p.text, s = append(p.text, c), s[width:]
	}
	return p.text[start:]
}

// decodeByte returns the first byte that s stands for. A stray "%" stands for itself.
func decodeByte(s []byte) (c byte, width int) {
	if s[0] == '%' && len(s) >= 3 {
		var decoded [1]byte
		if decodeHex(decoded[:], s[1:3]) {
			return decoded[0], 3
		}
	}
	return s[0], 1
}

func unreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.' || c == '~'
}
