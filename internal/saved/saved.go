// Package saved turns what a node has learnt into bytes and back, so that it outlasts a restart.
//
// One function describes a state for both directions, so the two can't drift apart. The bytes carry
// the name of their format and a checksum. Such state can always be learnt again, so there are no
// migrations: a change of layout takes a new name, and the old bytes are refused.
package saved

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// A Codec either writes the values that it is shown, or overwrites them with those that it reads.
// After an error it reads zeros.
type Codec struct {
	data    []byte
	loading bool
	failed  bool
}

// Encode returns the bytes of the state that code describes.
func Encode(format string, code func(*Codec)) []byte {
	c := Codec{data: []byte(format + "\n")}
	code(&c)
	return binary.LittleEndian.AppendUint32(c.data, crc32.ChecksumIEEE(c.data))
}

// Decode fills in the state that code describes. After an error that may be half filled in.
func Decode(format string, data []byte, code func(*Codec)) error {
	end := len(data) - crc32.Size
	if end < 0 || binary.LittleEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return errors.New("its checksum is wrong")
	}
	body, ok := bytes.CutPrefix(data[:end], []byte(format+"\n"))
	if !ok {
		return fmt.Errorf("its format is not %q", format)
	}
	c := Codec{data: body, loading: true}
	if code(&c); c.failed || len(c.data) > 0 {
		return errors.New("its content is not valid")
	}
	return nil
}

// Loading reports whether c reads.
func (c *Codec) Loading() bool { return c.loading }

// Require fails the loading unless ok. It reports whether all is well so far.
func (c *Codec) Require(ok bool) bool {
	if c.loading && !ok {
		c.failed, c.data = true, nil
	}
	return !c.failed
}

// Int codes a whole number, in fewer bytes the closer it is to zero from above.
func Int[T ~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64](c *Codec, v *T) {
	if !c.loading {
		c.data = binary.AppendUvarint(c.data, uint64(*v))
		return
	}
	x, n := binary.Uvarint(c.data)
	if *v = 0; c.Require(n > 0 && uint64(T(x)) == x) {
		*v, c.data = T(x), c.data[n:]
	}
}

// Count codes a finite number that isn't negative, to a float32's precision.
func Count[T float32 | float64](c *Codec, v *T) {
	bits := math.Float32bits(max(float32(*v), 0))
	if Int(c, &bits); c.loading {
		if *v = 0; c.Require(bits <= math.Float32bits(math.MaxFloat32)) {
			*v = T(math.Float32frombits(bits))
		}
	}
}

// Len codes how many values follow, and returns that. Each must take a byte at least.
func (c *Codec) Len(n int) int {
	if Int(c, &n); !c.Require(n >= 0 && n <= len(c.data)) {
		return 0
	}
	return n
}

// Text codes a string.
func Text[T ~string](c *Codec, v *T) {
	n := c.Len(len(*v))
	if c.loading {
		*v, c.data = T(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *v...)
	}
}
