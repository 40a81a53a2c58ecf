package saved

import (
	"slices"
	"testing"
)

type state struct {
	name    string
	small   uint8
	share   float64
	numbers []int64
}

func (s *state) code(c *Codec) {
	Text(c, &s.name)
	Int(c, &s.small)
	Count(c, &s.share)
	if n := c.Len(len(s.numbers)); c.Loading() {
		s.numbers = make([]int64, n)
	} else if n != len(s.numbers) {
		panic("Len changed the length that it was to save")
	}
	for i := range s.numbers {
		Int(c, &s.numbers[i])
	}
}

func TestStateComesBackOrIsRefused(t *testing.T) {
	in, out := state{"é\n", 255, 0.5, slices.Repeat([]int64{0, -1, 1 << 62}, 20)}, state{}
	data := Encode("test 1", in.code)
	if err := Decode("test 1", data, out.code); err != nil || out.name != in.name || out.small != 255 || out.share != 0.5 || !slices.Equal(out.numbers, in.numbers) {
		t.Fatalf("got %+v, %v", out, err)
	}
	if Decode("test 2", data, out.code) == nil {
		t.Error("another format was taken")
	}
	for i := range data {
		flipped := slices.Clone(data)
		if flipped[i] ^= 4; Decode("test 1", flipped, out.code) == nil || Decode("test 1", data[:i], out.code) == nil {
			t.Errorf("damage at byte %d went unseen", i)
		}
	}
}

// FuzzDecode gives any content a good checksum.
func FuzzDecode(f *testing.F) {
	f.Add([]byte{1, 'a', 7, 0, 2, 1, 1})
	f.Add([]byte{0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x0f})
	f.Fuzz(func(t *testing.T, body []byte) {
		var s state
		err := Decode("test", Encode("test", func(c *Codec) { c.data = append(c.data, body...) }), s.code)
		if len(s.name)+len(s.numbers) > len(body) || err == nil && !(s.share >= 0) {
			t.Errorf("%v gave %+v", body, s)
		}
	})
}
