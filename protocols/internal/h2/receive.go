package h2

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/net/http2"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/httphead"
)

// maxAcks limits the acks between two replies, against PING and SETTINGS floods.
const maxAcks = 100_000

var (
	errBadFrame  = errors.New("HTTP/2: the target sent a malformed frame")
	errBadWindow = errors.New("HTTP/2: the target broke the rules of flow control")
	errFlood     = errors.New("HTTP/2: the target floods pings or settings")
	errNoStatus  = errors.New("HTTP/2: the reply has no valid status")
	// errEarlyGoAway is a clean close, after which the engine waits before it connects again.
	errEarlyGoAway = fmt.Errorf("HTTP/2 GOAWAY before any request: %w", io.EOF)
)

type frame struct {
	kind    http2.FrameType
	flags   http2.Flags
	stream  uint32
	payload []byte
}

// A headerBlock is a HEADERS frame whose CONTINUATION frames are still to come.
type headerBlock struct {
	stream    uint32 // 0 when there is none
	endStream bool
	data      []byte
}

func readFrameHeader(data []byte) (f frame, length int) {
	f = frame{kind: http2.FrameType(data[3]), flags: http2.Flags(data[4]), stream: read31(data[5:])}
	return f, int(binary.BigEndian.Uint32(data) >> 8)
}

// read31 drops the reserved bit of a stream identifier or a window.
func read31(data []byte) uint32 { return binary.BigEndian.Uint32(data) & maxWindow }

func (c *conn) Receive(_ protocol.Conn, data []byte) (used int, err error) {
	for len(data)-used >= frameHeader && err == nil {
		f, length := readFrameHeader(data[used:])
		end := used + frameHeader + length
		if length > maxFrame {
			return used, errBadFrame
		}
		if end > len(data) {
			break
		}
		f.payload, used = data[used+frameHeader:end], end
		err = c.readFrame(f)
	}
	return used, err
}

func (c *conn) readFrame(f frame) error {
	switch {
	case !f.wellFormed(), (f.kind == http2.FrameContinuation) != (c.block.stream != 0):
		return errBadFrame
	case f.kind == http2.FramePriority, f.kind > http2.FrameContinuation:
		return nil
	case f.stream >= c.nextID, f.stream != 0 && f.stream%2 == 0, f.kind == http2.FramePushPromise:
		return httphead.ErrUnasked
	}
	switch f.kind {
	case http2.FrameData:
		return c.readData(f)
	case http2.FrameHeaders, http2.FrameContinuation:
		return c.readHeaders(f)
	case http2.FrameRSTStream:
		c.readReset(f)
		return nil
	case http2.FrameSettings:
		return c.readSettings(f)
	case http2.FramePing:
		return c.readPing(f)
	case http2.FrameGoAway:
		return c.readGoAway(f)
	default:
		return c.readWindowUpdate(f)
	}
}

func (f frame) wellFormed() bool {
	switch length := len(f.payload); f.kind {
	case http2.FrameData, http2.FrameHeaders, http2.FrameContinuation:
		return f.stream != 0
	case http2.FrameRSTStream:
		return f.stream != 0 && length == 4
	case http2.FrameSettings:
		return f.stream == 0 && length%6 == 0
	case http2.FramePing:
		return f.stream == 0 && length == 8
	case http2.FrameGoAway:
		return f.stream == 0 && length >= 8
	case http2.FrameWindowUpdate:
		return length == 4
	}
	return true
}

// content is the payload of DATA or HEADERS without its padding and priority.
func (f frame) content() ([]byte, error) {
	start, end := 0, len(f.payload)
	if f.flags.Has(http2.FlagDataPadded) {
		if start++; end > 0 {
			end -= int(f.payload[0])
		}
	}
	if f.kind == http2.FrameHeaders && f.flags.Has(http2.FlagHeadersPriority) {
		start += 5
	}
	if start > end {
		return nil, errBadFrame
	}
	return f.payload[start:end], nil
}

func (c *conn) readData(f frame) error {
	body, err := f.content()
	if err != nil {
		return err
	}
	c.consume(0, &c.received, len(f.payload))
	s := c.stream(f.stream)
	switch {
	case s == nil: // cancelled
		return nil
	case !s.inBody:
		return errNoStatus
	}
	switch more := s.exchange.Data(body); {
	case f.flags.Has(http2.FlagDataEndStream):
		c.endReply(s, true)
	case !more:
		c.endReply(s, false)
	default:
		c.consume(s.id, &s.received, len(f.payload))
	}
	return nil
}

// consume sends a WINDOW_UPDATE once half of a receive window is used.
func (c *conn) consume(stream uint32, received *int, n int) {
	if *received += n; *received >= receiveWindow/2 {
		c.write(http2.FrameWindowUpdate, stream, uint32(*received))
		*received = 0
	}
}

func (c *conn) readHeaders(f frame) (err error) {
	data := f.payload
	if f.kind == http2.FrameHeaders {
		if data, err = f.content(); err != nil {
			return err
		}
		c.block = headerBlock{stream: f.stream, endStream: f.flags.Has(http2.FlagHeadersEndStream), data: c.block.data[:0]}
	}
	complete := f.flags.Has(http2.FlagHeadersEndHeaders)
	switch {
	case f.stream != c.block.stream:
		return errBadFrame
	case len(c.block.data)+len(data) > httphead.MaxSize:
		return httphead.ErrTooLong
	case !complete || f.kind == http2.FrameContinuation:
		c.block.data = append(c.block.data, data...)
		data = c.block.data
	}
	if !complete {
		return nil
	}
	c.block.stream = 0
	s := c.stream(f.stream)
	if err := c.readFields(s, data); err != nil || s == nil {
		return err
	}
	s.inBody = s.status >= 200
	switch {
	case s.status == 0, c.block.endStream && !s.inBody:
		return errNoStatus
	case c.block.endStream:
		c.endReply(s, true)
	}
	return nil
}

// readFields decodes a block even for a closed stream, to keep the HPACK table in sync.
func (c *conn) readFields(s *stream, block []byte) error {
	for len(block) > 0 {
		f, rest, err := c.decoder.next(block)
		if err == nil && s != nil && len(f.name) > 0 {
			err = c.readField(s, f)
		}
		if err != nil {
			return err
		}
		block = rest
	}
	return nil
}

func (c *conn) readField(s *stream, f headerField) error {
	if s.headBytes += f.size(); s.headBytes > httphead.MaxSize {
		return httphead.ErrTooLong
	}
	if string(f.name) != ":status" {
		if s.status == 0 {
			return errNoStatus
		}
		return s.exchange.Field(f.name, f.value, Block{Trailers: s.inBody, Last: c.block.endStream})
	}
	status, ok := httphead.ParseStatus(f.value)
	if !ok || s.inBody {
		return errNoStatus
	}
	s.status = status
	s.exchange.Status(status)
	return nil
}

// endReply cancels the stream if either side has more to send on it.
func (c *conn) endReply(s *stream, complete bool) {
	c.acks = 0
	if !complete || len(s.unsent) > 0 {
		c.write(http2.FrameRSTStream, s.id, uint32(http2.ErrCodeCancel))
	}
	c.closeStream(s, s.exchange.End)
}

func (c *conn) readReset(f frame) {
	if s := c.stream(f.stream); s != nil {
		c.closeStream(s, func(r *protocol.Request) { s.exchange.Reset(r, http2.ErrCode(binary.BigEndian.Uint32(f.payload))) })
	}
}

func (c *conn) readGoAway(f frame) error {
	if code := http2.ErrCode(binary.BigEndian.Uint32(f.payload[4:])); code != http2.ErrCodeNo {
		return errors.New("HTTP/2 GOAWAY: " + CodeName(code))
	}
	lastProcessed := read31(f.payload)
	if lastProcessed == 0 {
		return errEarlyGoAway
	}
	c.link.Retire()
	c.resendAfter(lastProcessed)
	return nil
}

// Closed resends all requests if a GOAWAY said that none was processed.
func (c *conn) Closed(_ protocol.Conn, err error) {
	if errors.Is(err, errEarlyGoAway) {
		c.resendAfter(0)
	}
}

func (c *conn) resendAfter(lastProcessed uint32) {
	for _, id := range slices.Sorted(maps.Keys(c.streams)) {
		if s := c.streams[id]; id > lastProcessed {
			c.closeStream(s, s.exchange.Resend)
		}
	}
}

func (c *conn) readPing(f frame) error {
	if !f.flags.Has(http2.FlagPingAck) {
		return c.acknowledge(http2.FramePing, f.payload)
	}
	if !c.client.NoPings {
		c.probeAnswered()
	}
	return nil
}

func (c *conn) acknowledge(kind http2.FrameType, payload []byte) error {
	if c.acks++; c.acks > maxAcks {
		return errFlood
	}
	c.client.frames = appendFrame(c.client.frames[:0], kind, http2.FlagSettingsAck, 0, payload)
	c.link.Write(c.client.frames)
	return nil
}

func (c *conn) readSettings(f frame) error {
	if f.flags.Has(http2.FlagSettingsAck) {
		if c.client.NoPings {
			c.probeAnswered()
		}
		return nil
	}
	window := c.streamWindow
	for setting := range slices.Chunk(f.payload, 6) {
		switch id, value := readSetting(setting); id {
		case http2.SettingHeaderTableSize:
			c.encoder.setTableSize(value)
		case http2.SettingMaxConcurrentStreams:
			c.link.SetMaxInFlight(streamLimit(value))
		case http2.SettingInitialWindowSize:
			window = int64(value)
		}
	}
	if window > maxWindow {
		return errBadWindow
	}
	for _, s := range c.blocked {
		s.sendWindow += window - c.streamWindow
	}
	c.streamWindow = window
	err := c.acknowledge(http2.FrameSettings, nil)
	c.writeBlocked()
	return err
}

func (c *conn) readWindowUpdate(f frame) error {
	window := &c.sendWindow
	if f.stream != 0 {
		s := c.stream(f.stream)
		if s == nil || len(s.unsent) == 0 {
			return nil
		}
		window = &s.sendWindow
	}
	increment := int64(read31(f.payload))
	if *window += increment; increment == 0 || *window > maxWindow {
		return errBadWindow
	}
	c.writeBlocked()
	return nil
}

func (c *conn) writeBlocked() {
	if c.client.frames = c.appendBlocked(c.client.frames[:0], false); len(c.client.frames) > 0 {
		c.link.Write(c.client.frames)
	}
}
