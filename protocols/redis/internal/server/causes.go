package server

import (
	"bytes"

	"github.com/knee/knee/engine/protocol"
)

// HasCode reports whether an error reply begins with the word code.
func HasCode(message []byte, code string) bool {
	word, _, _ := bytes.Cut(message, []byte(" "))
	return string(word) == code
}

// ErrorGrouper turns error replies into causes that group together. It allocates only
// when a cause differs from the one before.
type ErrorGrouper struct {
	scratch []byte
	last    string
}

// Cause returns the server's message without what differs between requests: the
// arguments that it echoes, and the numbers in a key that it quotes.
func (g *ErrorGrouper) Cause(message []byte) string {
	message, _, _ = bytes.Cut(message, []byte(", with args beginning with"))
	switch {
	case len(message) == 0:
		return "an error reply without a message"
	case HasCode(message, "MOVED"), HasCode(message, "ASK"):
		return "MOVED: the target is a node of a cluster, and knee does not route for it (see --cluster)"
	case HasCode(message, "NOAUTH"):
		return string(message) + " (see --password, --password-file and --password-env)"
	}
	if bytes.HasSuffix(message, []byte("' key")) || bytes.HasSuffix(message, []byte("' channel")) {
		message = g.withoutNumbers(message)
	}
	if string(message) != g.last {
		g.last = string(message)
	}
	return g.last
}

// withoutNumbers writes N for each number after the first quote.
func (g *ErrorGrouper) withoutNumbers(message []byte) []byte {
	isDigit := func(b byte) bool { return b-'0' <= 9 }
	quoted := bytes.IndexByte(message, '\'') + 1
	g.scratch = append(g.scratch[:0], message[:quoted]...)
	for i := quoted; i < len(message); i++ {
		if !isDigit(message[i]) {
			g.scratch = append(g.scratch, message[i])
		} else if !isDigit(message[i-1]) {
			g.scratch = append(g.scratch, 'N')
		}
	}
	return g.scratch
}

// Explain words an error from before the load. Unlike protocol.Cause, it does not take every
// time-out for a slow connect.
func Explain(err error) string {
	if isTimeout(err) {
		return "no answer in time"
	}
	return protocol.Cause(err)
}
