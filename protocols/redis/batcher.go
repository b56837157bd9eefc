package redis

import (
	"cmp"
	"context"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/redis/internal/resp"
	"github.com/knee/knee/protocols/redis/internal/server"
	"github.com/knee/knee/protocols/redis/internal/traffic"
)

// A batcher sends requests before the load, with a connection to each server that needs one.
type batcher struct {
	*workload
	index   int
	store   *server.Node // if not nil, it gets every request
	timeout time.Duration
	conns   map[uint16]*server.Conn
	onReply func(*resp.Reply) // given each success; may be nil
	command *traffic.Command

	// These buffers are reused for each batch.
	requests, answered []protocol.Request
	buf                []byte
}

func (w *workload) newBatcher(index int, timeout time.Duration) *batcher {
	return &batcher{workload: w, index: index, timeout: timeout, conns: map[uint16]*server.Conn{}}
}

func (b *batcher) close() {
	for _, conn := range b.conns {
		_ = conn.Socket.Close()
	}
}

// send sends count requests of a command, starting with the nth, and follows redirects.
func (b *batcher) send(ctx context.Context, command *traffic.Command, nth, count uint64) error {
	b.command, b.requests = command, b.requests[:0]
	for i := range count {
		choice := command.Nth(nth + i)
		r := protocol.Request{Key: choice.Key, Aux: choice.Position, User: choice.User}
		r.Endpoint = b.owner(command, &r, &b.buf)
		b.requests = append(b.requests, r)
	}
	for len(b.requests) > 0 {
		// Batchers begin at different requests, so that they spread over the servers.
		if err := b.exchange(ctx, b.requests[b.index%len(b.requests)].Endpoint); err != nil {
			return err
		}
	}
	return nil
}

// exchange pipelines the requests for one endpoint, and requeues those that are redirected.
func (b *batcher) exchange(ctx context.Context, endpoint uint16) error {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	if b.conns[endpoint] == nil {
		link, err := cmp.Or(b.store, b.servers.Node(int(endpoint))).Dial(ctx, b.index)
		if err != nil {
			return err
		}
		b.conns[endpoint] = &server.Conn{Socket: link.Socket}
	}
	b.take(endpoint)
	return b.conns[endpoint].Exchange(ctx, b.buf, len(b.answered), func(i int, reply *resp.Reply) error {
		if !reply.Failed && b.onReply != nil {
			b.onReply(reply)
		}
		if !reply.Failed || !b.servers.Redirects(reply.Message) {
			return server.Refused(i, reply)
		}
		r := b.answered[i]
		_, err := b.redirect(&r, reply.Message)
		r.Hops++
		b.requests = append(b.requests, r)
		return err
	})
}

// take moves an endpoint's requests into buf, and lists the request that each reply will answer.
func (b *batcher) take(endpoint uint16) {
	others := b.requests[:0]
	b.buf, b.answered = b.buf[:0], b.answered[:0]
	for _, r := range b.requests {
		if r.Endpoint != endpoint {
			others = append(others, r)
			continue
		}
		b.buf, b.answered = appendRequest(b.buf, b.command, &r, nil), append(b.answered, r)
		if r.Key&askBit != 0 {
			b.answered = append(b.answered, r)
		}
	}
	b.requests = others
}
