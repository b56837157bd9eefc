package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Place is the kind of text into which values are written. It decides their escaping.
type Place uint8

// The places.
const (
	Raw    Place = iota // no escaping
	URL                 // a path, and its query after ?
	Header              // a value with a control character is refused
	JSON                // within quotes or as a value of its own, as the text has it
	Form                // application/x-www-form-urlencoded
	XML
	// Redis has no escaping, and its braces are hash tags unless they name a placeholder.
	Redis
)

// literal escapes what the user typed only where it would break the request.
func (p Place) literal(text string) string {
	if p != URL {
		return text
	}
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
)

// A cursor follows the literal text, to know the escaping at its end.
type cursor struct {
	place                      Place
	inQuery, inQuotes, escaped bool
}

func (c *cursor) pass(text string) {
	for _, b := range []byte(text) {
		c.inQuery = c.inQuery || b == '?'
		c.inQuotes = c.inQuotes != (b == '"' && !c.escaped)
		c.escaped = b == '\\' && !c.escaped
	}
}

func (c *cursor) escaping() escaping {
	switch {
	case c.place == Form, c.place == URL && c.inQuery:
		return queryValue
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
	case pathSegment:
		return url.PathEscape(value), nil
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

// cells are values escaped in one way, packed so that the collector has nothing to follow.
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
