package stats

import (
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
	"pgregory.net/rapid"
)

var someSamples = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) time.Duration {
	return time.Duration(math.Exp(rapid.Float64Range(math.Log(1e3), math.Log(3600e9)).Draw(t, "log")))
}), 1, 200)

func of(samples ...time.Duration) (h Histogram) {
	for _, sample := range samples {
		h.Record(sample)
	}
	return h
}

func TestPercentilesAreWithinOnePercentFromAMicrosecondToAnHour(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		samples := someSamples.Draw(t, "samples")
		h := of(samples...)
		slices.Sort(samples)
		for i, want := range samples {
			if got := h.Percentile(100 * float64(i+1) / float64(len(samples))); (got - want).Abs() > want/200 {
				t.Fatalf("sample %d reads %v, want %v", i, got, want)
			}
		}
		if h.Min() != samples[0] || h.Max() != samples[len(samples)-1] {
			t.Fatalf("extremes %v and %v are not exact", h.Min(), h.Max())
		}
	})
}

func TestMergingSubtractingAndEncodingKeepEveryBucket(t *testing.T) {
	buckets := func(h Histogram) []Bucket { return slices.Collect(h.Buckets()) }
	rapid.Check(t, func(t *rapid.T) {
		a, b := someSamples.Draw(t, "a"), someSamples.Draw(t, "b")
		whole, merged := of(slices.Concat(a, b)...), of(a...)
		merged.Add(of(b...))
		text, _ := merged.MarshalText()
		var read Histogram
		if err := read.UnmarshalText(text); err != nil {
			t.Fatal(err)
		}
		if !reflect.DeepEqual(buckets(read), buckets(whole)) || read.Min() != whole.Min() || read.Max() != whole.Max() || (read.Mean()-whole.Mean()).Abs() > 1 {
			t.Fatal("merged and read back, it is not the one histogram")
		}
		if !reflect.DeepEqual(buckets(whole.Since(of(a...))), buckets(of(b...))) {
			t.Fatal("the difference is not what was added")
		}
	})
}

func TestMicrosecondsSurviveOneSlowSample(t *testing.T) {
	h := of(append(slices.Repeat([]time.Duration{300 * time.Microsecond}, 999), 596*time.Millisecond)...)
	if h.Min() > h.Percentile(50) || h.Percentile(99.9) > 302*time.Microsecond || h.Percentile(100) != 596*time.Millisecond {
		t.Errorf("min %v, p50 %v, p99.9 %v, max %v", h.Min(), h.Percentile(50), h.Percentile(99.9), h.Max())
	}
}

func TestFiftyMillionSamplesKeepTheirTailInFlatMemory(t *testing.T) {
	var h Histogram
	for i := range 50_000_000 {
		h.Record(time.Millisecond + time.Duration(i/45_000_000)*time.Second)
	}
	if h.Percentile(90) > 2*time.Millisecond || h.Percentile(90.1) < 990*time.Millisecond || len(h.counts) > 2000 {
		t.Errorf("p90 %v, p90.1 %v, %d buckets", h.Percentile(90), h.Percentile(90.1), len(h.counts))
	}
}

func TestTheUnansweredRankLast(t *testing.T) {
	s := Stats{Latency: of(slices.Repeat([]time.Duration{time.Millisecond}, 97)...)}
	s.Requests.TimedOut, s.Requests.Unsent = 2, 1
	for p, want := range map[float64]time.Duration{97: time.Millisecond, 97.5: Never} {
		if got, _ := s.Percentile(p); got != want {
			t.Errorf("p%v = %v, want %v", p, got, want)
		}
	}
	if _, ok := (Stats{}).Percentile(50); ok {
		t.Error("nothing has a percentile")
	}
}

func FuzzUnmarshal(f *testing.F) {
	data, _ := of(time.Millisecond, time.Second).MarshalBinary()
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		var h Histogram
		if h.UnmarshalBinary(data) == nil && h.Clone().Percentile(50) > h.Max() {
			t.Error("the median is above the maximum")
		}
	})
}

// BenchmarkAddAndSubtract is why this package has a histogram of its own: what a shard does
// with each of its cells ten times a second, beside the same with HdrHistogram.
func BenchmarkAddAndSubtract(b *testing.B) {
	const samples = 1000
	sample := func(i int) time.Duration { return time.Duration(100+i*7%900) * time.Microsecond }
	b.Run("own", func(b *testing.B) {
		var cell, total Histogram
		for b.Loop() {
			for i := range samples {
				cell.Record(sample(i))
			}
			total.Add(cell)
			cell.Reset()
		}
	})
	b.Run("hdrhistogram", func(b *testing.B) {
		cell, total := hdr.New(1, int64(time.Hour), 2), hdr.New(1, int64(time.Hour), 2)
		for b.Loop() {
			for i := range samples {
				_ = cell.RecordValue(int64(sample(i)))
			}
			total.Merge(cell)
			cell.Reset()
		}
	})
}

func TestDeliveryRateLeavesOutAnEarlierBacklog(t *testing.T) {
	s := Stats{Deliveries: Deliveries{Expected: 1000, Received: 1000}, Delivered: 50_000}
	if got := s.DeliveryRate(10 * time.Second); got != 100 {
		t.Errorf("got %v a second", got)
	}
}
