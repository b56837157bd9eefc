package http

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/journey"
)

// leastDialTime keeps a short --timeout, meant for replies, from failing handshakes.
const leastDialTime = 5 * time.Second

// A client makes the requests of a setup or a login, one at a time, and waits for each.
type client struct {
	script  *script
	random  *rand.Rand
	callers map[*workload]*blockingShard
	expiry  *time.Timer // while it is idle
}

func (sc *script) newClient() *client {
	return &client{script: sc, random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), callers: map[*workload]*blockingShard{}}
}

// send is a journey.Send.
func (c *client) send(ctx context.Context, scripted *journey.Request, user int32) (time.Duration, error) {
	to := c.script.calls[scripted.Op]
	own := c.callers[to.site]
	if own == nil {
		own = &blockingShard{random: c.random}
		own.worker, c.callers[to.site] = to.site.newWorker(own), own
	}
	latency, err := own.call(ctx, protocol.Request{Stamp: protocol.Stamp{Op: to.op}, User: user})
	if err != nil {
		return latency, scripted.WrapError(err)
	}
	return latency, nil
}

func (c *client) close() {
	for _, own := range c.callers {
		own.hangUp(nil)
	}
}

// A blockingShard implements protocol.Shard and protocol.Conn on a blocking socket, so that setup and
// login requests use the same codecs and checks as the load.
type blockingShard struct {
	worker *worker
	random *rand.Rand

	link     protocol.Link
	endpoint uint16
	retired  bool
	unsent   []byte
	unparsed []byte
	posted   []func()

	request  protocol.Request
	inFlight bool
	again    bool
	err      error
}

// call returns the latency of a request, which leaves out connecting.
func (c *blockingShard) call(ctx context.Context, r protocol.Request) (latency time.Duration, err error) {
	r.ID = c.request.ID
	c.request, c.err = r, nil
	c.worker.placeholders.Draw(&c.request, c)
	defer c.worker.Ended(&c.request, protocol.OK)
	for c.again = true; c.again && c.err == nil; {
		if c.link.Socket == nil || c.endpoint != c.request.Endpoint {
			if err := c.dial(ctx); err != nil {
				return latency, errors.New(protocol.Cause(err))
			}
		}
		began := c.Now()
		c.exchange(ctx)
		latency += c.Now() - began
	}
	return latency, c.err
}

func (c *blockingShard) dial(ctx context.Context) (err error) {
	c.hangUp(nil)
	ctx, cancel := context.WithTimeout(ctx, max(c.worker.run.Timeout(), leastDialTime))
	defer cancel()
	c.endpoint = c.request.Endpoint
	if c.link, err = c.worker.Dial(ctx, protocol.ConnSlot{Index: int(c.request.User), Endpoint: int(c.endpoint)}); err != nil {
		return err
	}
	c.retired, c.unsent, c.unparsed = false, c.unsent[:0], append(c.unparsed[:0], c.link.Early...)
	c.link.Codec.Opened(c)
	return c.parse()
}

// exchange sends the request, and reads until it has an outcome or is to be sent again.
func (c *blockingShard) exchange(ctx context.Context) {
	socket := c.link.Socket
	err := socket.SetDeadline(time.Now().Add(c.worker.run.Timeout()))
	defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })()
	c.request.ID++
	c.inFlight, c.again, c.request.Sent = true, false, c.Now()
	written := c.link.Codec.Send(nil, &c.request)
	c.unsent = append(written, c.unsent...)
	for err == nil {
		for _, f := range c.posted {
			f()
		}
		if c.posted = nil; len(c.unsent) > 0 {
			_, err = socket.Write(c.unsent)
			c.unsent = c.unsent[:0]
		}
		if !c.inFlight || err != nil {
			break
		}
		c.unparsed = slices.Grow(c.unparsed, 16<<10)
		var n int
		n, err = socket.Read(c.unparsed[len(c.unparsed):cap(c.unparsed)])
		c.unparsed = c.unparsed[:len(c.unparsed)+n]
		if bad := c.parse(); bad != nil {
			err = bad
		}
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.Fail(&c.request, protocol.CauseTimedOut)
	}
	if err != nil || c.retired {
		c.hangUp(err)
	}
}

func (c *blockingShard) parse() error {
	if len(c.unparsed) == 0 {
		return nil
	}
	used, err := c.link.Codec.Receive(c, c.unparsed)
	c.unparsed = c.unparsed[:copy(c.unparsed, c.unparsed[min(used, len(c.unparsed)):])]
	return err
}

func (c *blockingShard) hangUp(err error) {
	if c.link.Socket == nil {
		return
	}
	_ = c.link.Socket.Close()
	if c.link.Codec.Closed(c, err); c.inFlight {
		c.Fail(&c.request, protocol.Cause(err))
	}
	c.link = protocol.Link{}
}

func (c *blockingShard) Find(id uint64) *protocol.Request {
	if !c.inFlight || id != c.request.ID {
		return nil
	}
	return &c.request
}

func (c *blockingShard) Fail(r *protocol.Request, cause string) {
	if !c.inFlight {
		return
	}
	c.inFlight, c.err = false, errors.New(cause)
	if codec, ok := c.link.Codec.(protocol.Transcriber); ok {
		transcript := codec.Transcribe(r).Clone(protocol.MaxBody)
		c.err = &protocol.TranscribedError{Err: c.err, Transcribe: func() protocol.Transcript { return transcript }}
	}
}

func (c *blockingShard) Resend(r *protocol.Request) {
	c.inFlight, c.again = false, true
	r.Hops++
}

func (c *blockingShard) Succeed(*protocol.Request)                        { c.inFlight = false }
func (c *blockingShard) Oldest() *protocol.Request                        { return c.Find(c.request.ID) }
func (c *blockingShard) Write(data []byte)                                { c.unsent = append(c.unsent, data...) }
func (c *blockingShard) WriteShared(data []byte)                          { c.Write(data) }
func (c *blockingShard) Backlog() int                                     { return len(c.unsent) }
func (c *blockingShard) Retire()                                          { c.retired = true }
func (c *blockingShard) Now() time.Duration                               { return c.worker.run.Now() }
func (c *blockingShard) Rand() *rand.Rand                                 { return c.random }
func (c *blockingShard) Post(f func())                                    { c.posted = append(c.posted, f) }
func (*blockingShard) Take(from *protocol.Sequence, n uint64) uint64      { return from.Take(n) }
func (*blockingShard) Index() (index, count int)                          { return 0, 1 }
func (*blockingShard) AppendShared(buf, data []byte) []byte               { return append(buf, data...) }
func (c *blockingShard) LoginAndResend(r *protocol.Request, cause string) { c.Fail(r, cause) }

// Setups and logins record no figures, so the rest are no-ops.

func (*blockingShard) CountReply()                                   {}
func (*blockingShard) SetMaxInFlight(int)                            {}
func (*blockingShard) Count(*protocol.Request, int, int64)           {}
func (*blockingShard) Time(*protocol.Request, int, time.Duration)    {}
func (*blockingShard) TimeNow(*protocol.Request, int, time.Duration) {}
func (*blockingShard) RecordError(string)                            {}
func (*blockingShard) Extend(*protocol.Request)                      {}
func (*blockingShard) MarkEndless(*protocol.Request)                 {}
func (*blockingShard) Paused() bool                                  { return false }
func (*blockingShard) Measuring() bool                               { return false }
func (*blockingShard) SucceedUntimed(*protocol.Request)              {}
func (*blockingShard) Expect(protocol.Stamp, int)                    {}
func (*blockingShard) Deliver(protocol.Stamp)                        {}
func (*blockingShard) Lose(protocol.Stamp, int)                      {}
func (*blockingShard) Duplicate(protocol.Stamp)                      {}
func (*blockingShard) CountEventless(*protocol.Request, int64)       {}
