package table

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/digest"
)

// firstPartitionID is that of a spec's first field in version 1, which may leave the IDs out.
const firstPartitionID = 1000

type partitionField struct {
	Source    int32 `json:"source-id"`
	ID        int   `json:"field-id"`
	Transform string
}

// A spec is one of the ways in which a table has been partitioned.
type spec struct {
	fields     []partitionField
	tests      []*test
	partitions map[string]*partition
}

// A partition is the same for all files that have one spec and equal values.
type partition struct {
	// matches says that a row here may pass every test.
	matches bool
	// global says that the spec has no fields but dropped ones.
	global bool
}

// newSpecs returns the specs by ID, and under -1 one that tells nothing.
func (t *iceberg) newSpecs() map[int64]*spec {
	specs := map[int64]*spec{}
	add := func(id int64, fields []partitionField) {
		for i := range fields {
			if fields[i].ID == 0 {
				fields[i].ID = firstPartitionID + i
			}
		}
		fields = slices.DeleteFunc(fields, func(f partitionField) bool { return f.Transform == "void" })
		specs[id] = &spec{fields: fields, tests: t.tests, partitions: map[string]*partition{}}
	}
	add(-1, nil)
	add(0, t.Spec)
	for _, s := range t.Specs {
		add(s.ID, s.Fields)
	}
	return specs
}

func (s *spec) partitionOf(entry record) *partition {
	var key []byte
	for _, f := range s.fields {
		key = fmt.Appendf(key, "%v,", entry[f.ID])
	}
	p := s.partitions[string(key)]
	if p == nil {
		p = &partition{matches: true, global: len(s.fields) == 0}
		for _, f := range s.fields {
			for _, t := range s.tests {
				if t.ID == f.Source && !f.allows(t, entry) {
					p.matches = false
				}
			}
		}
		s.partitions[string(key)] = p
	}
	return p
}

// allows reports whether a row of the entry's file may pass a test of the field's source column.
func (f partitionField) allows(t *test, entry record) bool {
	transform, argument, _ := strings.Cut(strings.TrimSuffix(f.Transform, "]"), "[")
	width, _ := strconv.ParseInt(argument, 10, 32)
	order, stats := t.order(), anything()
	value, declared := entry[f.ID]
	n, isInt := value.(int64)
	switch {
	case !declared || !slices.Contains([]string{"identity", "bucket", "truncate", "year", "month", "day", "hour"}, transform):
	case value == nil:
		stats = onlyNulls()
	case transform == "identity":
		stats = between(boundOf(value), boundOf(value))
	case transform == "truncate":
		stats = truncated(order.Kind, value, width)
	case transform == "bucket" && isInt && width > 0:
		if slices.ContainsFunc(t.predicates, func(p *api.Predicate) bool { return outsideBucket(order, p, n, width) }) {
			t.partitions = true
			return false
		}
		stats.Nulls = 0
	case isInt:
		stats = period(order.Kind, transform, n)
	}
	return t.allows(order, stats)
}

// boundOf writes a partition's value as a digest would. A decimal comes in that form already.
func boundOf(value any) []byte {
	switch v := value.(type) {
	case int64:
		return digest.AppendInt(nil, v)
	case bool:
		if v {
			return []byte{1}
		}
		return []byte{0}
	}
	b, _ := value.([]byte)
	return b
}

func truncated(kind digest.Kind, value any, width int64) digest.Stats {
	lo := boundOf(value)
	switch {
	case kind == digest.Text:
		return between(lo, append(slices.Clip(lo), 0xff)) // which is above every byte of UTF-8
	case kind != digest.Number || len(lo) == 0 || width <= 0:
		return anything()
	}
	hi := new(big.Int).SetBytes(lo)
	if int8(lo[0]) < 0 {
		hi.Sub(hi, new(big.Int).Lsh(big.NewInt(1), uint(8*len(lo))))
	}
	// The lowest values of a type wrap round to its highest when they are truncated.
	if hi.Add(hi, big.NewInt(width-1)); !hi.IsInt64() || hi.Int64() > math.MaxInt32 && hi.Int64() < math.MaxInt32+width {
		return anything()
	}
	return between(lo, digest.AppendBigInt(nil, hi))
}

// period returns the bounds of the nth year, month, day or hour from 1970.
func period(kind digest.Kind, unit string, n int64) digest.Stats {
	const secondsPerDay, maxYears = 24 * 60 * 60, 100_000
	start := func(n int64) int64 {
		switch unit {
		case "year":
			return time.Date(1970+int(n), time.January, 1, 0, 0, 0, 0, time.UTC).Unix()
		case "month":
			return time.Date(1970, time.January+time.Month(n), 1, 0, 0, 0, 0, time.UTC).Unix()
		case "day":
			return n * secondsPerDay
		default:
			return n * 60 * 60
		}
	}
	from, to := start(n), start(n+1)
	if n <= 0 { // before 1970, early writers were one too high
		from = start(n - 1)
	}
	switch {
	case n != int64(int32(n)) || unit == "bucket" || max(-from, to) > maxYears*365*secondsPerDay:
	case kind == digest.Date && unit == "day":
		return betweenInts(n, n)
	case kind == digest.Date:
		return betweenInts(from/secondsPerDay, to/secondsPerDay-1)
	case kind == digest.Timestamp, kind == digest.Instant:
		return betweenInts(from*1e6, to*1e6-1)
	}
	return anything()
}

// outsideBucket reports whether a predicate asks only for values that are known to hash to other buckets.
func outsideBucket(order digest.Column, p *api.Predicate, bucket, buckets int64) bool {
	if op := strings.ToLower(strings.TrimSpace(p.GetOp())); op != "=" && op != "==" && op != "in" {
		return false
	}
	return !slices.ContainsFunc(p.GetValues(), func(literal string) bool {
		hashed := []byte(literal)
		switch order.Type {
		case "string":
		case "int", "long":
			n, err := strconv.ParseInt(strings.TrimSpace(literal), 10, 64)
			if err != nil {
				return true
			}
			hashed = binary.LittleEndian.AppendUint64(nil, uint64(n))
		default:
			return true
		}
		return int64(murmur3(hashed)&math.MaxInt32)%buckets == bucket
	})
}

// murmur3 is the 32-bit hash for x86, with the seed 0.
func murmur3(data []byte) (h uint32) {
	for block := range slices.Chunk(data, 4) {
		var word [4]byte
		copy(word[:], block)
		h ^= bits.RotateLeft32(binary.LittleEndian.Uint32(word[:])*0xcc9e2d51, 15) * 0x1b873593
		if len(block) == len(word) {
			h = bits.RotateLeft32(h, 13)*5 + 0xe6546b64
		}
	}
	h ^= uint32(len(data))
	h = (h ^ h>>16) * 0x85ebca6b
	h = (h ^ h>>13) * 0xc2b2ae35
	return h ^ h>>16
}
