package signalr

import "bytes"

const dataField = "data:"

// An eventDecoder keeps only the data of an event stream. It holds no line, so
// their length does not matter.
type eventDecoder struct {
	state   lineState
	matched int  // bytes of dataField at the start of the line
	afterCR bool // so a line feed ends no line
	hasData bool // in this event, so more is joined to it by a line feed
}

type lineState uint8

const (
	inName lineState = iota
	beforeData
	inData
	ignoring
)

// decode moves the data in p to its start, and returns its size.
func (d *eventDecoder) decode(p []byte) (n int) {
	for i := 0; i < len(p); i++ {
		c, afterCR := p[i], d.afterCR
		d.afterCR = c == '\r'
		switch {
		case c == '\n' && afterCR:
		case c == '\n' || c == '\r':
			blank := d.state == inName && d.matched == 0
			d.state, d.matched, d.hasData = inName, 0, d.hasData && !blank
		case d.state == ignoring:
		case d.state == inName && c != dataField[d.matched]:
			d.state = ignoring
		case d.state == inName:
			if d.matched++; d.matched == len(dataField) {
				if d.hasData {
					p[n] = '\n'
					n++
				}
				d.state, d.hasData = beforeData, true
			}
		case d.state == beforeData && c == ' ':
			d.state = inData
		default:
			size := lineLength(p[i:])
			n += copy(p[n:], p[i:i+size])
			d.state, i = inData, i+size-1
		}
	}
	return n
}

func lineLength(p []byte) int {
	for _, end := range []byte("\n\r") {
		if i := bytes.IndexByte(p, end); i >= 0 {
			p = p[:i]
		}
	}
	return len(p)
}
