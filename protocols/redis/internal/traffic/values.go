package traffic

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"strings"

	"github.com/knee/knee/engine/protocol/option"
	"github.com/knee/knee/engine/units"
	"github.com/knee/knee/protocols/internal/splitmix"
	"github.com/knee/knee/protocols/redis/internal/keys"
)

const (
	maxValue = 512 << 20 // Redis takes no more
	// randomStarts is the number of places in the pool at which a random value may begin.
	randomStarts = 1 << 20
)

// sizes is one size, a range of them, or a weighted list that lies within that range.
type sizes struct {
	low, high int
	weighted  []weightedSize
	total     float64 // of the weights
}

type weightedSize struct {
	size   int
	weight float64
}

func parseSize(text string) (size int, err error) {
	err = option.Size(&size, 0, maxValue)(text)
	return size, err
}

func parseSizes(text string) (s sizes, err error) {
	if !strings.Contains(text, ":") {
		s.low, s.high, err = units.ParseRange(text, parseSize)
		return s, err
	}
	s.low = maxValue
	for item := range strings.SplitSeq(text, ",") {
		size, weight, found := strings.Cut(item, ":")
		if !found {
			return s, errors.New("give every size a weight, as in 100:9,2KB:1")
		}
		var w weightedSize
		w.size, err = parseSize(size)
		if err = cmp.Or(err, option.Number(&w.weight, 1e-6, 1e9)(weight)); err != nil {
			return s, err
		}
		s.low, s.high = min(s.low, w.size), max(s.high, w.size)
		s.weighted, s.total = append(s.weighted, w), s.total+w.weight
	}
	return s, nil
}

func (s *sizes) mean() (mean float64) {
	if len(s.weighted) == 0 {
		return float64(s.low+s.high) / 2
	}
	for _, w := range s.weighted {
		mean += float64(w.size) * w.weight / s.total
	}
	return mean
}

// at returns the size at a quantile in [0, 1) of the distribution.
func (s *sizes) at(place float64) int {
	if len(s.weighted) == 0 {
		return min(s.low+int(place*float64(s.high-s.low+1)), s.high)
	}
	place *= s.total
	for _, w := range s.weighted {
		if place -= w.weight; place < 0 {
			return w.size
		}
	}
	return s.high
}

func (s *sizes) String() string {
	if s.low == s.high {
		return units.Bytes(s.low)
	}
	return units.Bytes(s.low) + " to " + units.Bytes(s.high)
}

// values cuts each value from a pool that is made once.
type values struct {
	sizes  sizes
	byKey  bool
	keys   keys.Range
	pool   []byte
	starts uint64
}

func newValues(s *Settings, seed uint64) *values {
	v := &values{sizes: s.sizes, byKey: s.sizePattern == "key", keys: s.Keys(), starts: 1}
	if !s.randomData {
		v.pool = bytes.Repeat([]byte{'x'}, s.sizes.high)
		return v
	}
	var secret [32]byte
	binary.LittleEndian.PutUint64(secret[:], seed)
	v.pool, v.starts = make([]byte, s.sizes.high+randomStarts), randomStarts
	_, _ = rand.NewChaCha8(secret).Read(v.pool)
	return v
}

func (v *values) pick(key uint64, random *splitmix.Rand) []byte {
	place := random.Float64()
	if v.byKey {
		place = float64(key-v.keys.First) / float64(max(v.keys.Len()-1, 1))
	}
	return v.pool[random.Below(v.starts):][:v.sizes.at(place)]
}
