// Package httphead holds what the heads of replies have in common in all versions of HTTP.
package httphead

import "errors"

// Limits on the headers of a reply.
const (
	MaxField = 64 << 10
	MaxSize  = 1 << 20 // with its interim replies and trailers
)

// Errors that close a connection.
var (
	ErrTooLong = errors.New("the reply's headers exceed 1 MB, or 64 KB in one")
	ErrUnasked = errors.New("the target sent a reply that nobody asked for")
)

// ParseStatus reads three digits.
func ParseStatus(text []byte) (status int, ok bool) {
	if len(text) != 3 {
		return 0, false
	}
	for _, c := range text {
		if c < '0' || c > '9' {
			return 0, false
		}
		status = status*10 + int(c-'0')
	}
	return status, status >= 100
}
