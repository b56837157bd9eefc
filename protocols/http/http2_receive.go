package http

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/net/http2"

	"github.com/knee/knee/internal/wire"
)

// maxAnswers bounds what a target can make knee write, and perhaps never read.
const maxAnswers = 100_000

var (
	errBadFrame    = errors.New("HTTP/2: the target sent a malformed frame")
	errBadWindow   = errors.New("HTTP/2: the target broke the rules of flow control")
	errFlood       = errors.New("HTTP/2: the target floods pings or settings")
	errNoStatus    = errors.New("HTTP/2: the reply has no valid status")
	errWrongLength = errors.New("HTTP/2: the body is not of the stated Content-Length")
	// errSpurned is a clean close, after which the engine waits before it connects again.
	errSpurned = fmt.Errorf("HTTP/2 GOAWAY before any request: %w", io.EOF)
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

func (h *http2Codec) Receive(_ wire.Conn, data []byte) (used int, err error) {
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
		err = h.readFrame(f)
	}
	return used, err
}

func (h *http2Codec) readFrame(f frame) error {
	switch {
	case !f.wellFormed(), (f.kind == http2.FrameContinuation) != (h.block.stream != 0):
		return errBadFrame
	case f.kind == http2.FramePriority, f.kind > http2.FrameContinuation:
		return nil
	case f.stream >= h.nextID, f.stream != 0 && f.stream%2 == 0, f.kind == http2.FramePushPromise:
		return errUnasked
	}
	switch f.kind {
	case http2.FrameData:
		return h.readData(f)
	case http2.FrameHeaders, http2.FrameContinuation:
		return h.readHeaders(f)
	case http2.FrameRSTStream:
		h.readReset(f)
		return nil
	case http2.FrameSettings:
		return h.readSettings(f)
	case http2.FramePing:
		return h.readPing(f)
	case http2.FrameGoAway:
		return h.readGoAway(f)
	default:
		return h.readWindowUpdate(f)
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

func (h *http2Codec) readData(f frame) error {
	body, err := f.content()
	if err != nil {
		return err
	}
	h.consume(0, &h.received, len(f.payload))
	s := h.streams[f.stream]
	switch {
	case s == nil: // cancelled
		return nil
	case !s.inBody:
		return errNoStatus
	}
	s.reply.takeBody(body)
	s.missing -= int64(len(body))
	if f.flags.Has(http2.FlagDataEndStream) {
		h.endReply(s)
	} else {
		h.consume(s.id, &s.received, len(f.payload))
	}
	return nil
}

// consume opens a receive window again once half of it is used.
func (h *http2Codec) consume(stream uint32, received *int, n int) {
	if *received += n; *received >= receiveWindow/2 {
		h.write(http2.FrameWindowUpdate, stream, uint32(*received))
		*received = 0
	}
}

func (h *http2Codec) readHeaders(f frame) (err error) {
	data := f.payload
	if f.kind == http2.FrameHeaders {
		if data, err = f.content(); err != nil {
			return err
		}
		h.block = headerBlock{stream: f.stream, endStream: f.flags.Has(http2.FlagHeadersEndStream), data: h.block.data[:0]}
	}
	complete := f.flags.Has(http2.FlagHeadersEndHeaders)
	switch {
	case f.stream != h.block.stream:
		return errBadFrame
	case len(h.block.data)+len(data) > maxHeaders:
		return errLongHeaders
	case !complete || f.kind == http2.FrameContinuation:
		h.block.data = append(h.block.data, data...)
		data = h.block.data
	}
	if !complete {
		return nil
	}
	h.block.stream = 0
	s := h.streams[f.stream]
	if err := h.readFields(s, data); err != nil || s == nil {
		return err
	}
	s.inBody = s.reply.status >= 200
	switch {
	case s.reply.status == 0, h.block.endStream && !s.inBody:
		return errNoStatus
	case h.block.endStream:
		h.endReply(s)
	}
	return nil
}

// readFields decodes a block even for a stream that has gone, to keep the table in step.
func (h *http2Codec) readFields(s *stream, block []byte) error {
	for len(block) > 0 {
		f, rest, err := h.decoder.next(block)
		if err == nil && s != nil && len(f.name) > 0 {
			err = h.readField(s, f)
		}
		if err != nil {
			return err
		}
		block = rest
	}
	return nil
}

func (h *http2Codec) readField(s *stream, f headerField) error {
	if s.headBytes += f.size(); s.headBytes > maxHeaders {
		return errLongHeaders
	}
	switch {
	case string(f.name) == ":status":
		status, ok := parseStatus(f.value)
		if !ok || s.inBody {
			return errNoStatus
		}
		s.reply.begin(s.reply.request, status)
		s.hasLength = false
	case string(f.name) == "content-length" && !s.inBody:
		if s.missing, s.hasLength = parseLength(f.value, 10); !s.hasLength {
			return errBadLength
		}
	case h.worker.readsHeaders(&s.reply):
		if r := h.worker.shard.Find(s.requestID); r != nil {
			h.worker.takeHeader(&s.reply, r, f.name, f.value)
		}
	}
	return nil
}

func (h *http2Codec) endReply(s *stream) {
	h.answers = 0
	if len(s.unsent) > 0 { // the target answered without waiting for the body
		h.write(http2.FrameRSTStream, s.id, uint32(http2.ErrCodeCancel))
	}
	h.closeStream(s, func(r *wire.Request) {
		if s.hasLength && s.missing != 0 && !s.reply.hasNoBody() {
			h.worker.shard.Fail(r, errWrongLength.Error())
		} else {
			h.worker.conclude(&s.reply, r)
		}
	})
}

func (h *http2Codec) readReset(f frame) {
	s, code := h.streams[f.stream], http2.ErrCode(binary.BigEndian.Uint32(f.payload))
	switch {
	case s == nil:
	case code == http2.ErrCodeRefusedStream && s.reply.status == 0:
		h.closeStream(s, h.worker.resend)
	default:
		h.closeStream(s, func(r *wire.Request) { h.worker.shard.Fail(r, "HTTP/2 stream reset: "+codeName(code)) })
	}
}

// codeName groups the codes that the protocol does not define.
func codeName(code http2.ErrCode) string {
	if code > http2.ErrCodeHTTP11Required {
		return "unknown code"
	}
	return code.String()
}

func (h *http2Codec) readGoAway(f frame) error {
	if code := http2.ErrCode(binary.BigEndian.Uint32(f.payload[4:])); code != http2.ErrCodeNo {
		return errors.New("HTTP/2 GOAWAY: " + codeName(code))
	}
	lastProcessed := read31(f.payload)
	if lastProcessed == 0 {
		return errSpurned
	}
	h.conn.Retire()
	h.resendAfter(lastProcessed)
	return nil
}

// Closed sends everything again if the target has said that it took nothing.
func (h *http2Codec) Closed(_ wire.Conn, err error) {
	if errors.Is(err, errSpurned) {
		h.resendAfter(0)
	}
}

func (h *http2Codec) resendAfter(lastProcessed uint32) {
	for _, id := range slices.Sorted(maps.Keys(h.streams)) {
		if id > lastProcessed {
			h.closeStream(h.streams[id], h.worker.resend)
		}
	}
}

func (h *http2Codec) readPing(f frame) error {
	if !f.flags.Has(http2.FlagPingAck) {
		return h.acknowledge(http2.FramePing, f.payload)
	}
	h.probing = false
	if read31(f.payload) == uploadPing && h.unconfirmed >= uploadStride {
		h.unconfirmed -= uploadStride
		h.writeBlocked()
	}
	return nil
}

func (h *http2Codec) acknowledge(kind http2.FrameType, payload []byte) error {
	if h.answers++; h.answers > maxAnswers {
		return errFlood
	}
	h.worker.frames = appendFrame(h.worker.frames[:0], kind, http2.FlagSettingsAck, 0, payload)
	h.conn.Write(h.worker.frames)
	return nil
}

func (h *http2Codec) readSettings(f frame) error {
	if f.flags.Has(http2.FlagSettingsAck) {
		return nil
	}
	window := h.streamWindow
	for setting := range slices.Chunk(f.payload, 6) {
		switch id, value := readSetting(setting); id {
		case http2.SettingHeaderTableSize:
			h.encoder.setTableSize(value)
		case http2.SettingMaxConcurrentStreams:
			h.conn.SetWindow(streamLimit(value))
		case http2.SettingInitialWindowSize:
			window = int64(value)
		}
	}
	if window > maxWindow {
		return errBadWindow
	}
	for _, s := range h.blocked {
		s.sendWindow += window - h.streamWindow
	}
	h.streamWindow = window
	err := h.acknowledge(http2.FrameSettings, nil)
	h.writeBlocked()
	return err
}

func (h *http2Codec) readWindowUpdate(f frame) error {
	window := &h.sendWindow
	if f.stream != 0 {
		s := h.streams[f.stream]
		if s == nil || len(s.unsent) == 0 {
			return nil
		}
		window = &s.sendWindow
	}
	increment := int64(read31(f.payload))
	if *window += increment; increment == 0 || *window > maxWindow {
		return errBadWindow
	}
	h.writeBlocked()
	return nil
}

func (h *http2Codec) writeBlocked() {
	if h.worker.frames = h.appendBlocked(h.worker.frames[:0]); len(h.worker.frames) > 0 {
		h.conn.Write(h.worker.frames)
	}
}
