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
	client   *server.Client
	password string     // with which it logged in
	turn     sync.Mutex // held while the connection is in use

	mu      sync.Mutex
	waiting *batch
}

type batch struct {
	commands []goredis.Cmder
	done     chan struct{}
}

func newCaller(ctx context.Context, w *workload, node *server.Node, socket net.Conn, password string) (protocol.Caller, error) {
	client, err := node.NewClient(ctx, socket, resp.MaxSize)
	if err != nil {
		return nil, err
	}
	return &caller{workload: w, client: client, password: password}, nil
}

func (c *caller) Close() error { return c.client.Close() }

func (c *caller) Call(ctx context.Context, r protocol.Request) protocol.CallResult {
	if c.target.Connector.Login.Current().Password != c.password {
		return protocol.CallResult{Again: true}
	}
	var commands []goredis.Cmder
	if r.Key&askBit != 0 {
		commands = append(commands, goredis.NewCmd(ctx, "ASKING"))
	}
	first, load := len(commands), c.command(&r)
	for _, arguments := range load.Split(load.Arguments(choiceOf(&r))) {
		commands = append(commands, goredis.NewCmd(ctx, arguments...))
	}
	b, opened := c.join(commands...)
	if opened {
		c.send(b)
	}
	<-b.done
	outcome := c.outcome(r, commands[first:])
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

// result returns the value of a request's last command, and its first error. In a
// transaction that may be among the results of EXEC.
func result(commands []goredis.Cmder) (value any, err error) {
	for _, command := range commands {
		if value, err = command.(*goredis.Cmd).Result(); err != nil {
			return value, err
		}
	}
	if results, ok := value.([]any); ok && len(commands) > 1 {
		for _, element := range results {
			if err, failed := element.(goredis.Error); failed {
				return nil, err
			}
		}
	}
	return value, nil
}

func (c *caller) outcome(r protocol.Request, commands []goredis.Cmder) (outcome protocol.CallResult) {
	value, err := result(commands)
	if errors.Is(err, goredis.Nil) && len(commands) > 1 {
		return protocol.CallResult{Cause: causeAborted}
	}
	if err == nil || errors.Is(err, goredis.Nil) {
		outcome.Counts[hits], outcome.Counts[misses] = c.command(&r).Lookups(summarize(value))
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
		checkFailover(c.servers, message)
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
