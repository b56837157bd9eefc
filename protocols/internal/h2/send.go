package h2

import (
	"encoding/binary"
	"slices"

	"golang.org/x/net/http2"

	"github.com/knee/knee/engine/protocol"
)

func (c *conn) Send(buf []byte, r *protocol.Request) []byte {
	s := c.client.takeStream()
	q := s.exchange.Begin(r)
	if q.Head == nil {
		c.client.spare = append(c.client.spare, s)
		return buf
	}
	if q.Last {
		c.link.Retire()
	}
	s.id, s.requestID, s.sendWindow = c.nextID, r.ID, c.streamWindow
	c.streams[s.id], *c.cached(s.id) = s, s
	c.nextID += 2
	buf = appendHeaders(buf, s.id, c.headerBlock(&q, r), len(q.Body) == 0 && !q.AlwaysData)
	if len(q.Body) == 0 {
		if q.AlwaysData {
			buf = appendFrame(buf, http2.FrameData, http2.FlagDataEndStream, s.id, nil)
		}
		return buf
	}
	s.unsent, s.shared = q.Body, q.FixedBody
	if len(c.blocked) == 0 {
		buf = c.appendBody(buf, s, true)
	}
	if len(s.unsent) > 0 {
		if !q.FixedBody {
			s.ownBody = append(s.ownBody[:0], s.unsent...)
			s.unsent = s.ownBody
		}
		c.blocked = append(c.blocked, s)
		buf = c.appendBlocked(buf, true)
	}
	return buf
}

func appendHeaders(buf []byte, stream uint32, block []byte, endStream bool) []byte {
	kind, flags := http2.FrameHeaders, http2.Flags(0)
	if endStream {
		flags = http2.FlagHeadersEndStream
	}
	for len(block) > maxFrame {
		buf = appendFrame(buf, kind, flags, stream, block[:maxFrame])
		kind, flags, block = http2.FrameContinuation, 0, block[maxFrame:]
	}
	return appendFrame(buf, kind, flags|http2.FlagHeadersEndHeaders, stream, block)
}

// appendBody writes as much of a stream's body as the target's windows allow. Outside
// Send it may write buf to the link, and return it empty.
func (c *conn) appendBody(buf []byte, s *stream, inSend bool) []byte {
	for {
		n := min(int64(len(s.unsent)), maxFrame, s.sendWindow, c.sendWindow, maxUnconfirmed-c.unconfirmed)
		if n <= 0 {
			return buf
		}
		var flags http2.Flags
		if n == int64(len(s.unsent)) {
			flags = http2.FlagDataEndStream
		}
		switch buf = appendFrameHeader(buf, http2.FrameData, flags, s.id, int(n)); {
		case !s.shared:
			buf = append(buf, s.unsent[:n]...)
		case inSend:
			buf = c.client.Shard.AppendShared(buf, s.unsent[:n])
		default:
			c.link.Write(buf)
			c.link.WriteShared(s.unsent[:n])
			buf = buf[:0]
		}
		s.unsent, s.sendWindow, c.sendWindow = s.unsent[n:], s.sendWindow-n, c.sendWindow-n
		if c.unconfirmed += n; c.unconfirmed%uploadProbeEvery < n {
			buf = c.appendProbe(buf, uploadProbeEvery)
		}
	}
}

// appendBlocked appends the bodies that were waiting for flow control, oldest first.
func (c *conn) appendBlocked(buf []byte, inSend bool) []byte {
	if c.sendWindow <= 0 {
		return buf
	}
	c.blocked = slices.DeleteFunc(c.blocked, func(s *stream) bool {
		buf = c.appendBody(buf, s, inSend)
		return len(s.unsent) == 0
	})
	return buf
}

func appendFrame(buf []byte, kind http2.FrameType, flags http2.Flags, stream uint32, payload []byte) []byte {
	return append(appendFrameHeader(buf, kind, flags, stream, len(payload)), payload...)
}

func appendFrameHeader(buf []byte, kind http2.FrameType, flags http2.Flags, stream uint32, length int) []byte {
	buf = binary.BigEndian.AppendUint32(buf, uint32(length)<<8|uint32(kind))
	return binary.BigEndian.AppendUint32(append(buf, byte(flags)), stream)
}

// appendNumbers writes a frame whose payload is numbers of four bytes.
func appendNumbers(buf []byte, kind http2.FrameType, stream uint32, numbers ...uint32) []byte {
	payload := make([]byte, 0, 8)
	for _, n := range numbers {
		payload = binary.BigEndian.AppendUint32(payload, n)
	}
	return appendFrame(buf, kind, 0, stream, payload)
}
