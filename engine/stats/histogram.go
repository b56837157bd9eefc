// Package stats holds the figures of a run. Every type in it merges by adding,
// and a window is the difference of two cumulative readings.
package stats

import (
	"iter"
	"math"
	"math/bits"
	"slices"
	"time"
)

const (
	octaveBits = 7
	octave     = 1 << octaveBits // buckets per doubling, so each is under 0.8% wide
	longest    = 1<<46 - 1       // about 19 hours; longer samples share the last bucket
)

// A Histogram counts durations in log-linear buckets, as HdrHistogram does. It
// stores only the octaves between its least and greatest sample, at most 40 KB.
// The zero value is empty. A copy shares its buckets: Clone before changing one.
type Histogram struct {
	first    int // the bucket that counts[0] stands for
	counts   []int64
	count    int64
	sum      float64
	min, max time.Duration
}

// A Bucket counts the samples from Low to High inclusive.
type Bucket struct {
	Low, High time.Duration
	Count     int64
}

func bucketOf(d time.Duration) int {
	v := uint64(min(d, longest))
	shift := max(bits.Len64(v)-octaveBits-1, 0)
	return shift<<octaveBits + int(v>>shift)
}

func boundsOf(bucket int) (low, high time.Duration) {
	shift := max(bucket>>octaveBits-1, 0)
	low = time.Duration(bucket-shift<<octaveBits) << shift
	return low, low + 1<<shift - 1
}

// Record adds one sample. A negative one, which only clock error makes, counts as 0.
func (h *Histogram) Record(d time.Duration) {
	d = max(d, 0)
	bucket := bucketOf(d)
	if uint(bucket-h.first) >= uint(len(h.counts)) {
		h.cover(bucket, bucket)
	}
	h.counts[bucket-h.first]++
	if h.count == 0 || d < h.min {
		h.min = d
	}
	h.max = max(h.max, d)
	h.count++
	h.sum += float64(d)
}

// With returns a copy of h that has n more samples of d.
func (h Histogram) With(n int64, d time.Duration) Histogram {
	if n <= 0 {
		return h
	}
	var more Histogram
	more.Record(d)
	more.counts[bucketOf(more.max)-more.first], more.count, more.sum = n, n, float64(n)*more.sum
	more.Add(h)
	return more
}

// cover extends the stored range, by whole octaves, over the given buckets.
func (h *Histogram) cover(low, high int) {
	low, high = low&^(octave-1), high|(octave-1)
	if len(h.counts) == 0 {
		h.first = low
	}
	low, high = min(low, h.first), max(high, h.first+len(h.counts)-1)
	if high-low+1 == len(h.counts) {
		return
	}
	counts := make([]int64, high-low+1)
	copy(counts[h.first-low:], h.counts)
	h.first, h.counts = low, counts
}

// Add merges other into h.
func (h *Histogram) Add(other Histogram) {
	if other.count == 0 {
		return
	}
	low, high := bucketOf(other.min), bucketOf(other.max)
	h.cover(low, high)
	into := h.counts[low-h.first:]
	for i, n := range other.counts[low-other.first : high-other.first+1] {
		into[i] += n
	}
	if h.count == 0 || other.min < h.min {
		h.min = other.min
	}
	h.max = max(h.max, other.max)
	h.count += other.count
	h.sum += other.sum
}

// Since returns what h has gained over an earlier reading of the same histogram.
// The least and greatest sample of the result are exact only to a bucket.
func (h Histogram) Since(earlier Histogram) Histogram {
	if h.count <= earlier.count {
		return Histogram{}
	}
	gained := Histogram{first: h.first, counts: slices.Clone(h.counts), sum: h.sum - earlier.sum}
	for i, n := range earlier.counts {
		if at := earlier.first + i - h.first; uint(at) < uint(len(gained.counts)) {
			gained.counts[at] = max(gained.counts[at]-n, 0)
		}
	}
	gained.recount(h.min, h.max)
	return gained
}

// recount derives the count and extremes from the buckets, within the given bounds.
func (h *Histogram) recount(least, greatest time.Duration) {
	for b := range h.Buckets() {
		if h.count == 0 {
			h.min = min(max(b.Low, least), b.High)
		}
		h.max = max(min(b.High, greatest), b.Low)
		h.count += b.Count
	}
	h.max = max(h.max, h.min)
}

// Clone returns a copy that shares nothing with h.
func (h Histogram) Clone() Histogram {
	var clone Histogram
	clone.Add(h)
	return clone
}

// Reset empties h and keeps its memory.
func (h *Histogram) Reset() {
	clear(h.counts)
	*h = Histogram{first: h.first, counts: h.counts}
}

// Count returns the number of samples.
func (h Histogram) Count() int64 { return h.count }

// Seconds returns the sum of the samples.
func (h Histogram) Seconds() float64 { return h.sum / float64(time.Second) }

// Min returns the least sample, or 0 if there is none.
func (h Histogram) Min() time.Duration { return h.min }

// Max returns the greatest sample, or 0 if there is none.
func (h Histogram) Max() time.Duration { return h.max }

// Mean returns the mean of the samples, or 0 if there is none.
func (h Histogram) Mean() time.Duration {
	if h.count == 0 {
		return 0
	}
	return min(max(time.Duration(math.Round(h.sum/float64(h.count))), h.min), h.max)
}

// deviation returns the standard deviation, in seconds.
func (h Histogram) deviation() float64 {
	var squares float64
	mean := h.Mean()
	for b := range h.Buckets() {
		off := (min(max(mean, b.Low), b.High) - mean).Seconds()
		squares += off * off * float64(b.Count)
	}
	return math.Sqrt(squares / float64(h.count))
}

// Percentile returns the sample that p percent (0 to 100) do not exceed, or 0
// if there is none.
func (h Histogram) Percentile(p float64) time.Duration {
	return h.atRank(rankOf(p, h.count))
}

// rankOf is the nearest-rank rule. The epsilon keeps 99.9% of 1,000 at 999.
func rankOf(p float64, count int64) int64 {
	return max(int64(math.Ceil(p/100*float64(count)-1e-6)), 1)
}

func (h Histogram) atRank(rank int64) time.Duration {
	if rank >= h.count {
		return h.max
	}
	for b := range h.Buckets() {
		if rank -= b.Count; rank <= 0 {
			return min(max((b.Low+b.High)/2, h.min), h.max)
		}
	}
	return h.max
}

// CountAbove returns the number of samples in buckets wholly above limit.
func (h Histogram) CountAbove(limit time.Duration) int64 {
	var above int64
	for b := range h.Buckets() {
		if b.Low > limit {
			above += b.Count
		}
	}
	return above
}

// Buckets yields the buckets that hold samples, fastest first.
func (h Histogram) Buckets() iter.Seq[Bucket] {
	return func(yield func(Bucket) bool) {
		for i, n := range h.counts {
			if n == 0 {
				continue
			}
			low, high := boundsOf(h.first + i)
			if !yield(Bucket{low, high, n}) {
				return
			}
		}
	}
}
