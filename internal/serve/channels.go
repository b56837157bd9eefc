package serve

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
)

const (
	maxSocketMessage = 64<<20 + 64<<10
	// maxBacklog is what a client may leave unread before it is dropped.
	maxBacklog = 2 * maxSocketMessage
)

// A channelTable knows who is in which channel.
type channelTable[T comparable] struct {
	mu       sync.RWMutex
	members  map[string]map[T]struct{}
	channels map[T][]string
}

func newChannelTable[T comparable]() *channelTable[T] {
	return &channelTable[T]{members: map[string]map[T]struct{}{}, channels: map[T][]string{}}
}

// connect registers a member and joins it to channels. join ignores members that are not registered.
func (b *channelTable[T]) connect(member T, channels ...string) {
	b.mu.Lock()
	b.channels[member] = nil
	b.mu.Unlock()
	for _, channel := range channels {
		b.join(member, channel)
	}
}

func (b *channelTable[T]) join(member T, channel string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	joined, connected := b.channels[member]
	if !connected || slices.Contains(joined, channel) {
		return
	}
	if b.members[channel] == nil {
		b.members[channel] = map[T]struct{}{}
	}
	b.members[channel][member], b.channels[member] = struct{}{}, append(joined, channel)
}

func (b *channelTable[T]) leave(member T, channel string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.channels[member], channel); i >= 0 {
		b.channels[member] = slices.Delete(b.channels[member], i, i+1)
		b.remove(member, channel)
	}
}

func (b *channelTable[T]) disconnect(member T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, channel := range b.channels[member] {
		b.remove(member, channel)
	}
	delete(b.channels, member)
}

func (b *channelTable[T]) remove(member T, channel string) {
	if delete(b.members[channel], member); len(b.members[channel]) == 0 {
		delete(b.members, channel)
	}
}

// in returns the members of a channel at this moment.
func (b *channelTable[T]) in(channel string) []T {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.AppendSeq(make([]T, 0, len(b.members[channel])), maps.Keys(b.members[channel]))
}

// An outbox is a client's send queue, so that a slow client blocks no other.
type outbox struct {
	ctx   context.Context // ends with the client
	close context.CancelFunc
	ready chan struct{}

	mu    sync.Mutex
	queue net.Buffers
	size  int
}

func newOutbox(ctx context.Context) *outbox {
	o := &outbox{ready: make(chan struct{}, 1)}
	o.ctx, o.close = context.WithCancel(ctx)
	return o
}

// put queues data without copying it, so many outboxes can share one slice.
func (o *outbox) put(data []byte) { o.putAfter(func() {}, data) }

// putAfter calls first and queues data under one lock, so that no other message comes in between.
func (o *outbox) putAfter(first func(), data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	first()
	if o.size += len(data); o.size > maxBacklog {
		o.close()
		return
	}
	o.queue = append(o.queue, data)
	select {
	case o.ready <- struct{}{}:
	default:
	}
}

// take waits for queued data. It returns none when idle fires, and false once the outbox
// is closed and empty, or gone is closed.
func (o *outbox) take(idle <-chan time.Time, gone <-chan struct{}) (queued net.Buffers, ok bool) {
	select {
	case <-o.ready:
	case <-idle:
	case <-o.ctx.Done():
	case <-gone:
		return nil, false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	queued, o.queue, o.size = o.queue, nil, 0
	return queued, len(queued) > 0 || o.ctx.Err() == nil
}

// pump writes an outbox of frames to a WebSocket, and then closes both.
func (o *outbox) pump(conn net.Conn) {
	defer conn.Close()
	defer o.close()
	context.AfterFunc(o.ctx, func() { _ = conn.SetWriteDeadline(time.Now().Add(time.Second)) })
	for {
		frames, ok := o.take(nil, nil)
		if _, err := frames.WriteTo(conn); !ok || err != nil {
			return
		}
	}
}

// readMessages gives take each message of a WebSocket, and answers control frames.
func (o *outbox) readMessages(conn net.Conn, take func(ws.OpCode, []byte)) {
	defer o.close()
	control := func(header ws.Header, payload io.Reader) error {
		data, err := io.ReadAll(payload)
		switch header.OpCode {
		case ws.OpPing:
			o.put(serverFrame(ws.OpPong, data))
		case ws.OpClose:
			o.put(serverFrame(ws.OpClose, data[:min(len(data), 2)]))
			return io.EOF
		}
		return err
	}
	reader := wsutil.Reader{Source: conn, State: ws.StateServerSide, CheckUTF8: true, OnIntermediate: control}
	for {
		header, err := reader.NextFrame()
		if err == nil && header.OpCode.IsControl() {
			err = control(header, &reader)
		} else if err == nil {
			var data []byte
			if data, err = readBounded(&reader); err == nil {
				take(header.OpCode, data)
			}
		}
		if err != nil {
			return
		}
	}
}

func readBounded(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSocketMessage+1))
	if len(data) > maxSocketMessage {
		return nil, errors.New("the message is too large")
	}
	return data, err
}

func serverFrame(op ws.OpCode, payload []byte) []byte {
	return ws.MustCompileFrame(ws.NewFrame(op, true, payload))
}
