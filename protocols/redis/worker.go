package redis

import (
	"context"
	"errors"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/redis/internal/resp"
	"github.com/knee/knee/protocols/redis/internal/server"
	"github.com/knee/knee/protocols/redis/internal/topology"
	"github.com/knee/knee/protocols/redis/internal/traffic"
)

const (
	// askBit, in a request's Key, marks an ASK redirect: ASKING is sent first.
	askBit = 1 << 63
	// maxHops is generous, since two nodes can briefly point at each other as a slot changes hands.
	maxHops = 16
	asking  = "*1\r\n$6\r\nASKING\r\n"
)

var (
	errTooManyHops = errors.New("redirected more than 16 times")
	errUnasked     = errors.New("bad reply: no request was waiting for it")
)

func choiceOf(r *protocol.Request) traffic.Choice {
	return traffic.Choice{Key: r.Key &^ askBit, Position: r.Aux, User: r.User}
}

// appendRequest appends r, which is a request of command.
func appendRequest(buf []byte, command *traffic.Command, r *protocol.Request, shard protocol.Shard) []byte {
	if r.Key&askBit != 0 {
		buf = append(buf, asking...)
	}
	return command.Append(buf, choiceOf(r), shard)
}

// redirect points r to the endpoint in a MOVED or ASK, and returns the counter to increment.
func (w *workload) redirect(r *protocol.Request, message []byte) (counter int, err error) {
	if r.Hops >= maxHops {
		return 0, errTooManyHops
	}
	if w.crossesSlots(r, message) {
		return 0, errCrossSlot
	}
	to, err := w.servers.Follow(message, r.Endpoint)
	if err != nil {
		return 0, err
	}
	r.Endpoint, r.Key = to.Endpoint, r.Key&^askBit
	if to.Ask {
		r.Key |= askBit
		return asked, nil
	}
	return moved, nil
}

// checkFailover marks the topology stale after an error that suggests a failover.
func checkFailover(servers *topology.Map, message []byte) {
	if server.HasCode(message, "READONLY") || server.HasCode(message, "CLUSTERDOWN") {
		servers.MarkStale()
	}
}

type worker struct {
	*workload
	shard     protocol.Shard
	generator *traffic.Generator
	drawsFrom *traffic.Mix
	grouper   server.ErrorGrouper
	scratch   []byte // for routing
}

func (w *worker) Draw(r *protocol.Request) {
	if mix := w.current.Load(); mix != w.drawsFrom {
		w.drawsFrom, w.generator = mix, mix.NewGenerator(w.shard.Rand().Uint64(), w.shard.Take)
	}
	op, choice := w.generator.Next()
	r.Op, r.Key, r.Aux = uint16(op), choice.Key, choice.Position
}

func (w *worker) Dial(ctx context.Context, conn protocol.ConnSlot) (protocol.Link, error) {
	w.clients.Connections.Store(int64(conn.Of))
	node, login := w.servers.Node(conn.Endpoint), w.target.Connector.Login.Current()
	link, err := node.Dial(ctx, conn.Index)
	if err != nil {
		w.servers.MarkStale()
		return link, err
	}
	link.Ordered, link.Limit = true, w.settings.reconnectEvery
	if w.settings.client == goRedisClient {
		link.Caller, err = newCaller(ctx, w.workload, node, link.Socket, login.Password)
		link.Socket, link.Early = nil, nil
		return link, err
	}
	link.Codec = &codec{worker: w, password: login.Password}
	return link, nil
}

// A router is the worker of a target whose primaries can change.
type router struct{ *worker }

func (w router) Route(r *protocol.Request) {
	r.Key &^= askBit
	r.Endpoint = w.owner(w.command(r), r, &w.scratch)
}

func (w *workload) owner(command *traffic.Command, r *protocol.Request, scratch *[]byte) uint16 {
	if !w.servers.Cluster {
		return w.servers.Owner(0)
	}
	return w.servers.Owner(command.Slot(choiceOf(r), scratch))
}

type codec struct {
	protocol.QuietCodec
	worker *worker
	reader resp.Reader
	// askingAnswered is set between the reply to ASKING and that to its request.
	askingAnswered bool
	completing     bool // the reader's reply is being reported
	transaction    transaction

	password string // with which it last logged in
	inFlight int32
	// renewing is set while an AUTH awaits its reply, which follows beforeAuth others.
	renewing   bool
	beforeAuth int32
}

func (c *codec) Send(buf []byte, r *protocol.Request) []byte {
	c.inFlight++
	return appendRequest(buf, c.worker.command(r), r, c.worker.shard)
}

// Tick logs in again on the same connection if the password has been renewed.
func (c *codec) Tick(conn protocol.Conn) error {
	if login := c.worker.target.Connector.Login.Current(); login.Password != c.password && !c.renewing {
		c.password, c.renewing, c.beforeAuth = login.Password, true, c.inFlight
		conn.Write(login.AppendAuth(nil))
	}
	return nil
}

func (c *codec) Receive(conn protocol.Conn, data []byte) (used int, err error) {
	for used < len(data) {
		n, complete, err := c.reader.Next(data[used:])
		if used += n; !complete {
			return used, err
		}
		r, reply := conn.Oldest(), &c.reader.Reply
		switch {
		case c.renewing && c.beforeAuth == 0:
			if c.renewing = false; reply.Failed {
				c.worker.shard.RecordError(causeRenewal + c.worker.grouper.Cause(reply.Message))
			}
		case r == nil && reply.Failed: // such as "max number of clients reached"
			return used, errors.New(c.worker.grouper.Cause(reply.Message))
		case r == nil:
			return used, errUnasked
		case r.Key&askBit != 0 && !c.askingAnswered:
			c.askingAnswered = true
		default:
			if command := c.worker.command(r); command.Replies() == 1 || c.transaction.take(reply, command.Replies()) {
				c.askingAnswered, c.completing = false, true
				c.inFlight, c.beforeAuth = c.inFlight-1, c.beforeAuth-1
				c.worker.complete(r, command, reply)
				c.completing = false
			}
		}
	}
	return used, nil
}

// Skippable implements protocol.Skipper.
func (c *codec) Skippable() int64 { return c.reader.Skippable() }

func (c *codec) Closed(_ protocol.Conn, err error) {
	if err != nil {
		c.worker.servers.MarkStale()
	}
}

func (w *worker) complete(r *protocol.Request, command *traffic.Command, reply *resp.Reply) {
	if reply.Failed {
		w.refused(r, reply.Message)
		return
	}
	found, missed := command.Lookups(reply)
	if found > 0 {
		w.shard.Count(r, hits, found)
	}
	if missed > 0 {
		w.shard.Count(r, misses, missed)
	}
	w.shard.Succeed(r)
}

func (w *worker) refused(r *protocol.Request, message []byte) {
	if !w.servers.Redirects(message) {
		checkFailover(w.servers, message)
		w.shard.Fail(r, w.grouper.Cause(message))
		return
	}
	counter, err := w.redirect(r, message)
	if err != nil {
		w.shard.Fail(r, err.Error())
		return
	}
	w.shard.Count(r, counter, 1)
	w.shard.Resend(r)
}
