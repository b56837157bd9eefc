// Package units reads quantities as people type them and writes them as people
// read them. No parser accepts a negative number, an infinity or a NaN.
package units

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// number matches 12, 1.5, .5, 1e6, 10_000, and 10,000 as knee itself writes it.
const number = `(?:[1-9]\d{0,2}(?:,\d{3})+|\d+(?:_\d+)*)(?:\.\d*)?(?:e[+-]?\d+)?|\.\d+`

var (
	quantity     = regexp.MustCompile(`^(` + number + `)\s*([a-z%µμ]*)$`)
	durationPart = regexp.MustCompile(`^(` + number + `)\s*([a-zµμ]+)\s*`)
	separators   = strings.NewReplacer("_", "", ",", "")

	decimal = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
	sizes   = byteUnits(1024)
	vendors = byteUnits(1000)
	shares  = map[string]float64{"": 1, "%": 0.01}
	spans   = timeUnits()
)

// maxWhole is the largest whole number that a float64 holds exactly.
const maxWhole = 1 << 53

func byteUnits(base float64) map[string]float64 {
	scales := map[string]float64{"": 1, "b": 1, "byte": 1, "bytes": 1}
	for i, prefix := range []string{"k", "m", "g", "t"} {
		scales[prefix] = math.Pow(base, float64(i+1))
		scales[prefix+"b"] = scales[prefix]
		scales[prefix+"ib"] = math.Pow(1024, float64(i+1))
	}
	return scales
}

func timeUnits() map[string]time.Duration {
	scales := map[string]time.Duration{}
	for span, names := range map[time.Duration]string{
		time.Nanosecond:  "ns",
		time.Microsecond: "us µs μs",
		time.Millisecond: "ms msec",
		time.Second:      "s sec secs second seconds",
		time.Minute:      "m min mins minute minutes",
		time.Hour:        "h hr hrs hour hours",
		24 * time.Hour:   "d day days",
	} {
		for name := range strings.FieldsSeq(names) {
			scales[name] = span
		}
	}
	return scales
}

func normal(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func digits(text string) (float64, bool) {
	value, err := strconv.ParseFloat(separators.Replace(text), 64)
	return value, err == nil
}

// scaled reads a number followed by one of the units in scales.
func scaled(text string, scales map[string]float64) (float64, bool) {
	parts := quantity.FindStringSubmatch(normal(text))
	if parts == nil {
		return 0, false
	}
	value, ok := digits(parts[1])
	scale, known := scales[parts[2]]
	value *= scale
	return value, ok && known && !math.IsInf(value, 0)
}

func refuse(text, kind, examples string) error {
	if strings.HasPrefix(normal(text), "-") {
		return fmt.Errorf("%.40q is negative: give %s such as %s", text, kind, examples)
	}
	return fmt.Errorf("%.40q is not %s: write it like %s", text, kind, examples)
}

func tooLarge(text string) error { return fmt.Errorf("%.40q is too large", text) }

// ParseNumber reads 12, 0.5, 10k, 1.5M or 10_000.
func ParseNumber(text string) (float64, error) {
	value, ok := scaled(text, decimal)
	if !ok {
		return 0, refuse(text, "a number", "0.5, 200 or 10k")
	}
	return value, nil
}

// ParseCount reads a whole number, such as 200, 10k or 1.5M.
func ParseCount(text string) (int64, error) {
	value, ok := scaled(text, decimal)
	whole := math.Round(value)
	switch {
	case !ok || math.Abs(value-whole) > 1e-12*whole:
		return 0, refuse(text, "a whole number", "200, 10k or 1.5M")
	case whole > maxWhole:
		return 0, tooLarge(text)
	}
	return int64(whole), nil
}

// ParseRate reads 500, 10k/s, 600/m or 1/5s, and returns it per second.
func ParseRate(text string) (float64, error) {
	amount, period, found := strings.Cut(strings.TrimSuffix(normal(text), "rps"), "/")
	value, ok := scaled(amount, decimal)
	span, known := spans[strings.TrimSpace(period)]
	if !found {
		span = time.Second
	} else if !known {
		span, _ = parseSpans(period)
	}
	if rate := value / span.Seconds(); ok && span > 0 && !math.IsInf(rate, 0) {
		return rate, nil
	}
	return 0, refuse(text, "a rate", "500, 10k or 600/m")
}

// ParseSize reads the size of a payload, in which KB is 1024 bytes.
func ParseSize(text string) (int64, error) { return parseBytes(text, sizes, "64, 2KB or 1MB") }

// ParseCapacity reads a size as vendors state it, in which KB is 1000 bytes.
func ParseCapacity(text string) (int64, error) { return parseBytes(text, vendors, "500MB or 3GB") }

func parseBytes(text string, scales map[string]float64, examples string) (int64, error) {
	value, ok := scaled(text, scales)
	switch {
	case !ok || value < 1000 && value != math.Round(value):
		return 0, refuse(text, "a size", examples)
	case value > maxWhole:
		return 0, tooLarge(text)
	}
	return int64(math.Round(value)), nil
}

// ParseDuration reads 500ms, 1h30m, 2d, or 90 for seconds.
func ParseDuration(text string) (time.Duration, error) {
	if span, ok := parseSpans(text); ok {
		return span, nil
	}
	if _, bare := digits(normal(text)); bare {
		if span, ok := parseSpans(text + "s"); ok {
			return span, nil
		}
	}
	return 0, refuse(text, "a duration", "500ms, 30s or 1h30m")
}

// parseSpans adds up numbers that each have a unit of time.
func parseSpans(text string) (time.Duration, bool) {
	total := 0.0
	for rest := normal(text); ; {
		parts := durationPart.FindStringSubmatch(rest)
		if parts == nil {
			return 0, false
		}
		value, ok := digits(parts[1])
		span, known := spans[parts[2]]
		total += value * float64(span)
		if !ok || !known || total > math.MaxInt64/2 {
			return 0, false
		}
		if rest = rest[len(parts[0]):]; rest == "" {
			return time.Duration(math.Round(total)), true
		}
	}
}

// ParseShare reads 10% or 0.1, up to the whole.
func ParseShare(text string) (float64, error) {
	value, ok := scaled(text, shares)
	if !ok || value > 1 {
		return 0, refuse(text, "a share", "10% or 0.1, up to 100%")
	}
	return value, nil
}

// ParseSwitch reads true, false, and their usual synonyms.
func ParseSwitch(text string) (bool, error) {
	switch normal(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true nor false", text)
}

// ParseRange reads LOW..HIGH, or one value that is both, with the given parser.
func ParseRange[T cmp.Ordered](text string, parse func(string) (T, error)) (low, high T, err error) {
	from, to, found := strings.Cut(text, "..")
	if low, err = parse(from); err != nil || !found {
		return low, low, err
	}
	if high, err = parse(to); err == nil && high < low {
		err = fmt.Errorf("%.40q runs backwards: write the lower end first", text)
	}
	return low, high, err
}
