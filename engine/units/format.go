package units

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// Count writes a whole number in full: 1,699,396.
func Count[T ~int | ~int64 | ~uint64](n T) string {
	return grouped(strconv.FormatInt(int64(n), 10))
}

func grouped(text string) string {
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Number writes three significant digits, or all the whole ones: 0.5, 12.3, 7,912.
func Number(value float64) string {
	size := math.Abs(value)
	switch {
	case math.IsNaN(size) || math.IsInf(size, 0):
		return "-"
	case size < 1e-9:
		return "0"
	case size >= 99.95:
		return grouped(strconv.FormatFloat(value, 'f', 0, 64))
	}
	text := strconv.FormatFloat(value, 'f', 2-int(math.Floor(math.Log10(size))), 64)
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}

// stepped writes value in the first unit in which it has at most three whole digits.
func stepped(value, base float64, names ...string) string {
	for len(names) > 1 && math.Abs(value) >= 999.5 {
		value, names = value/base, names[1:]
	}
	return Number(value) + names[0]
}

// Compact writes a number for a narrow place: 950, 7.91k, 1.5M.
func Compact(value float64) string { return stepped(value, 1000, "", "k", "M", "G", "T") }

// Rate writes a rate per second: 7,912/s.
func Rate(perSecond float64) string { return Number(perSecond) + "/s" }

// RateIn is Rate, or writes the same rate per minute: 750/min.
func RateIn(perMinute bool, perSecond float64) string {
	if perMinute {
		return Number(60*perSecond) + "/min"
	}
	return Rate(perSecond)
}

// Latency writes a short time: 312 µs, 14.2 ms, 2.5 s.
func Latency(d time.Duration) string {
	return stepped(float64(d)/float64(time.Microsecond), 1000, " µs", " ms", " s")
}

// Bytes writes a size in which KB is 1024: 64 B, 2 KB, 23.4 MB.
func Bytes[T ~int | ~int64 | ~uint64 | ~float64](n T) string {
	if size := math.Abs(float64(n)); size < 1024 {
		return Number(float64(n)) + " B"
	}
	return stepped(float64(n)/1024, 1024, " KB", " MB", " GB", " TB")
}

// Percent writes a share: 0.5%, 99.9%. Only the whole is written as 100%.
func Percent(share float64) string {
	if share < 1 {
		share = min(share, 0.999)
	}
	return Number(100*share) + "%"
}

// Duration writes a span exactly and as it would be typed: 500ms, 1m30s, 2h.
// Round it first for display.
func Duration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// Tidy is Exact without the noise that arithmetic leaves in the last digits.
func Tidy(value float64) string { return Exact(Rounded(value)) }

// Rounded keeps 13 significant digits.
func Rounded(value float64) float64 {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 13, 64), 64)
	return value
}

// Exact writes a number so that it reads back the same: 0.25, 1500.
func Exact(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// Plural writes a count and a noun that takes an s, as in "1,000 connections".
func Plural[T int | int64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}
