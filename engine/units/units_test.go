package units

import (
	"fmt"
	"math"
	"testing"
	"time"
)

func check[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range append(bad, "", "-1", "NaN", "inf", "1e999", "0x10", "1,5", "ten") {
		if got, err := parse(text); err == nil {
			t.Errorf("%q gave %v; want an error", text, got)
		}
	}
}

func TestParsers(t *testing.T) {
	check(t, ParseCount, map[string]int64{
		"0": 0, "10k": 10_000, "1.5M": 1_500_000, "10_000": 10_000, "10,000": 10_000, " 1.1K ": 1100, "1e6": 1e6, "010": 10,
	}, "1.5", "1e18", "0,500", "10kb")
	check(t, ParseRate, map[string]float64{
		"0.5": 0.5, "600/m": 10, "10k/s": 10_000, "1/5s": 0.2, "3.6k / hour": 1, "200 rps": 200,
	}, "1/0s", "5/", "5/2", "5/week")
	check(t, ParseSize, map[string]int64{"64": 64, "2KB": 2048, "1.5 mb": 3 << 19, "1KiB": 1024}, "1.5", "2XB")
	check(t, ParseCapacity, map[string]int64{"3GB": 3e9, "0.5 GB": 5e8, "1GiB": 1 << 30})
	check(t, ParseDuration, map[string]time.Duration{
		"90": 90 * time.Second, "1h30m": 90 * time.Minute, "0": 0, "0.5": 500 * time.Millisecond,
		"312 µs": 312 * time.Microsecond, "5 min": 5 * time.Minute, "1d 2h": 26 * time.Hour,
	}, "1h30", "5x", "1000000d")
	check(t, ParseShare, map[string]float64{"10%": 0.1, "0.25": 0.25, "100 %": 1}, "10", "101%")
	check(t, ParseSwitch, map[string]bool{"TRUE": true, "no": false})
	check(t, func(text string) (string, error) {
		low, high, err := ParseRange(text, ParseDuration)
		return fmt.Sprint(low, high), err
	}, map[string]string{"500ms..1s": "500ms 1s", "2": "2s 2s"}, "2s..1s", "1s..", "..1s")
}

func TestFormatters(t *testing.T) {
	for _, c := range [][2]string{
		{Count(1699396), "1,699,396"}, {Count(-123456), "-123,456"}, {Count(999), "999"},
		{Number(0.5), "0.5"}, {Number(12.345), "12.3"}, {Number(99.96), "100"}, {Number(10), "10"}, {Number(math.NaN()), "-"},
		{Compact(7912), "7.91k"}, {Compact(999_700), "1M"},
		{Rate(7912.4), "7,912/s"}, {RateIn(true, 12.5), "750/min"},
		{Latency(312 * time.Microsecond), "312 µs"}, {Latency(-1400 * time.Microsecond), "-1.4 ms"}, {Latency(time.Hour), "3,600 s"},
		{Bytes(1000), "1,000 B"}, {Bytes(2048), "2 KB"}, {Bytes(3 << 19), "1.5 MB"},
		{Percent(0.005), "0.5%"}, {Percent(0.99999), "99.9%"}, {Percent(1), "100%"},
		{Duration(2 * time.Hour), "2h"}, {Duration(90 * time.Second), "1m30s"}, {Duration(10 * time.Minute), "10m"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"10k", "1.5M", "600/m", "2KB", "1h30m", "10%", "1e308g", "1,000.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(string) (float64, error){ParseNumber, ParseRate, ParseShare} {
			if value, err := parse(text); err == nil && (!(value >= 0) || math.IsInf(value, 0)) {
				t.Errorf("%q gave %v", text, value)
			}
		}
		for _, parse := range []func(string) (int64, error){ParseCount, ParseSize, ParseCapacity} {
			if n, err := parse(text); err == nil {
				if again, _ := parse(Count(n)); again != n {
					t.Errorf("%q gave %d, which reads back as %d", text, n, again)
				}
			}
		}
		if d, err := ParseDuration(text); err == nil {
			if again, err := ParseDuration(Duration(d)); err != nil || (again-d).Abs() > d/1e12 {
				t.Errorf("%q gave %v, which reads back as %v, %v", text, d, again, err)
			}
		}
	})
}
