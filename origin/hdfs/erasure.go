package hdfs

import (
	"fmt"

	"github.com/klauspost/reedsolomon"

	"github.com/lakecache/lakecache/lake"
)

// A policy is one of HDFS's erasure coding policies.
type policy struct {
	codec        string
	data, parity int // units
	cellBytes    int64
}

// systemPolicies are built into Hadoop, so the namenode names them by ID alone.
var systemPolicies = map[int64]policy{
	1: {"rs", 6, 3, 1 << 20},
	2: {"rs", 3, 2, 1 << 20},
	3: {"rs-legacy", 6, 3, 1 << 20},
	4: {"xor", 2, 1, 1 << 20},
	5: {"rs", 10, 4, 1 << 20},
}

// parsePolicy reads an ErasureCodingPolicyProto.
func parsePolicy(m message) (policy, error) {
	p := systemPolicies[m.number("id")]
	if schema := m.child("schema"); m.has("schema") {
		p = policy{schema.text("codecName"), int(schema.number("dataUnits")), int(schema.number("parityUnits")), m.number("cellSize")}
	}
	if p.data < 1 || p.parity < 1 || p.data+p.parity > 256 || p.cellBytes < 1 {
		return p, fmt.Errorf("%w: the file has the unknown erasure coding policy %d", lake.ErrUnsupported, m.number("id"))
	}
	return p, nil
}

// decode fills in one data shard, given as many others as hold data.
func (p policy) decode(shards [][]byte, lost int) error {
	var matrix reedsolomon.Option
	switch {
	case p.codec == "rs":
		matrix = reedsolomon.WithCauchyMatrix()
	case p.codec == "rs-legacy":
		matrix = reedsolomon.WithCustomMatrix(legacyMatrix(p.data, p.parity))
	case p.codec == "xor" && p.parity == 1:
		matrix = reedsolomon.WithFastOneParityMatrix()
	default:
		return fmt.Errorf("%w: a datanode is out of reach, and the erasure codec %q can't be decoded", lake.ErrUnsupported, p.codec)
	}
	coder, err := reedsolomon.New(p.data, p.parity, matrix, reedsolomon.WithMaxGoroutines(1))
	if err != nil {
		return err
	}
	required := make([]bool, len(shards))
	required[lost] = true
	return coder.ReconstructSome(shards, required)
}

// legacyMatrix returns the parity rows of Hadoop's older Reed-Solomon code. It takes the data for the high
// coefficients of a polynomial, and the parity is the remainder after division by (x+1)(x+2)(x+4)...
func legacyMatrix(data, parity int) [][]byte {
	divisor := []byte{1} // lowest power first
	for root := byte(1); len(divisor) <= parity; root = multiply(root, 2) {
		product := append([]byte{0}, divisor...)
		for i, c := range divisor {
			product[i] ^= multiply(c, root)
		}
		divisor = product
	}
	rows := make([][]byte, parity)
	remainder := make([]byte, parity) // of a power of x, starting with the one just below the data's
	remainder[parity-1] = 1
	for range data {
		carry := remainder[parity-1]
		remainder = append([]byte{0}, remainder[:parity-1]...)
		for i := range rows {
			remainder[i] ^= multiply(carry, divisor[i])
			rows[i] = append(rows[i], remainder[i])
		}
	}
	return rows
}

// multiply works in the field of 256 elements that Hadoop and the decoder share.
func multiply(a, b byte) (product byte) {
	for ; b > 0; a, b = a<<1^a>>7*0x1d, b>>1 {
		product ^= a * (b & 1)
	}
	return product
}
