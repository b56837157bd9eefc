package redis

import (
	"context"
	"errors"
	"net"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/knee/knee/engine/protocol"
	"github.com/knee/knee/protocols/redis/internal/resp"
	"github.com/knee/knee/protocols/redis/internal/server"
)

// A caller sends requests through go-redis, on one connection. Those that gather
// while it is busy go together as a pipeline.
type caller struct {
	*workload
	client *server.Client
	turn   sync.Mutex // held while the connection is in use

	mu      sync.Mutex
	waiting *batch
}

type batch struct {
	commands []goredis.Cmder
	done     chan struct{}
}

func newCaller(ctx context.Context, w *workload, node *server.Node, socket net.Conn) (protocol.Caller, error) {
	client, err := node.NewClient(ctx, socket, resp.MaxSize)
	if err != nil {
		return nil, err
	}
	return &caller{workload: w, client: client}, nil
}

func (c *caller) Close() error { return c.client.Close() }

func (c *caller) Call(ctx context.Context, r protocol.Request) protocol.Outcome {
	command := goredis.NewCmd(ctx, c.mix.Commands[r.Op].Arguments(choiceOf(&r))...)
	var b *batch
	var opened bool
	if r.Key&askBit != 0 {
		b, opened = c.join(goredis.NewCmd(ctx, "ASKING"), command)
	} else {
		b, opened = c.join(command)
	}
	if opened {
		c.send(b)
	}
	<-b.done
	outcome := c.outcome(r, command)
	outcome.Sent, outcome.Received = c.client.Socket.Sent.Swap(0), c.client.Socket.Received.Swap(0)
	return outcome
}

// join adds commands to the next batch. The call that opened a batch sends it.
func (c *caller) join(commands ...goredis.Cmder) (b *batch, opened bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if opened = c.waiting == nil; opened {
		c.waiting = &batch{done: make(chan struct{})}
	}
	c.waiting.commands = append(c.waiting.commands, commands...)
	return c.waiting, opened
}

// send takes no context: when a request times out or the run ends, the engine
// closes the connection, and that ends the wait.
func (c *caller) send(b *batch) {
	c.turn.Lock()
	c.mu.Lock()
	c.waiting = nil
	c.mu.Unlock()
	// Each command carries its own error.
	if ctx := context.Background(); len(b.commands) == 1 {
		_ = c.client.Process(ctx, b.commands[0])
	} else {
		pipeline := c.client.Pipeline()
		_ = pipeline.BatchProcess(ctx, b.commands...)
		_, _ = pipeline.Exec(ctx)
	}
	c.turn.Unlock()
	close(b.done)
}

func (c *caller) outcome(r protocol.Request, command *goredis.Cmd) (outcome protocol.Outcome) {
	value, err := command.Result()
	if err == nil || errors.Is(err, goredis.Nil) {
		outcome.Counts[hits], outcome.Counts[misses] = c.mix.Commands[r.Op].Lookups(summarize(value))
		return outcome
	}
	// go-redis also drops its connection on some error replies, such as READONLY.
	outcome.Broken = c.client.Socket.Closed.Load()
	refusal, refused := errors.AsType[goredis.Error](err)
	if !refused {
		c.servers.MarkStale()
		if outcome.Cause = protocol.Cause(err); errors.Is(err, net.ErrClosed) {
			outcome.Cause = "connection dropped by go-redis after an earlier error"
		}
		return outcome
	}
	outcome.Reply = refusal.Error()
	message := []byte(outcome.Reply)
	if !c.servers.Redirects(message) {
		c.checkFailover(message)
		outcome.Cause = new(server.ErrorGrouper).Cause(message)
	} else if counter, err := c.redirect(&r, message); err != nil {
		outcome.Cause = err.Error()
	} else {
		outcome.Counts[counter], outcome.Resend = 1, &r
	}
	return outcome
}

// summarize describes a value from go-redis as the codec's reader would its bytes.
func summarize(value any) *resp.Reply {
	reply := new(resp.Reply)
	switch value := value.(type) {
	case nil:
		reply.Null = true
	case string:
		reply.Empty = value == ""
	case map[any]any:
		reply.Empty = len(value) == 0
	case []any:
		reply.Empty, reply.Elements = len(value) == 0, int32(len(value))
		for _, element := range value {
			if element == nil {
				reply.Nulls++
			}
		}
	}
	return reply
}
