// Package events reads and times replies that come as a stream of events.
package events

import "bytes"

// A Format is how a stream is cut into events.
type Format uint8

// The formats. Unknown is detected from the first line.
const (
	Unknown Format = iota
	ServerSent
	Lines
)

// A Decoder finds the events of a stream. It buffers no line, so lines may have any length.
type Decoder struct {
	Format Format

	state   lineState
	word    [len("\ufeffretry:")]byte // the start of a line, or an event's type
	size    uint8                     // of word
	afterCR bool                      // the last byte was CR, so skip an LF
	hasData bool
	failed  bool
}

type lineState uint8

const (
	inName lineState = iota
	beforeData
	inData
	inType
	ignoring
)

// A Piece is a part of an event's data, or its end. Data is valid until the next call.
type Piece struct {
	Data []byte
	End  bool
	// Error marks the end of a server-sent event of the type "error", or with a field of that name.
	Error bool
}

var lineFeed = []byte("\n")

// Next reads up to the next piece, and returns the rest. The piece is empty if data holds none.
func (d *Decoder) Next(data []byte) (piece Piece, rest []byte) {
	for len(data) > 0 && len(piece.Data) == 0 && !piece.End {
		c, afterCR, used := data[0], d.afterCR, 1
		switch d.afterCR = c == '\r'; {
		case c == '\n' && afterCR:
		case c == '\n' || c == '\r':
			piece = d.endLine()
		case d.state == beforeData && c == ' ':
			d.state = inData
		case d.state == inName && d.Format == Lines:
			if c != ' ' && c != '\t' {
				d.state, used = inData, 0
			}
		case d.state == inName:
			d.word[d.size] = c
			if d.size++; c == ':' || int(d.size) == len(d.word) {
				piece.Data = d.beginField()
			}
		case d.state == inType:
			if c != ' ' && int(d.size) < len(d.word) {
				d.word[d.size] = c
				d.size++
			}
		case d.state == ignoring:
			used = lineLength(data)
		default:
			used = lineLength(data)
			d.state, d.hasData, piece.Data = inData, true, data[:used]
		}
		data = data[used:]
	}
	return piece, data
}

// Close ends the stream, and with it the last event. midLine reports that this has no line break.
func (d *Decoder) Close() (piece Piece, midLine bool) {
	midLine = d.state == inData || d.state == beforeData
	if piece = d.endLine(); d.Format == ServerSent && !piece.End {
		piece = d.endLine()
	}
	return piece, midLine
}

// beginField takes the start of a line. It returns what that adds to the event's data.
func (d *Decoder) beginField() (data []byte) {
	start := bytes.TrimPrefix(d.word[:d.size], []byte("\ufeff"))
	d.size, d.state = 0, ignoring
	switch string(start) {
	case "data:":
		if d.hasData {
			data = lineFeed
		}
		d.state, d.hasData = beforeData, true
	case "event:":
		d.state = inType
	case "error:":
		d.hasData, d.failed = true, true
	case ":", "id:", "retry:":
	default:
		if d.Format == Unknown {
			d.Format, d.state, d.hasData = Lines, inData, true
			return start
		}
	}
	d.Format = ServerSent
	return data
}

func (d *Decoder) endLine() (piece Piece) {
	blank := d.state == inName && d.size == 0
	switch {
	case d.state == inType:
		d.failed = string(d.word[:d.size]) == "error"
	case d.state == inName && d.Format == ServerSent && string(d.word[:d.size]) == "data":
		d.hasData = true
	case d.state == inName && d.Format == Unknown && len(bytes.TrimSpace(d.word[:d.size])) > 0:
		piece.Data = d.beginField()
	}
	if d.state, d.size = inName, 0; blank || d.Format == Lines {
		piece.End, piece.Error = d.hasData, d.hasData && d.failed
		d.hasData, d.failed = false, false
	}
	return piece
}

func lineLength(data []byte) int {
	for _, end := range []byte("\n\r") {
		if i := bytes.IndexByte(data, end); i >= 0 {
			data = data[:i]
		}
	}
	return len(data)
}
