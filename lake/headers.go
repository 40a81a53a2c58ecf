package lake

import "strings"

// Headers are the HTTP fields that an S3 origin stores with an object: its content type, user
// metadata, version ID and so on. They are kept as the lines of an answer, so serving them is a copy.
//
// An S3 object always has a content type, so empty Headers on an S3 mount mean "not known", and
// never "none". The checksums may be unknown by themselves, as S3 leaves them out of a range's answer.
type Headers string

// checksumsMark follows the other lines if the checksums are known. No field can hold it.
const checksumsMark = "\x00"

// Lines returns all but the checksums, each as "name: value\r\n".
func (h Headers) Lines() string {
	lines, _, _ := strings.Cut(string(h), checksumsMark)
	return lines
}

// Checksums returns the lines of the whole object's checksums, of which it may be known to have none.
func (h Headers) Checksums() (lines string, known bool) {
	_, lines, known = strings.Cut(string(h), checksumsMark)
	return lines, known
}

// WithChecksums returns h with exactly these lines as its checksums.
func (h Headers) WithChecksums(lines string) Headers {
	return Headers(h.Lines() + checksumsMark + lines)
}

// Or fills in what h doesn't know from earlier headers of the same version.
func (h Headers) Or(earlier Headers) Headers {
	if _, known := h.Checksums(); !known && (h == "" || string(h) == earlier.Lines()) {
		return earlier
	}
	return h
}

// Split cuts h in two: a start that many objects are likely to share, and the rest.
func (h Headers) Split() (common, own Headers) {
	end := len(h)
	for _, start := range []string{"x-amz-object-lock-retain-", "x-amz-meta-", "x-amz-version-id", "x-amz-checksum-"} {
		if i := strings.Index(string(h[:end]), start); i >= 0 {
			end = i
		}
	}
	return h[:end], h[end:]
}
