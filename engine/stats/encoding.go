package stats

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"time"
)

var errDamaged = errors.New("damaged histogram")

// MarshalBinary writes unsigned varints: the least sample, the greatest and the
// mean in nanoseconds, then for each bucket in use its distance from the one
// before and its count. An empty histogram is no bytes.
func (h Histogram) MarshalBinary() ([]byte, error) {
	if h.count == 0 {
		return nil, nil
	}
	var data []byte
	for _, d := range []time.Duration{h.min, h.max, h.Mean()} {
		data = binary.AppendUvarint(data, uint64(d))
	}
	previous := 0
	for i, n := range h.counts {
		if n != 0 {
			data = binary.AppendUvarint(data, uint64(h.first+i-previous))
			data = binary.AppendUvarint(data, uint64(n))
			previous = h.first + i
		}
	}
	return data, nil
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (h *Histogram) UnmarshalBinary(data []byte) error {
	*h = Histogram{}
	var numbers []int64
	for len(data) > 0 {
		n, size := binary.Uvarint(data)
		if size <= 0 || n > math.MaxInt64 {
			return errDamaged
		}
		numbers, data = append(numbers, int64(n)), data[size:]
	}
	if len(numbers) == 0 {
		return nil
	}
	if len(numbers) < 5 || len(numbers)%2 == 0 || numbers[0] > numbers[1] {
		return errDamaged
	}
	read := Histogram{min: time.Duration(numbers[0]), max: time.Duration(numbers[1])}
	low, high := int64(bucketOf(read.min)), int64(bucketOf(read.max))
	read.cover(int(low), int(high))
	var bucket int64
	for pairs := numbers[3:]; len(pairs) > 0; pairs = pairs[2:] {
		bucket += pairs[0]
		read.count += pairs[1]
		if bucket < low || bucket > high || read.count <= 0 {
			return errDamaged
		}
		read.counts[int(bucket)-read.first] += pairs[1]
	}
	read.sum = float64(numbers[2]) * float64(read.count)
	*h = read
	return nil
}

// MarshalText writes the binary form in base64, which is how JSON carries it.
func (h Histogram) MarshalText() ([]byte, error) {
	data, err := h.MarshalBinary()
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText reads what MarshalText wrote.
func (h *Histogram) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return errDamaged
	}
	return h.UnmarshalBinary(data)
}
