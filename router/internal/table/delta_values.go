package table

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/digest"
	"github.com/lakecache/lakecache/lake"
)

// A nullable is text, or in its zero value null.
type nullable struct {
	text  string
	isSet bool
}

// UnmarshalJSON implements [json.Unmarshaler].
func (n *nullable) UnmarshalJSON(data []byte) error {
	n.isSet = string(data) != "null"
	return json.Unmarshal(data, &n.text)
}

// A deletionVector says where a file's deleted rows are listed. The zero value is none.
type deletionVector struct {
	StorageType    string
	PathOrInlineDv string
	Offset         int64
}

func (t *delta) addDeletionVector(v deletionVector) error {
	var name string
	switch v.StorageType {
	case "", "i": // none, or in the log itself
		return nil
	case "u":
		name = vectorName(v.PathOrInlineDv)
	case "p":
		name, _ = url.PathUnescape(v.PathOrInlineDv) // which is empty after an error
	}
	if name == "" {
		return fmt.Errorf("%w: the log is damaged: %.10q and %.100q name no file", lake.ErrUnsupported, v.StorageType, v.PathOrInlineDv)
	}
	p, err := t.resolve(t.root, name)
	if err != nil {
		return err
	}
	return t.add(&api.TableFile{Path: p, Role: api.FileRole_FILE_ROLE_DELETES})
}

// vectorName decodes an optional folder followed by a UUID in Z85. It returns "" for anything else.
func vectorName(encoded string) string {
	const digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
	const uuidDigits, wordDigits = 20, 5
	start := len(encoded) - uuidDigits
	if start < 0 {
		return ""
	}
	var id []byte
	var word uint32
	for i := range uuidDigits {
		digit := strings.IndexByte(digits, encoded[start+i])
		if digit < 0 {
			return ""
		}
		if word = word*uint32(len(digits)) + uint32(digit); i%wordDigits == wordDigits-1 {
			id, word = binary.BigEndian.AppendUint32(id, word), 0
		}
	}
	return path.Join(encoded[:start], fmt.Sprintf("deletion_vector_%x-%x-%x-%x-%x.bin", id[:4], id[4:6], id[6:8], id[8:10], id[10:]))
}

var plainNumber = regexp.MustCompile(`^-?\d{1,40}(\.\d{1,40})?$`)

// partitionStats says what a partition's value tells of its column.
func partitionStats(order digest.Column, given nullable) digest.Stats {
	value := given.text
	switch {
	case value == "" && given.isSet && order.Kind == digest.Text:
		return anything() // writers and readers disagree on whether it is null
	case value == "":
		return onlyNulls()
	}
	switch order.Kind {
	case digest.Text:
		return between([]byte(value), []byte(value))
	case digest.Boolean:
		if b, err := strconv.ParseBool(value); err == nil {
			return between(boundOf(b), boundOf(b))
		}
	case digest.Number:
		if plainNumber.MatchString(value) {
			if n, _ := new(big.Rat).SetString(value + "e" + strconv.Itoa(int(order.Scale))); n.IsInt() {
				bound := digest.AppendBigInt(nil, n.Num())
				return between(bound, bound)
			}
		}
	case digest.Date:
		if day, err := time.Parse(time.DateOnly, value); err == nil {
			return betweenInts(day.Unix()/(24*60*60), day.Unix()/(24*60*60))
		}
	case digest.Timestamp:
		if at, err := time.Parse(time.DateTime, strings.TrimSuffix(strings.Replace(value, "T", " ", 1), "Z")); err == nil {
			var slack time.Duration
			if order.Type == "timestamp" { // an instant, written in the writer's own zone
				slack = 24 * time.Hour
			}
			return betweenInts(at.Add(-slack).UnixMicro(), at.Add(slack).UnixMicro())
		}
	}
	return anything()
}
