package cookie

import (
	"bytes"
	"math"
	"slices"
	"time"
)

// A setCookie is a parsed Set-Cookie header. Its slices point into the header.
type setCookie struct {
	name, value, domain, path []byte
	expires                   int64 // in Unix milliseconds
	secure                    bool
}

// parse follows section 5.2. Like browsers and curl it also refuses control characters,
// which would break the request that carries them.
func parse(header []byte, now time.Time) (s setCookie, ok bool) {
	pair, attributes, _ := bytes.Cut(header, []byte(";"))
	s.name, s.value = cutPair(pair)
	if len(s.name) == 0 || bytes.IndexByte(pair, '=') < 0 || len(s.name)+len(s.value) > maxSize || slices.ContainsFunc(pair, isControl) {
		return s, false
	}
	s.expires = math.MaxInt64
	hasMaxAge := false
	for attribute := range bytes.SplitSeq(attributes, []byte(";")) {
		switch name, value := cutPair(attribute); {
		case equalFold(name, "expires") && !hasMaxAge:
			if date, ok := parseDate(value); ok {
				s.expires = date.UnixMilli()
			}
		case equalFold(name, "max-age"):
			digits, negative := bytes.CutPrefix(value, []byte("-"))
			if seconds, rest, ok := cutNumber(digits, 1, len(digits)); ok && len(rest) == 0 {
				if s.expires, hasMaxAge = math.MinInt64, true; !negative && seconds > 0 {
					s.expires = now.UnixMilli() + 1000*int64(seconds)
				}
			}
		case equalFold(name, "domain") && len(value) > 0:
			s.domain = bytes.TrimPrefix(value, []byte("."))
		case equalFold(name, "path"):
			if s.path = nil; bytes.HasPrefix(value, root) {
				s.path = value
			}
		case equalFold(name, "secure"):
			s.secure = true
		}
	}
	return s, len(s.path) <= maxSize
}

func isControl(c byte) bool { return c < ' ' && c != '\t' || c == 0x7f }

func trim(text []byte) []byte { return bytes.Trim(text, " \t") }

func cutPair(text []byte) (name, value []byte) {
	name, value, _ = bytes.Cut(text, []byte("="))
	return trim(name), trim(value)
}

func equalFold(text []byte, lower string) bool {
	if len(text) != len(lower) {
		return false
	}
	for i, c := range text {
		if c != lower[i] && (c < 'A' || c > 'Z' || c|0x20 != lower[i]) {
			return false
		}
	}
	return true
}

// cutNumber reads the leading digits, of which there must be from least to most.
func cutNumber(text []byte, least, most int) (number int, rest []byte, ok bool) {
	n := 0
	for ; n < len(text) && '0' <= text[n] && text[n] <= '9'; n++ {
		number = int(min(int64(number)*10+int64(text[n]-'0'), math.MaxInt32))
	}
	return number, text[n:], least <= n && n <= most
}

var months = []string{"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"}

// parseDate follows section 5.1.1, which takes the parts of a date in any order.
func parseDate(text []byte) (time.Time, bool) {
	var clock [3]int
	hasClock, day, month, year := false, -1, 0, -1
	for token := range bytes.FieldsFuncSeq(text, isDateDelimiter) {
		if parts, ok := parseClock(token); ok && !hasClock {
			clock, hasClock = parts, true
		} else if n, _, ok := cutNumber(token, 1, 2); ok && day < 0 {
			day = n
		} else if i := slices.IndexFunc(months, func(m string) bool { return equalFold(token[:min(3, len(token))], m) }); i >= 0 && month == 0 {
			month = i + 1
		} else if n, _, ok := cutNumber(token, 2, 4); ok && year < 0 {
			year = n
		}
	}
	switch {
	case 0 <= year && year < 70:
		year += 2000
	case 70 <= year && year < 100:
		year += 1900
	}
	date := time.Date(year, time.Month(month), day, clock[0], clock[1], clock[2], 0, time.UTC)
	hour, minute, second := date.Clock()
	// time.Date normalizes parts that are out of range, so check that none has changed.
	return date, hasClock && month > 0 && year >= 1601 && date.Day() == day && clock == [3]int{hour, minute, second}
}

func isDateDelimiter(r rune) bool {
	return r == '\t' || ' ' <= r && r <= '/' || ';' <= r && r <= '@' || '[' <= r && r <= '`' || '{' <= r && r <= '~'
}

func parseClock(token []byte) (clock [3]int, ok bool) {
	for i := range clock {
		if clock[i], token, ok = cutNumber(token, 1, 2); ok && i < 2 {
			token, ok = bytes.CutPrefix(token, []byte(":"))
		}
		if !ok {
			break
		}
	}
	return clock, ok
}
