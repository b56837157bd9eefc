package redis

import (
	"context"
	"errors"
	"math"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/internal/fanout"
	"github.com/knee/knee/protocols/redis/internal/resp"
	"github.com/knee/knee/protocols/redis/internal/server"
)

const (
	// maxUnwritten bounds what is kept for a server that has stopped reading.
	maxUnwritten = 256 << 20
	// redialPause keeps a closed loop from dialling a dead server at full speed.
	redialPause = 100 * time.Millisecond
)

var (
	errStalled   = errors.New("the server did not answer a publisher within --timeout")
	errUnwritten = errors.New("the server has left over 256 MB of messages unread")
)

// A publisher is one pipelined connection that a shard's senders share, as in an application
// server. If it fails, its pending sends fail, and the next send dials a new one.
type publisher struct {
	*messagingWorker
	dialed chan struct{} // closed when the dial has ended
	wake   chan struct{}
	abort  context.CancelCauseFunc

	sending sync.Mutex
	login   server.Login
	out     []byte
	waiting []send // for their replies, in order
	failure error
}

// A send is a command that awaits its reply. request is 0 for an AUTH.
type send struct {
	request, seq uint64
	at           time.Duration
}

func (k *messagingWorker) publisherAt(endpoint uint16) *publisher {
	k.mu.Lock()
	defer k.mu.Unlock()
	p := k.publishers[endpoint]
	if p == nil {
		ctx, abort := context.WithCancelCause(k.ctx)
		p = &publisher{messagingWorker: k, dialed: make(chan struct{}), wake: make(chan struct{}, 1), abort: abort, login: k.target.Connector.Login.Current()}
		k.publishers[endpoint] = p
		go p.run(ctx, endpoint)
	}
	return p
}

// publish is called on the shard, and does not block.
func (p *publisher) publish(name []byte, message *fanout.Message, r *protocol.Request) {
	p.sending.Lock()
	defer p.sending.Unlock()
	this := send{r.ID, message.Seq, r.Sent}
	switch {
	case p.failure != nil:
		p.fail([]send{this}, protocol.Cause(p.failure), true)
		return
	case len(p.waiting) > 0 && r.Sent-p.waiting[0].at > p.timeout:
		p.abort(errStalled)
	case len(p.out) > maxUnwritten:
		p.abort(errUnwritten)
	}
	if login := p.login.Current(); login != p.login {
		p.login, p.out, p.waiting = login, login.AppendAuth(p.out), append(p.waiting, send{at: r.Sent})
	}
	p.out, p.waiting = p.appendPublish(p.out, name, message.Tag), append(p.waiting, this)
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (m *messaging) appendPublish(buf, name, tag []byte) []byte {
	if m.plan.Has(fanout.Stream) {
		var digits [20]byte
		buf = resp.AppendString(resp.AppendString(resp.AppendHeader(buf, '*', 8), m.verb()), name)
		buf = resp.AppendString(resp.AppendString(buf, "MAXLEN"), "~")
		buf = resp.AppendString(buf, strconv.AppendInt(digits[:0], int64(m.streamLength), 10))
		buf = resp.AppendString(resp.AppendString(buf, "*"), "payload")
	} else {
		buf = resp.AppendString(resp.AppendString(resp.AppendHeader(buf, '*', 3), m.verb()), name)
	}
	filler := *m.filler.Load()
	return append(append(append(resp.AppendHeader(buf, '$', fanout.TagSize+len(filler)), tag...), filler...), '\r', '\n')
}

func (p *publisher) run(ctx context.Context, endpoint uint16) {
	dialing, cancel := context.WithTimeout(ctx, max(p.timeout, minSetupTimeout))
	link, err := p.servers.Node(int(endpoint)).Dial(dialing, 0)
	cancel()
	close(p.dialed)
	if err == nil {
		go p.write(ctx, link.Socket)
		err = p.read(ctx, link.Socket)
	} else {
		select {
		case <-time.After(redialPause):
		case <-ctx.Done():
		}
	}
	p.abort(err)
	p.servers.MarkStale()

	p.mu.Lock()
	delete(p.publishers, endpoint)
	p.mu.Unlock()
	p.sending.Lock()
	defer p.sending.Unlock()
	p.failure = context.Cause(ctx)
	// What was written may have been delivered, so it stays expected.
	p.fail(p.waiting, protocol.Cause(p.failure), link.Socket == nil)
}

func (p *publisher) write(ctx context.Context, socket net.Conn) {
	defer socket.Close()
	for batch := []byte(nil); ; {
		select {
		case <-p.wake:
		case <-ctx.Done():
			return
		}
		p.sending.Lock()
		batch, p.out = p.out, batch[:0]
		p.sending.Unlock()
		if _, err := socket.Write(batch); err != nil {
			p.abort(err)
			return
		}
	}
}

func (p *publisher) read(ctx context.Context, socket net.Conn) error {
	var grouper server.ErrorGrouper
	return (&server.Conn{Socket: socket}).Exchange(ctx, nil, math.MaxInt, func(_ int, reply *resp.Reply) error {
		p.sending.Lock()
		defer p.sending.Unlock()
		if len(p.waiting) == 0 {
			return errUnasked
		}
		if reply.Failed {
			p.fail([]send{p.waiting[0]}, p.refusal(reply.Message, &grouper), true)
		}
		p.waiting = p.waiting[1:]
		return nil
	})
}

// fail ends sends on the shard. refused says that the server cannot have delivered them.
func (p *publisher) fail(sends []send, cause string, refused bool) {
	p.shard.Post(func() {
		for _, s := range sends {
			if s.request == 0 {
				p.shard.RecordError(causeRenewal + cause)
				continue
			}
			if refused {
				p.tracker.Withdraw(s.seq)
			}
			if r := p.shard.Find(s.request); r != nil {
				p.shard.Fail(r, cause)
			}
		}
	})
}
