package protocol

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/knee/knee/engine/redact"
	"github.com/knee/knee/engine/units"
)

// The most of a message that a failure sample holds.
const (
	MaxHead = 2 << 10
	MaxBody = 1 << 10
)

// A Transcript is a request and what has come of its reply, for people to read. The
// engine copies it at once and masks its secrets, so its bytes may be scratch space.
type Transcript struct {
	Request, Reply Message
	// Secrets are those that the Description cannot list, such as a user's captured values.
	Secrets []string
}

// A Message is one side of a Transcript. Any part may be missing.
type Message struct {
	// Head is a first line, such as "GET /cart HTTP/1.1", and then a "Name: value" line for each header.
	Head []byte
	Body []byte // or its start
	Size int64  // of the whole body, if Body is only its start; -1 if that is not known
}

// A Transcriber is a Codec or a Caller that can show its failures.
type Transcriber interface {
	// Transcribe is called on the shard for a request in flight that is failing or timing
	// out: from within Fail, and perhaps after Closed. It is called only while the cause
	// lacks samples, so it may allocate. A run that samples successes also calls it for those.
	Transcribe(r *Request) Transcript
}

// A TranscribedError is an error of Dial that can show what the target said.
type TranscribedError struct {
	Err        error
	Transcribe func() Transcript
}

func (e *TranscribedError) Error() string { return e.Err.Error() }
func (e *TranscribedError) Unwrap() error { return e.Err }

// Masked returns the two messages as text that is safe to print.
func (t Transcript) Masked(d Description) (request, reply redact.Message) {
	return redact.Exchange(t.Request.text(), t.Reply.text(), d.Files, slices.Concat(t.Secrets, d.Secrets))
}

func (m Message) text() (text redact.Message) {
	text.Head, text.Body = string(m.Head), string(m.Body)
	if len(m.Head) > MaxHead {
		text.Head = redact.WholeWords(text.Head[:MaxHead]) + "…"
	}
	size := units.Bytes(max(m.Size, int64(len(m.Body))))
	if m.Size < 0 {
		size = "over " + size
	}
	switch {
	case len(m.Body) == 0 && m.Size > 0:
		text.Note = "a body of " + size + ", not kept"
	case len(m.Body) == 0:
	case !strings.HasPrefix(http.DetectContentType(m.Body), "text/"):
		// In binary data there is no telling where a secret is.
		text.Body, text.Note = "", "binary, "+size
	case m.Size < 0 || m.Size > int64(len(m.Body)):
		text.Body, text.Note = redact.WholeWords(text.Body), "the start of "+size
	}
	return text
}

// Clone returns a copy that shares nothing, with at most maxBody bytes of each body.
func (t Transcript) Clone(maxBody int) Transcript {
	start := func(m Message) Message {
		if m.Size == 0 {
			m.Size = int64(len(m.Body))
		}
		// One byte more shows that the head goes on.
		m.Head, m.Body = bytes.Clone(m.Head[:min(len(m.Head), MaxHead+1)]), bytes.Clone(m.Body[:min(len(m.Body), maxBody)])
		return m
	}
	return Transcript{Request: start(t.Request), Reply: start(t.Reply), Secrets: slices.Clone(t.Secrets)}
}

// A Trace is one thing that a traced workload has done: it has begun a part with a Title,
// sent a request, got a reply, or has a Note. Nothing in it is masked.
type Trace struct {
	Title      string
	Name       string // of the request, if it has one
	Transcript Transcript
	Latency    time.Duration // of the reply
	Note       Note
}

// A Note says what was captured, set or checked.
type Note struct {
	Text, Value string
	Secrets     []string // within Value
	Failed      bool
}
