package http

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/net/http2"

	"github.com/knee/knee/internal/dial"
	"github.com/knee/knee/internal/wire"
)

const (
	frameHeader   = 9
	maxFrame      = 16 << 10 // the protocol's default, both ways
	defaultWindow = 65535
	maxWindow     = 1<<31 - 1
	// receiveWindow is so large that knee never slows a reply. It costs no memory,
	// since bodies are passed over as they come.
	receiveWindow = 1 << 30
	// A target's windows may far exceed what it has read, and the difference would
	// pile up here. So a ping follows each stride of bodies, and only so much goes
	// ahead of the answers.
	uploadStride = 4 << 20
	uploadAhead  = 4 * uploadStride
	// maxStreamsEver is the number of stream identifiers that a client has.
	maxStreamsEver = 1<<30 - 1
)

// These tell knee's pings apart.
const (
	livenessPing = iota
	uploadPing
)

var errNotHTTP2 = errors.New("the target does not speak HTTP/2: leave out --http2")

// An http2Codec is one HTTP/2 connection, with a stream for each request in flight.
type http2Codec struct {
	wire.QuietCodec
	worker *worker
	conn   wire.Conn

	streams map[uint32]*stream
	spare   []*stream
	nextID  uint32

	encoder      *headerEncoder
	sendWindow   int64
	streamWindow int64     // the send window of a new stream
	unconfirmed  int64     // bytes of bodies that the target is not known to have read
	blocked      []*stream // whose bodies wait for a window

	decoder  headerDecoder
	block    headerBlock
	received int // of the connection's receive window

	answers  int // to pings and settings, since the last reply
	probing  bool
	probedAt time.Duration
}

type stream struct {
	id        uint32
	requestID uint64

	sendWindow int64
	unsent     []byte
	ownBody    []byte

	reply     reply
	inBody    bool  // the final headers have come
	missing   int64 // of the stated length
	hasLength bool
	headBytes int
	received  int // of the stream's receive window
}

func newHTTP2Codec(w *worker) *http2Codec {
	return &http2Codec{
		worker: w, streams: map[uint32]*stream{}, nextID: 1,
		encoder: newHeaderEncoder(), decoder: headerDecoder{limit: headerTableSize},
		sendWindow: defaultWindow, streamWindow: defaultWindow,
	}
}

// openHTTP2 waits for the target's settings, so that the first requests keep to its limits.
func (w *worker) openHTTP2(ctx context.Context, link wire.Link) (wire.Link, error) {
	err := dial.During(ctx, link.Socket, func() (err error) {
		if _, err = link.Socket.Write(appendPreface(nil)); err == nil {
			link.Early, err = readSettingsFrame(link.Socket)
		}
		return err
	})
	if err != nil {
		return wire.Link{}, err
	}
	for setting := range slices.Chunk(link.Early[frameHeader:], 6) {
		if id, value := readSetting(setting); id == http2.SettingMaxConcurrentStreams {
			link.Window = streamLimit(value)
		}
	}
	link.Codec, link.Limit = newHTTP2Codec(w), cmp.Or(link.Limit, maxStreamsEver)
	return link, nil
}

func appendPreface(buf []byte) []byte {
	var settings []byte
	for _, s := range []http2.Setting{
		{ID: http2.SettingEnablePush},
		{ID: http2.SettingInitialWindowSize, Val: receiveWindow},
		{ID: http2.SettingMaxHeaderListSize, Val: maxHeaders},
	} {
		settings = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(settings, uint16(s.ID)), s.Val)
	}
	buf = appendFrame(append(buf, http2.ClientPreface...), http2.FrameSettings, 0, 0, settings)
	return appendNumbers(buf, http2.FrameWindowUpdate, 0, receiveWindow-defaultWindow)
}

func readSettingsFrame(socket io.Reader) ([]byte, error) {
	data := make([]byte, frameHeader)
	if _, err := io.ReadFull(socket, data); err != nil {
		return nil, err
	}
	f, length := readFrameHeader(data)
	if f.kind != http2.FrameSettings || length > maxFrame || length%6 != 0 {
		return nil, errNotHTTP2
	}
	data = append(data, make([]byte, length)...)
	_, err := io.ReadFull(socket, data[frameHeader:])
	return data, err
}

func readSetting(setting []byte) (http2.SettingID, uint32) {
	return http2.SettingID(binary.BigEndian.Uint16(setting)), binary.BigEndian.Uint32(setting[2:])
}

// streamLimit is never 0, which to the engine is no limit. A target that allows no
// stream refuses the one.
func streamLimit(setting uint32) int { return int(max(1, min(setting, maxStreamsEver))) }

func (h *http2Codec) Opened(c wire.Conn) {
	h.conn = c
	h.worker.shard.Count(nil, http2Counter, 1)
}

func (h *http2Codec) openStream(r *wire.Request, q *request) *stream {
	var s *stream
	if last := len(h.spare) - 1; last >= 0 {
		s, h.spare = h.spare[last], h.spare[:last]
	} else {
		s = new(stream)
	}
	*s = stream{
		id: h.nextID, requestID: r.ID, sendWindow: h.streamWindow,
		ownBody: s.ownBody, reply: reply{request: q, kept: s.reply.kept},
	}
	h.streams[s.id] = s
	h.nextID += 2
	return s
}

// closeStream forgets a stream. Unless its request has already ended, end gives it its outcome.
func (h *http2Codec) closeStream(s *stream, end func(*wire.Request)) {
	delete(h.streams, s.id)
	if len(s.unsent) > 0 {
		h.blocked = slices.DeleteFunc(h.blocked, func(other *stream) bool { return other == s })
	}
	if r := h.worker.shard.Find(s.requestID); r != nil {
		end(r)
	}
	h.spare = append(h.spare, s)
}

func (h *http2Codec) write(kind http2.FrameType, stream uint32, numbers ...uint32) {
	h.worker.frames = appendNumbers(h.worker.frames[:0], kind, stream, numbers...)
	h.conn.Write(h.worker.frames)
}

// Expired cancels the request's stream, and asks whether the connection still lives.
func (h *http2Codec) Expired(_ wire.Conn, r *wire.Request) {
	for _, s := range h.streams {
		if s.requestID == r.ID {
			h.write(http2.FrameRSTStream, s.id, uint32(http2.ErrCodeCancel))
			h.closeStream(s, func(*wire.Request) {})
			break
		}
	}
	if !h.probing {
		h.probing, h.probedAt = true, h.worker.shard.Now()
		h.write(http2.FramePing, 0, livenessPing, 0)
	}
}

// Tick replaces a connection that has not answered the ping. Its requests time out by themselves.
func (h *http2Codec) Tick(c wire.Conn) error {
	if h.probing && h.worker.shard.Now()-h.probedAt >= h.worker.run.Timeout() {
		c.Retire()
	}
	return nil
}

func (h *http2Codec) Leave(wire.Conn) bool {
	h.write(http2.FrameGoAway, 0, 0, uint32(http2.ErrCodeNo))
	return true
}
