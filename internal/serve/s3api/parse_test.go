package s3api

import (
	"math/big"
	"path"
	"regexp"
	"strings"
	"testing"
)

// FuzzRange compares the parser with RFC 9110's rules, worked in numbers that can't overflow.
func FuzzRange(f *testing.F) {
	for _, seed := range []string{"bytes=0-9", "bytes=5-", "bytes=-5", "bytes=9-0", "bytes=0-1,2-3", "bytes=0-9223372036854775807", "bytes=-0"} {
		f.Add(seed, uint64(7))
	}
	form := regexp.MustCompile(`^(?i:bytes)=[\s\v\x{85}\p{Z}]*(\d*)-(\d*)[\s\v\x{85}\p{Z}]*$`)
	f.Fuzz(func(t *testing.T, header string, size uint64) {
		length := int64(size >> 2)
		clamp := func(digits string) int64 {
			if n, ok := new(big.Int).SetString(digits, 10); ok && n.Cmp(big.NewInt(length)) < 0 {
				return n.Int64()
			}
			return length
		}
		wantOff, wantEnd, wantOK := int64(0), length, true
		switch m := form.FindStringSubmatch(header); {
		case m == nil || m[1]+m[2] == "":
		case m[1] == "":
			wantOff, wantOK = length-clamp(m[2]), strings.Trim(m[2], "0") != ""
		default:
			wantOff, wantEnd = clamp(m[1]), min(clamp(m[2])+1, length)
			wantOK = wantOff < wantEnd
		}

		r := parseRange([]byte(header))
		off, n, ok := r.in(length)
		if ok != wantOK || ok && (off != wantOff || off+n != wantEnd) || r.end() < 0 {
			t.Errorf("%q of %d bytes gives [%d, %d) %v, want [%d, %d) %v", header, length, off, off+n, ok, wantOff, wantEnd, wantOK)
		}
	})
}

// FuzzTarget checks that what is accepted needs no cleaning, and survives another trip over the wire.
func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"/", "/b/", "/b/k", "/b/k/", "/b/%2e%2e/k", "/b//k", "/b/a+b%20%25", "/b/%2F", "/b/%ff", "b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, escaped string) {
		got, err := parseTarget(escaped)
		if err != nil || got.level() == onService {
			if (err == nil) != (escaped == "/") || err != nil && classify(err).status != 400 {
				t.Errorf("%q gives %+v, %v", escaped, got, err)
			}
			return
		}
		if rooted := "/" + string(got.path); path.Clean(rooted) != rooted {
			t.Errorf("%q gives the unclean path %q", escaped, got.path)
		}
		name := "/" + got.path.Mount()
		if got.key() != "" {
			name += "/" + got.key()
		}
		if again, err := parseTarget(escapeKey(name)); err != nil || again != got {
			t.Errorf("%q gives %+v, and then %+v, %v", escaped, got, again, err)
		}
	})
}
