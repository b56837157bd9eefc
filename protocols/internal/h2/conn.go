package h2

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"time"

	"golang.org/x/net/http2"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/dial"
	"github.com/knee/knee/protocols/internal/httphead"
)

const (
	frameHeader   = 9
	maxFrame      = 16 << 10 // the protocol's default, both ways
	defaultWindow = 65535
	maxWindow     = 1<<31 - 1
	// receiveWindow is so large that flow control never slows a reply. It costs no memory, since
	// bodies are not buffered.
	receiveWindow = 1 << 30
	// A target's windows may far exceed what it has read, and the difference would queue here. So a probe
	// follows every few megabytes of bodies, and sending pauses while too many are unanswered.
	uploadProbeEvery = 4 << 20
	maxUnconfirmed   = 4 * uploadProbeEvery
	// maxStreamsEver is the number of stream identifiers that a client has.
	maxStreamsEver = 1<<30 - 1
)

// A conn is the codec of one connection, with a stream for each request in flight.
type conn struct {
	client *Client
	link   protocol.Conn

	streams map[uint32]*stream
	newest  [16]*stream // a cache of streams, which each frame would otherwise look up
	nextID  uint32

	encoder      *headerEncoder
	sendWindow   int64
	streamWindow int64     // the send window of a new stream
	unconfirmed  int64     // bytes of bodies that the target is not known to have read
	blocked      []*stream // whose bodies wait for a window

	decoder  headerDecoder
	block    headerBlock
	received int // bytes used of the connection's receive window

	acks     int     // PING and SETTINGS acks sent since the last reply
	probes   []int64 // for each unanswered probe, the bytes that it confirms; oldest first
	probing  bool    // a request has timed out, and no probe has been answered since
	probedAt time.Duration
}

type stream struct {
	id        uint32
	requestID uint64
	exchange  Exchange

	sendWindow int64
	unsent     []byte
	shared     bool // unsent never changes
	ownBody    []byte

	status    int
	inBody    bool // the final headers have come
	headBytes int
	received  int // bytes used of the stream's receive window
}

// NewCodec returns the codec for a connection that has had the client's preface.
func (c *Client) NewCodec() protocol.Codec {
	codec := &conn{
		client: c, streams: map[uint32]*stream{}, nextID: 1,
		encoder: newHeaderEncoder(), decoder: headerDecoder{limit: headerTableSize},
		sendWindow: defaultWindow, streamWindow: defaultWindow,
	}
	if c.NoPings {
		codec.probes = []int64{0} // the first SETTINGS ack is for the preface, not for a probe
	}
	return codec
}

// Open gives a link its codec, and may be called off the shard. It waits for the
// target's settings, so that the first requests keep to its limits.
func (c *Client) Open(ctx context.Context, link protocol.Link) (protocol.Link, error) {
	err := dial.During(ctx, link.Socket, func() (err error) {
		if _, err = link.Socket.Write(appendPreface(nil)); err == nil {
			link.Early, err = readSettingsFrame(link.Socket)
		}
		return err
	})
	if err != nil {
		return protocol.Link{}, err
	}
	for setting := range slices.Chunk(link.Early[frameHeader:], 6) {
		if id, value := readSetting(setting); id == http2.SettingMaxConcurrentStreams {
			link.MaxInFlight = streamLimit(value)
		}
	}
	link.Codec, link.Limit = c.NewCodec(), cmp.Or(link.Limit, maxStreamsEver)
	return link, nil
}

func appendPreface(buf []byte) []byte {
	var settings []byte
	for _, s := range []http2.Setting{
		{ID: http2.SettingEnablePush},
		{ID: http2.SettingInitialWindowSize, Val: receiveWindow},
		{ID: http2.SettingMaxHeaderListSize, Val: httphead.MaxSize},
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
		return nil, ErrNotHTTP2
	}
	data = append(data, make([]byte, length)...)
	_, err := io.ReadFull(socket, data[frameHeader:])
	return data, err
}

func readSetting(setting []byte) (http2.SettingID, uint32) {
	return http2.SettingID(binary.BigEndian.Uint16(setting)), binary.BigEndian.Uint32(setting[2:])
}

// streamLimit is at least 1, since to the engine 0 means no limit. A target that allows no
// streams will refuse that one.
func streamLimit(setting uint32) int { return int(max(1, min(setting, maxStreamsEver))) }

func (c *conn) Opened(link protocol.Conn) {
	if c.link = link; c.client.Opened != nil {
		c.client.Opened()
	}
}

func (c *Client) takeStream() (s *stream) {
	last := len(c.spare) - 1
	if last < 0 {
		return &stream{exchange: c.NewExchange()}
	}
	s, c.spare = c.spare[last], c.spare[:last]
	*s = stream{exchange: s.exchange, ownBody: s.ownBody}
	return s
}

// closeStream forgets a stream. Unless its request has already ended, end gives it its outcome.
func (c *conn) closeStream(s *stream, end func(*protocol.Request)) {
	if delete(c.streams, s.id); *c.cached(s.id) == s {
		*c.cached(s.id) = nil
	}
	if len(s.unsent) > 0 {
		c.blocked = slices.DeleteFunc(c.blocked, func(other *stream) bool { return other == s })
	}
	if r := c.client.Shard.Find(s.requestID); r != nil {
		c.client.ending = s
		end(r)
		c.client.ending = nil
	}
	c.client.spare = append(c.client.spare, s)
}

// cached returns a stream's place in the cache. A client's IDs are odd.
func (c *conn) cached(id uint32) **stream { return &c.newest[id/2%uint32(len(c.newest))] }

// stream returns nil for one that is not open.
func (c *conn) stream(id uint32) *stream {
	if s := *c.cached(id); s != nil && s.id == id {
		return s
	}
	return c.streams[id]
}

func (c *conn) write(kind http2.FrameType, stream uint32, numbers ...uint32) {
	c.client.frames = appendNumbers(c.client.frames[:0], kind, stream, numbers...)
	c.link.Write(c.client.frames)
}

// Transcribe implements protocol.Transcriber.
func (c *conn) Transcribe(r *protocol.Request) protocol.Transcript {
	found := c.client.ending
	for _, s := range c.streams {
		if s.requestID == r.ID {
			found = s
		}
	}
	if found != nil && found.requestID == r.ID {
		if exchange, ok := found.exchange.(protocol.Transcriber); ok {
			return exchange.Transcribe(r)
		}
	}
	return protocol.Transcript{}
}

// Expired cancels the request's stream, and probes whether the connection is alive.
func (c *conn) Expired(_ protocol.Conn, r *protocol.Request) {
	for _, s := range c.streams {
		if s.requestID == r.ID {
			c.write(http2.FrameRSTStream, s.id, uint32(http2.ErrCodeCancel))
			c.closeStream(s, func(*protocol.Request) {})
			break
		}
	}
	if !c.probing {
		c.probing, c.probedAt = true, c.client.Shard.Now()
		c.client.frames = c.appendProbe(c.client.frames[:0], 0)
		c.link.Write(c.client.frames)
	}
}

// appendProbe appends a PING or an empty SETTINGS frame. Its ack proves that the target has read this far.
func (c *conn) appendProbe(buf []byte, confirms int64) []byte {
	c.probes = append(c.probes, confirms)
	if c.client.NoPings {
		return appendNumbers(buf, http2.FrameSettings, 0)
	}
	return appendNumbers(buf, http2.FramePing, 0, 0, 0)
}

func (c *conn) probeAnswered() {
	if len(c.probes) > 0 {
		c.probing, c.unconfirmed = false, c.unconfirmed-c.probes[0]
		c.probes = slices.Delete(c.probes, 0, 1)
		c.writeBlocked()
	}
}

// Tick replaces a connection that has not answered the probe. Its requests time out by themselves.
func (c *conn) Tick(protocol.Conn) error {
	if c.probing && c.client.Shard.Now()-c.probedAt >= c.client.Timeout {
		c.link.Retire()
	}
	return nil
}

func (c *conn) Leave(protocol.Conn) bool {
	c.write(http2.FrameGoAway, 0, 0, uint32(http2.ErrCodeNo))
	return true
}
