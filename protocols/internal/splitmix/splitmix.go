// Package splitmix is the SplitMix64 generator. Unlike math/rand's, its whole state is one
// number, so a request can carry a seed and start a generator at no cost.
package splitmix

import "math/bits"

// A Rand is the generator's state. Convert a seed to start one.
type Rand uint64

// Uint64 returns the next number.
func (s *Rand) Uint64() uint64 {
	*s += 0x9e3779b97f4a7c15
	z := uint64(*s)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Below returns a number from 0 to n-1. An n of 0 stands for 2^64.
func (s *Rand) Below(n uint64) uint64 {
	if n == 0 {
		return s.Uint64()
	}
	high, _ := bits.Mul64(s.Uint64(), n)
	return high
}

// Float64 returns a number in [0, 1).
func (s *Rand) Float64() float64 { return float64(s.Uint64()>>11) / (1 << 53) }
