package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/knee/knee/engine/lazyregexp"
)

// A Place is the kind of text into which values are written. It decides their escaping.
type Place uint8

// The places.
const (
	Raw    Place = iota // no escaping
	URL                 // a path, and its query after ?
	Header              // a value with a control character is refused
	JSON                // escaped within quotes; elsewhere quoted unless it is valid JSON
	Form                // application/x-www-form-urlencoded
	XML
	// Argument is a word of a Redis command. It has no escaping, and braces are hash tags unless they name a placeholder.
	Argument
	FormValue // one value of a form, in which the text around placeholders is escaped too
	PartName  // a name in a multipart form, likewise
)

// QuotePartName escapes a name in a multipart form, as browsers do.
var QuotePartName = strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A").Replace

// literal escapes what the user typed only where it would break the request.
func (p Place) literal(text string) string {
	switch p {
	case URL:
		return escapeURL(text)
	case FormValue:
		return url.QueryEscape(text)
	case PartName:
		return QuotePartName(text)
	}
	return text
}

func escapeURL(text string) string {
	var escaped strings.Builder
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || strings.IndexByte("\"#<>\\^`{|}", c) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}

// An escaping is how a value is written at one point of a text.
type escaping uint8

const (
	rawText escaping = iota
	pathSegment
	queryValue
	headerValue
	jsonString
	jsonValue
	xmlText
	partName
	pathStart // a pathSegment with only the first slash before it

	// These are for {raw:NAME} in a URL.
	urlText
	wholeURL
)

// raw returns the escaping of {raw:NAME}, which changes only what would break the request.
func (s escaping) raw(place Place) escaping {
	switch {
	case s == pathStart:
		return wholeURL
	case place == URL:
		return urlText
	case s == headerValue, s == partName:
		return s
	}
	return rawText
}

// origin is what a link may have before its path, and the path's first slash.
var origin = lazyregexp.New(`^(?i:https?://[^/?#]*)?/?`)

// A cursor follows the literal text, to know the escaping at its end.
type cursor struct {
	place                      Place
	inQuery, inQuotes, escaped bool
	passed                     int // bytes of text, and placeholders
}

func (c *cursor) pass(text string) {
	c.passed += len(text)
	for _, b := range []byte(text) {
		c.inQuery = c.inQuery || b == '?'
		c.inQuotes = c.inQuotes != (b == '"' && !c.escaped)
		c.escaped = b == '\\' && !c.escaped
	}
}

func (c *cursor) escaping() escaping {
	switch {
	case c.place == Form, c.place == FormValue, c.place == URL && c.inQuery:
		return queryValue
	case c.place == PartName:
		return partName
	case c.place == URL && c.passed <= len("/"):
		return pathStart
	case c.place == URL:
		return pathSegment
	case c.place == Header:
		return headerValue
	case c.place == JSON && c.inQuotes:
		return jsonString
	case c.place == JSON:
		return jsonValue
	case c.place == XML:
		return xmlText
	}
	return rawText
}

func (s escaping) escape(value string) (string, error) {
	switch s {
	case pathSegment, pathStart:
		return url.PathEscape(value), nil
	case wholeURL:
		link, _, _ := strings.Cut(value, "#")
		return escapeURL(link[len(origin.FindString(link)):]), nil
	case urlText:
		return escapeURL(value), nil
	case partName:
		return QuotePartName(value), nil
	case queryValue:
		return url.QueryEscape(value), nil
	case xmlText:
		return html.EscapeString(value), nil
	case headerValue:
		if !httpguts.ValidHeaderFieldValue(value) {
			return "", errors.New("a value with a line break or another control character cannot go in a header")
		}
	case jsonString, jsonValue:
		if s == jsonValue && json.Valid([]byte(value)) {
			return value, nil
		}
		quoted, err := json.Marshal(value)
		if s == jsonString {
			quoted = quoted[1 : len(quoted)-1]
		}
		return string(quoted), err
	}
	return value, nil
}

// cells are escaped values, packed without pointers so that the garbage collector need not scan them.
type cells struct {
	text []byte
	ends []int
}

func (c *cells) add(value string, at escaping) error {
	escaped, err := at.escape(value)
	c.text = append(c.text, escaped...)
	c.ends = append(c.ends, len(c.text))
	return err
}

func (c *cells) count() uint64 { return uint64(len(c.ends)) }

func (c *cells) at(i uint64) []byte {
	start := 0
	if i > 0 {
		start = c.ends[i-1]
	}
	return c.text[start:c.ends[i]]
}
